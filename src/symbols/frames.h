// Every place in code that a recording mentions, numbered, and named once.
//
// A *frame* is an offset in an image. Resolving it gives its *sites*: the inlined calls there,
// innermost first, and last the real function. From here on the program passes integers around.
//
// A table of frames holds the images that it refers to, so no sweep takes its names away. It must
// be deinitialised before those images are.
#pragma once

#include "symbols/image.h"

struct function {
    struct image *image;
    struct symbol symbol; // an inlined function has only a name
    bool inlined;
    const struct jit_code *code; // of compiled code, or NULL
    const char *shown;           // see frames_function_name()
};

struct site {
    function_id function; // NO_ID if unknown
    u32 line;
    const char *file; // NULL if unknown or not asked for
};

struct frame {
    file_offset offset;
    struct image *image;
    const struct jit_code *code; // what a jitdump had there when the frame was seen, or NULL
    u32 first_site;
    u16 site_count;
    bool is_return; // the offset follows a call, which is the code to name
    u8 machinery;   // see stream/language_frames.c
};

struct frame_detail {
    bool inlines, lines, mangled;
};

struct image_index {
    struct image *image;  // NULL if it has no frames
    struct map frames[2]; // by offset, for each value of is_return
    struct map functions; // by start
    struct map inlined;   // by name
    struct image *held;   // or NULL
};

struct frames {
    struct frame_detail detail;
    struct notes *notes;
    VEC(struct frame) list;
    size_t resolved;    // how many
    bool defers_kernel; // its frames stay without names, which are slow to list
    VEC(struct site) sites;
    VEC(struct function) functions;
    VEC(struct image_index) by_image;
    struct interner names;
    u32_vec by_place; // see language_table_locate()
};

// Frees what only adding and resolving need. Neither may be done afterwards.
void frames_close(struct frames *frames);
void frames_deinit(struct frames *frames);

// Keeps an image that may have no frames for as long as the table.
void frames_hold(struct frames *frames, struct image *image);
// The same place as a frame of another table of the same images.
u32 frames_copy(struct frames *frames, const struct frame *frame);

frame_id frames_add(struct frames *frames, struct image *image, file_offset offset, bool is_return);
// An address in JIT memory gets another frame whenever other code has come there.
frame_id frames_intern_jit(struct frames *frames, struct image *image, u64 address, bool is_return);

static inline frame_id frames_intern(struct frames *frames, struct image *image, file_offset offset,
                                     bool is_return)
{
    if (unlikely(image->jit))
        return frames_intern_jit(frames, image, offset, is_return);
    u32 id = image->id < frames->by_image.count
                 ? map_get(&frames->by_image.items[image->id].frames[is_return], offset)
                 : NO_ID;
    return likely(id != NO_ID) ? id : frames_add(frames, image, offset, is_return);
}

// The image of that id, which is below `by_image.count`, if it has any frames; or else NULL.
static inline struct image *frames_image(const struct frames *frames, size_t id)
{
    return frames->by_image.items[id].image;
}

// Names the frames that are new since the last call, on every core if there are many.
void frames_resolve(struct frames *frames);
// Ends `defers_kernel`, and names what it left.
void frames_resolve_kernel(struct frames *frames);
// Names those in compiled code anew, by what running processes' maps have said since.
void frames_rename_jit(struct frames *frames);

// The compiled code at a frame of a JIT image, by all that is known so far; or NULL.
const struct jit_code *frame_jit_code(const struct frame *frame);

// A function's name as people read it. Only the names that are shown get demangled.
const char *frames_function_name(struct frames *frames, function_id id);

static inline const struct site *frame_sites(const struct frames *frames, const struct frame *frame)
{
    return frames->sites.items + frame->first_site;
}

// The real function of a resolved frame, or NULL.
static inline const struct function *frame_function(const struct frames *frames,
                                                    const struct frame *frame)
{
    function_id function = frame_sites(frames, frame)[frame->site_count - 1].function;
    return function == NO_ID ? NULL : &frames->functions.items[function];
}

// Whether it is a language's frame that its runtime inlined into the next. It is the same function
// as when it is called.
static inline bool frame_is_inlined_method(const struct frame *frame)
{
    return frame->image->language && frame->offset & LANGUAGE_INLINED;
}

// The offset whose source a frame stands for.
static inline file_offset frame_code_offset(const struct frame *frame)
{
    return frame->offset - frame->is_return;
}
