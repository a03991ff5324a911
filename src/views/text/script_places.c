// The parts of `script`'s lines that name code.
#include "analysis/columns.h"
#include "profile/named_frames.h"
#include "symbols/kernel/kernel.h"
#include "views/escape.h"
#include "views/text/script.h"

enum {
    PLACE_FIELDS = FIELD_SYM | FIELD_SYMOFF | FIELD_DSO | FIELD_DSOFF | FIELD_SRCLINE,
    HELD_STEPS_MAX = 1 << 20,
};

static void put_symbol(struct buffer *text, struct frames *frames, const struct frame *frame,
                       const struct site *site, bool with_offset)
{
    const struct function *real = frame_function(frames, frame);
    if (site->function == NO_ID) {
        put_text(text, "[unknown]");
        return;
    }
    put_printable(text, frames_function_name(frames, site->function));
    if (with_offset && real && !frame->image->language && real->symbol.size != UINT64_MAX) {
        put_text(text, "+0x");
        put_hex(text, frame->offset - real->symbol.start, 0, ' ');
    }
}

static void put_image(struct buffer *text, const struct frame *frame, u32 fields)
{
    put_char(text, '(');
    put_printable(text, frame->image->key.path);
    if (fields & FIELD_DSOFF && frame->image->key.kind != IMAGE_UNKNOWN &&
        !frame->image->language) {
        put_text(text, "+0x");
        put_hex(text, frame->offset, 0, ' ');
    }
    put_char(text, ')');
}

static void describe_site(struct script *script, struct buffer *text, const struct frame *frame,
                          const struct site *site, const struct site *line, u32 fields)
{
    struct frames *frames = &script->stream->frames;
    bool inlined = site->function != NO_ID && frames->functions.items[site->function].inlined;
    if (fields & FIELD_SYM) {
        put_char(text, ' ');
        put_symbol(text, frames, frame, site, fields & FIELD_SYMOFF);
    }
    if (fields & FIELD_DSO && !inlined) {
        put_char(text, ' ');
        put_image(text, frame, fields);
    }
    if (fields & FIELD_SRCLINE && frame->image->key.kind != IMAGE_UNKNOWN) {
        script->scratch.size = 0;
        if (line->file)
            put_source_line(&script->scratch,
                            &(struct subject){frames, NULL, frame, line,
                                              .full_paths = script->style->full_paths});
        else
            put_format(&script->scratch, "%s[%" PRIx64 "]", frame->image->name, frame->offset);
        put_text(text, "\n  ");
        put_printable(text, buffer_string(&script->scratch));
    }
    put_text(text, inlined ? " (inlined)" : "");
}

// With `whole`, a real function is shown at the line of the innermost call that it inlined.
static inline void put_site(struct script *script, const struct named_frame *named, bool whole,
                            u32 fields)
{
    u32 id =
        map_intern(&script->slice_index, pair_key(named->site_id, (fields & PLACE_FIELDS) | whole),
                   script->slices.count);
    if (unlikely(id == script->slices.count)) {
        u32 start = script->slice_text.size;
        describe_site(script, &script->slice_text, named->frame, named->site,
                      whole ? frame_sites(named->frames, named->frame) : named->site, fields);
        vec_push(&script->slices, (struct text_slice){start, script->slice_text.size - start});
    }
    struct text_slice slice = script->slices.items[id];
    if (slice.size)
        put_bytes(&script->out->text, script->slice_text.data + slice.start, slice.size);
}

static const struct frame *resolved(struct script *script, frame_id frame)
{
    frames_resolve(&script->stream->frames);
    return &script->stream->frames.list.items[frame];
}

void script_put_place(struct script *script, u32 id, u32 fields)
{
    struct named_frame real = named_frame_at(&script->stream->frames, resolved(script, id), 0);
    put_site(script, &real, true, fields);
}

void script_put_branch_end(struct script *script, const struct moment *moment, u64 address,
                           u32 fields)
{
    struct stream *stream = script->stream;
    struct buffer *text = &script->out->text;
    const struct frame *frame =
        resolved(script, stream_locate_any(stream, moment->thread, address));
    if (fields & FIELD_BRSTACK || !(fields & FIELD_BRSTACKSYM))
        put_format(text, "0x%" PRIx64, fields & FIELD_BRSTACK ? address : frame->offset);
    else
        put_symbol(text, &stream->frames, frame,
                   frame_sites(&stream->frames, frame) + frame->site_count - 1, true);
    if (fields & FIELD_DSO) {
        put_char(text, ' ');
        put_image(text, frame, fields);
    }
}

// ---- Stacks

const step_vec *script_steps(struct script *script, const struct moment *moment)
{
    step_vec *steps = &script->callchain.steps;
    stream_callchain(script->stream, moment, &script->callchain);
    if (script->style->max_stack)
        steps->count = MIN(steps->count, script->style->max_stack);
    return steps;
}

static void put_steps(struct script *script, const struct step *steps, size_t depth, u32 fields)
{
    struct buffer *text = &script->out->text;
    struct frame_walk walk = frame_walk_steps(&script->stream->frames, steps, depth);
    while (frame_walk_next(&walk)) {
        put_char(text, '\t');
        put_hex(text, walk.step->address, 16, ' ');
        put_site(script, &walk.named, false, fields);
        put_char(text, '\n');
    }
}

// The kernel takes as long to list its names as it takes to unwind thousands of stacks.
void script_put_stack(struct script *script, const struct moment *moment, u32 fields)
{
    const step_vec *steps = script_steps(script, moment);
    put_char(&script->out->text, '\n');
    if (likely(!kernel_symbols_pending(&script->stream->images))) {
        put_steps(script, steps->items, steps->count, fields);
        return;
    }
    vec_push(&script->held, (struct held_stack){script->out->text.size, steps->count, fields});
    vec_each (step, steps)
        vec_push(&script->held_steps, *step);
}

static void release_stacks(struct script *script)
{
    autobuffer struct buffer lines = script->out->text;
    script->out->text = (struct buffer){0};
    const struct step *steps = script->held_steps.items;
    size_t done = 0;
    vec_each (held, &script->held) {
        put_bytes(&script->out->text, lines.data + done, held->place - done);
        put_steps(script, steps, held->depth, held->fields);
        output_drain(script->out);
        done = held->place;
        steps += held->depth;
    }
    put_bytes(&script->out->text, lines.data + done, lines.size - done);
    vec_free(&script->held);
    vec_free(&script->held_steps);
}

void script_drain(struct script *script, bool wait)
{
    if (unlikely(script->held.count)) {
        if (!wait && script->held_steps.count < HELD_STEPS_MAX &&
            kernel_symbols_pending(&script->stream->images))
            return;
        release_stacks(script);
    }
    output_drain(script->out);
}
