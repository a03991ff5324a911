// Turns the notes of a scan into frames. It remembers the code objects that notes have described.
#pragma once

#include "base/interner.h"
#include "base/vec.h"
#include "runtimes/python/remote.h"
#include "symbols/language.h"

// Of all processes, which share the entries for code that is alike. Zero-initialise it. It starts
// afresh when it has grown large.
struct python_codes {
    struct interner list;  // of `struct python_code`
    struct interner texts; // their names and line tables
    size_t size;           // of those two, in bytes
    struct map by_identity;
    struct map frames; // by code and position
};

void python_codes_deinit(struct python_codes *codes);

struct python_frame {
    frame_id frame;
    u64 entry; // an address in the C frame that runs it; or 0 if the version does not tell
};

typedef VEC(struct python_frame) python_frame_vec;

struct python_naming {
    struct python_codes *codes;
    struct python_remote remote;
    u32 (*number)(void *context, const struct language_frame *frame);
    void *context;
};

// Appends the frames, innermost first, as far as they can be trusted. Any bytes will do for notes.
enum python_end python_name_frames(const struct python_naming *naming, struct bytes notes,
                                   python_frame_vec *frames);
