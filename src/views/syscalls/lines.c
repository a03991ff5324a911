// Calls, faults and other events in the layout of `perf trace`.
#include "base/clock.h"
#include "profile/named_frames.h"
#include "views/escape.h"
#include "views/syscalls/values.h"
#include "views/syscalls/view.h"

enum {
    RESULT_COLUMN = 70, // counted from the call's name
    STACK_INDENT = 39,
};

#define UNTIMED UINT64_MAX

// ---- The start of a line

static void put_milliseconds(struct buffer *out, u64 nanoseconds, int width)
{
    u64 microseconds = (nanoseconds + MICROSECOND / 2) / MICROSECOND;
    put_decimal(out, microseconds / 1000, width - 4, ' ');
    put_char(out, '.');
    put_decimal(out, microseconds % 1000, 3, '0');
}

static void put_time(const struct trace_view *view, u64 time)
{
    struct buffer *text = &view->out->text;
    u64 first = view->style->full_times ? 0 : view->follower->first_time;
    if (time == UNTIMED)
        put_text(text, "         ?");
    else
        put_milliseconds(text, time - MIN(first, time), 10);
    put_char(text, ' ');
}

static void put_duration(struct output *out, u64 duration)
{
    put_char(&out->text, '(');
    if (duration == UNTIMED) {
        put_text(&out->text, "         ");
    } else {
        bool coloured = out->colour && duration >= 10 * MICROSECOND;
        if (coloured)
            output_colour(out, duration >= MILLISECOND ? COLOUR_RED : COLOUR_YELLOW);
        put_milliseconds(&out->text, duration, 6);
        put_text(&out->text, " ms");
        if (coloured)
            output_colour(out, COLOUR_PLAIN);
    }
    put_text(&out->text, "): ");
}

static void put_head(const struct trace_view *view, u64 time, u64 duration, const char *comm,
                     i32 tid)
{
    struct buffer *text = &view->out->text;
    put_time(view, time);
    if (!view->style->no_durations)
        put_duration(view->out, duration);
    if (!view->style->no_comm) {
        put_printable(text, comm);
        put_char(text, '/');
    }
    put_signed(text, tid, 0);
    put_char(text, ' ');
}

// ---- Places in code

static const struct frame *frame_at(const struct trace_view *view, u32 id)
{
    return &view->follower->stream->frames.list.items[id];
}

// Returns false, having put nothing, unless its function has a real name.
static bool put_function(const struct trace_view *view, const struct frame *frame,
                         const struct site *site)
{
    struct frames *frames = &view->follower->stream->frames;
    if (site->function != NO_ID && !frames->functions.items[site->function].symbol.nameless) {
        put_printable(&view->out->text, frames_function_name(frames, site->function));
        return true;
    }
    if (frame->image->key.kind == IMAGE_FILE)
        note_warning(view->notes, "no symbols found in %s for some code: install its debug package",
                     frame->image->key.path);
    return false;
}

static void put_stack(const struct trace_view *view, const struct callchain *stack)
{
    struct buffer *text = &view->out->text;
    struct frame_walk walk =
        frame_walk_steps(&view->follower->stream->frames, stack->steps.items, stack->steps.count);
    while (frame_walk_next(&walk)) {
        const struct frame *frame = walk.named.frame;
        put_repeated(text, ' ', STACK_INDENT);
        if (!put_function(view, frame, walk.named.site))
            put_format(text, "[%#" PRIx64 "]", frame->offset);
        put_text(text, " (");
        put_printable(text, walk.named.inline_depth ? "inlined" : frame->image->key.path);
        put_text(text, ")\n");
    }
    if (stack->truncated)
        put_format(text, "%*s[truncated]\n", STACK_INDENT, "");
}

// "DSO@SYMBOL+0xOFFSET", with as much of that as is wanted and known.
static void put_place(const struct trace_view *view, u32 id, u64 address, bool with_image,
                      bool with_function)
{
    struct buffer *text = &view->out->text;
    const struct frames *frames = &view->follower->stream->frames;
    const struct frame *frame = frame_at(view, id);
    const struct image_key *image = &frame->image->key;
    if (with_image && image->kind != IMAGE_UNKNOWN) {
        put_printable(text, image->path);
        put_char(text, '@');
    }
    if (with_function &&
        put_function(view, frame, frame_sites(frames, frame) + frame->site_count - 1))
        put_format(text, "+0x%" PRIx64,
                   frame->offset - frame_function(frames, frame)->symbol.start);
    else
        put_format(text, "0x%" PRIx64, with_image ? frame->offset : address);
}

// ---- Lines

static void put_outcome(struct trace_view *view, const struct call *call)
{
    struct buffer *text = &view->out->text;
    if (!call->has_returned) {
        put_char(text, '?');
    } else if (call_failed(call)) {
        const char *meaning, *name = errno_name((int)-call_result(call), &meaning);
        if (name)
            put_format(text, "-1 %s (%s)", name, meaning);
        else
            put_format(text, "-1 (errno %" PRId64 ")", -call_result(call));
    } else {
        write_result(&view->pen, call);
    }
}

static void print_call(struct follower_view *base, const struct call *call, enum call_stage stage,
                       const struct callchain *stack)
{
    struct trace_view *view = (struct trace_view *)base;
    struct buffer *text = &view->out->text;
    bool continued = stage == CALL_CONTINUED;
    if (continued && !call->has_returned)
        return;
    put_head(view, call->has_entered ? call->entered : UNTIMED,
             call_is_timed(call) ? call->returned - call->entered : UNTIMED, call->comm, call->tid);
    size_t start = text->size;
    if (continued)
        put_text(text, " ... [continued]: ");
    put_call_name(text, call->signature, call->number);
    put_char(text, '(');
    write_arguments(&view->pen, call, continued);
    put_repeated(text, ')', 1 + continued);

    ptrdiff_t room = RESULT_COLUMN - (ptrdiff_t)(text->size - start) - 3 * (stage == CALL_BEGUN);
    put_repeated(text, ' ', MAX(room, 1));
    if (stage == CALL_BEGUN) {
        put_text(text, "...");
    } else {
        put_text(text, "= ");
        put_outcome(view, call);
    }
    put_char(text, '\n');
    if (stack)
        put_stack(view, stack);
}

static void put_fault(const struct trace_view *view, const struct moment *moment, bool major)
{
    struct buffer *text = &view->out->text;
    struct stream *stream = view->follower->stream;
    const struct sample *sample = &moment->sample;
    const struct mapping *mapping = space_find(&moment->thread->process->space, sample->address);
    char kind = !mapping ? '?' : mapping->executable ? 'x' : 'd';
    bool verbose = view->style->verbose;
    put_text(text, major ? "majfault [" : "minfault [");
    put_place(view, moment->frame, sample->ip, verbose, true);
    put_text(text, "] => ");
    if (verbose && kind == 'x') {
        frame_id frame = stream_locate_any(stream, moment->thread, sample->address);
        frames_resolve(&stream->frames);
        put_place(view, frame, sample->address, true, true);
    } else { // data has no frames, which would pile up
        put_printable(text, mapping ? mapping->image->key.path : "");
        put_format(text, "%s0x%" PRIx64, mapping ? "@" : "",
                   sample->address - (mapping ? mapping->bias : 0));
    }
    put_format(text, " (%c%c)", kind, !mapping && sample->address > INT64_MAX ? 'k' : '.');
}

static void put_event(const struct trace_view *view, const struct moment *moment)
{
    struct buffer *text = &view->out->text;
    const struct sample *sample = &moment->sample;
    const struct tracepoint *format = trace_view_format(view, sample->event);
    put_printable(text, trace_event_name(sample->event, format) ?: "[unknown]");
    put_char(text, '(');
    if (format) {
        size_t start = text->size;
        put_tracepoint(text, format, sample->raw, &view->follower->stream->kernel_namer);
        make_printable(text, start);
    } else {
        put_text(text, "ip: ");
        put_place(view, moment->frame, sample->ip, view->style->verbose, true);
        put_format(text, ", period: %" PRIu64, sample->period);
    }
    put_char(text, ')');
}

static void print_event(struct follower_view *base, const struct moment *moment,
                        enum event_role role, const struct callchain *stack)
{
    const struct trace_view *view = (struct trace_view *)base;
    const struct sample *sample = &moment->sample;
    put_head(view, sample->time, role == ROLE_SHOWN ? UNTIMED : 0, moment->thread->comm,
             sample->tid);
    if (role == ROLE_SHOWN)
        put_event(view, moment);
    else
        put_fault(view, moment, role == ROLE_MAJOR_FAULT);
    put_char(&view->out->text, '\n');
    if (stack)
        put_stack(view, stack);
}

static void print_loss(struct follower_view *base, const struct sample *when, u64 count)
{
    struct output *out = ((struct trace_view *)base)->out;
    output_colour(out, COLOUR_RED);
    put_format(&out->text, "LOST %" PRIu64 " events%s!", count, when ? "" : " in all");
    output_colour(out, COLOUR_PLAIN);
    put_char(&out->text, '\n');
}

const struct follower_view trace_as_lines = {print_call, print_event, print_loss};
