// The hash that a linker gives a binary, and by which recordings and debug files refer to it.
#pragma once

#include "base/bytes.h"

enum {
    BUILD_ID_MAX = 20
};

struct build_id {
    u8 size; // 0 when unknown
    u8 bytes[BUILD_ID_MAX];
};

struct build_id_text {
    char hex[2 * BUILD_ID_MAX + 1];
};

// An id that is too long is cut, as perf cuts it.
struct build_id build_id_of(const void *bytes, size_t size);
// Old recordings pad short ids with zeros and lose their size, so padding is ignored.
bool build_id_equal(const struct build_id *a, const struct build_id *b);
struct build_id_text build_id_text(const struct build_id *id);
// Finds the id in the contents of an ELF note section.
struct build_id build_id_from_notes(struct bytes notes);
