// Unpacks gzip, zstd or xz, a piece at a time. Concatenated streams are read as one.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

enum {
    PACKED_MAGIC_MAX = 6
};

struct unpacker;

enum unpacked {
    UNPACKED_PART,
    UNPACKED_WHOLE, // a stream has ended; another may follow
    UNPACKED_DAMAGE,
};

// Whether the bytes start as one of those formats does.
bool is_packed(struct bytes start);
// Returns NULL if the bytes start as none of those formats does.
struct unpacker *unpacker_create(struct bytes start);
void unpacker_destroy(struct unpacker **unpacker);
// "gzip", "zstd" or "xz", which is also the name of its program.
const char *unpacker_format(const struct unpacker *unpacker);

// Takes some bytes off `packed`, and appends up to 256 KB to `plain`. Call it until it neither
// takes nor appends anything; it then needs more input.
MUST_CHECK enum unpacked unpacker_step(struct unpacker *unpacker, struct bytes *packed,
                                       struct buffer *plain);

// Wrap every call that unpacks zstd in this. It ends the program if zstd ran out of memory, so an
// error in the result that it returns is the data's.
size_t zstd_checked(size_t result);
