// Numbers the frames of languages, so that a call chain can hold them, and stores their names.
//
// In a chain such a frame is LANGUAGE_BASE plus its number, an address that no process has. To the
// rest of the program it is an offset in an image, as any frame is: each source file is an image,
// and an offset holds a hash of the function, the frame's marks and its line. So a function is the
// same in every process and recording. See "Frames of languages" in docs/format.md.
#pragma once

#include "base/buffer.h"
#include "symbols/frames.h"

#define LANGUAGE_BASE (UINT64_C(1) << 56)

// Beyond these, new frames are all called "[too many functions]".
enum {
    LANGUAGE_FRAMES_MAX = 1 << 20,
    LANGUAGE_TEXT_MAX = 32 << 20, // bytes of names
};

// Zero-initialise it.
struct language_table {
    struct interner strings, functions, places;
    size_t text_size;
    const char *notice; // why some runtime was not read, as a sentence; or NULL

    // While recording, a frame's number is its id among `places`.
    VEC(bool) stored_functions, stored_places; // in the present file, or about to be
    u32_vec pending;                           // places
    bool stored_notice;

    // While reading, the ids for the recording's numbers.
    bool is_read;
    struct map function_ids, place_ids;
};

void language_table_deinit(struct language_table *table);

// Returns the frame's number. A label says why a stack ends, and stands for no native frame.
u32 language_table_add(struct language_table *table, const struct language_frame *frame,
                       bool is_label);
// Keeps the first sentence that it is given.
void language_table_notice(struct language_table *table, const char *sentence);

static inline bool is_language_address(u64 address)
{
    return address - LANGUAGE_BASE <= UINT32_MAX;
}

// The id among `frames` for such an address, or NO_ID if the table does not have it.
u32 language_table_locate(struct language_table *table, struct frames *frames,
                          struct images *images, u64 address);
// The same by the id of a place, which is alike in all tables that read one recording.
frame_id language_table_frame(struct language_table *table, struct frames *frames,
                              struct images *images, u32 id);

// Appends what has been located and is not in the present file yet.
void language_table_store(struct language_table *table, struct buffer *out);
// What is located from now on goes to another file.
void language_table_start_file(struct language_table *table);
// Takes in what was stored. False if it is damaged.
MUST_CHECK bool language_table_read(struct language_table *table, struct bytes chunk);
