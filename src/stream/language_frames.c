#include "stream/language_frames.h"

#include "runtimes/readers.h"
#include "runtimes/runtimes.h"
#include "symbols/jit/jit.h"

#include <assert.h>

struct chooser {
    struct frames *frames;
    const step_vec *steps;
    enum language language;
    enum frame_choice choice;
    bool hides_inlined;
    size_t first; // the steps before it are of another moment
};

enum language steps_language(const struct frames *frames, const step_vec *steps)
{
    vec_each (step, steps)
        if (is_language_address(step->address) && frames->list.items[step->frame].image->language)
            return frames->list.items[step->frame].image->language;
    return LANGUAGE_NONE;
}

static bool ask_reader(enum language language, const struct frame *frame)
{
    const struct runtime_reader *const *reader = runtime_readers;
    while (*reader && (*reader)->language != language)
        reader++;
    if (!*reader || frame->image->key.kind != IMAGE_FILE)
        return false;
    bool is_runtime_file = reader_owns_file(*reader, frame->image->name);
    if (!(*reader)->is_machinery)
        return is_runtime_file;
    struct symbol function;
    bool is_named = image_find_function(frame->image, frame_code_offset(frame), &function) &&
                    !function.nameless;
    return (*reader)->is_machinery(frame->image->name, is_runtime_file,
                                   is_named ? function.name : NULL);
}

// A frame keeps two bits for each language: that it has been judged, and the verdict.
static bool is_machinery(enum language language, struct frame *frame)
{
    static_assert(2 * (LANGUAGE_COUNT - 1) <= 8 * sizeof frame->machinery, "the verdicts fit");
    unsigned shift = 2 * (language - 1);
    if (unlikely(!(frame->machinery >> shift & 1)))
        frame->machinery |= (1 | ask_reader(language, frame) << 1) << shift;
    return frame->machinery >> shift & 2;
}

// Whether a step in compiled code is what a language's frame in this chain stands for. With -X
// perf, CPython calls each function through a trampoline of its name.
static bool is_named_twice(const struct chooser *chooser, size_t at)
{
    const struct frame *list = chooser->frames->list.items;
    const struct step *step = &chooser->steps->items[at];
    const struct frame *caller = at + 1 < chooser->steps->count ? &list[step[1].frame] : NULL;
    if (caller && caller->image->language && !(caller->offset & LANGUAGE_LABEL))
        return true;
    if (chooser->language != LANGUAGE_PYTHON)
        return false;
    const struct jit_code *code = frame_jit_code(&list[step->frame]);
    return code && starts_with(code->name, "py::");
}

static bool is_hidden(const struct chooser *chooser, size_t at)
{
    struct frame *frame = &chooser->frames->list.items[chooser->steps->items[at].frame];
    bool hides_machinery = chooser->choice == FRAMES_LANGUAGE;
    if (at < chooser->first)
        return true;
    if (frame->image->language)
        return chooser->choice == FRAMES_NATIVE ||
               (hides_machinery && frame->offset & LANGUAGE_MACHINERY) ||
               (chooser->hides_inlined && frame->offset & LANGUAGE_INLINED);
    if (frame->image->jit)
        return chooser->choice != FRAMES_NATIVE && is_named_twice(chooser, at);
    return hides_machinery && is_machinery(chooser->language, frame);
}

static bool has_mapped_name(const struct chooser *chooser)
{
    vec_each (step, chooser->steps) {
        const struct frame *frame = &chooser->frames->list.items[step->frame];
        if (frame->image->jit && frame_jit_code(frame))
            return true;
    }
    return false;
}

static struct chooser settle(struct chooser chooser)
{
    if (chooser.choice == FRAMES_AS_PERF)
        chooser.choice = has_mapped_name(&chooser) ? FRAMES_NATIVE : FRAMES_ALL;
    if (chooser.choice == FRAMES_NATIVE)
        return chooser;
    vec_each (step, chooser.steps) {
        const struct frame *frame = &chooser.frames->list.items[step->frame];
        if (frame->image->language && !(frame->offset & LANGUAGE_MACHINERY))
            return chooser;
        if (frame->image->language && (frame->offset & LANGUAGE_DIVIDER) == LANGUAGE_DIVIDER)
            chooser.first = step - chooser.steps->items + 1;
    }
    chooser.choice = FRAMES_ALL; // there is no function to charge the machinery to
    return chooser;
}

void steps_choose(struct frames *frames, step_vec *steps, enum language language,
                  enum frame_choice choice, bool hides_inlined)
{
    assert(choice != FRAMES_RECORDED);
    struct chooser chooser =
        settle((struct chooser){frames, steps, language, choice, hides_inlined});
    size_t kept = 0;
    u64 address = 0;
    for (size_t at = 0; at < steps->count; at++) {
        struct step step = steps->items[at];
        if (frames->list.items[step.frame].image->language)
            step.address = address;
        address = step.address;
        if (!is_hidden(&chooser, at))
            steps->items[kept++] = step;
    }
    steps->count = MAX(kept, 1);
}

u32 steps_leaf(struct frames *frames, const step_vec *steps, enum language language,
               enum frame_choice choice, bool hides_inlined, bool in_kernel)
{
    struct chooser chooser =
        settle((struct chooser){frames, steps, language, choice, hides_inlined});
    if (in_kernel && !chooser.first)
        return NO_ID;
    size_t first = 0;
    while (first < steps->count && steps->items[first].in_kernel)
        first++;
    for (size_t at = first; at < steps->count; at++)
        if (!is_hidden(&chooser, at))
            return at == first ? NO_ID : steps->items[at].frame;
    return NO_ID;
}
