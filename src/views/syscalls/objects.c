// `trace --json`: one object for each call, event and loss.
#include "views/json_samples.h"
#include "views/syscalls/values.h"
#include "views/syscalls/view.h"

void open_trace_object(struct json *json, const char *type, const char *comm, i32 pid, i32 tid)
{
    json_open(json, NULL, '{');
    json_string(json, "type", type);
    json_string(json, "comm", comm);
    json_i64(json, "pid", pid);
    json_i64(json, "tid", tid);
}

static void write_outcome(struct json *json, const struct call *call, struct buffer *scratch)
{
    struct clipping what;
    const char *meaning;
    if (!call->has_returned) {
        json_string(json, "result", NULL);
        return;
    }
    json_i64(json, "result", call_failed(call) ? -1 : call_result(call));
    if (call_failed(call)) {
        json_i64(json, "errno", -call_result(call));
        json_string(json, "error", errno_name((int)-call_result(call), &meaning));
    } else if (call_type(call, RESULT) == TYPE_FD &&
               call_descriptor(call, ON_EXIT, (i32)call_result(call), &what)) {
        scratch->size = 0;
        put_descriptor_name(scratch, &what);
        json_bytes(json, "result_name", buffer_string(scratch), scratch->size);
    }
}

static void write_call(struct follower_view *base, const struct call *call, enum call_stage stage,
                       const struct callchain *stack)
{
    struct trace_view *view = (struct trace_view *)base;
    struct json json = {.out = &view->out->text};
    if (stage == CALL_BEGUN)
        return;
    open_trace_object(&json, "call", call->comm, call->pid, call->tid);
    if (call->cpu >= 0)
        json_i64(&json, "cpu", call->cpu);
    if (call->has_entered)
        json_u64(&json, "time", call->entered);
    if (call_is_timed(call))
        json_u64(&json, "duration_ns", call->returned - call->entered);
    json_string(&json, "name", call->signature->name);
    json_i64(&json, "number", call->number);
    if (call->has_arguments) {
        json_open(&json, "arguments", '{');
        view->pen.json = &json;
        write_arguments(&view->pen, call, false);
        view->pen.json = NULL;
        json_close(&json, '}');
        if (view->pen.cut)
            json_bool(&json, "cut", true);
    }
    write_outcome(&json, call, &view->pen.scratch);
    if (stack)
        write_stack(&json, &view->follower->stream->frames, stack);
    json_close(&json, '}');
}

static void write_event(struct follower_view *base, const struct moment *moment,
                        enum event_role role, const struct callchain *stack)
{
    struct trace_view *view = (struct trace_view *)base;
    struct json json = {.out = &view->out->text};
    struct frames *frames = &view->follower->stream->frames;
    const struct sample *sample = &moment->sample;
    const struct tracepoint *format = trace_view_format(view, sample->event);
    open_trace_object(&json, role == ROLE_SHOWN ? "event" : "fault", moment->thread->comm,
                      sample->pid, sample->tid);
    if (sample->cpu >= 0)
        json_i64(&json, "cpu", sample->cpu);
    json_u64(&json, "time", sample->time);
    if (role == ROLE_SHOWN) {
        json_string(&json, "name", trace_event_name(sample->event, format));
        json_u64(&json, "period", sample->period);
    } else {
        json_bool(&json, "major", role == ROLE_MAJOR_FAULT);
        json_address(&json, "addr", sample->address);
    }
    if (format) {
        write_trace_fields(&json, format, sample->raw);
    } else {
        const struct frame *frame = &frames->list.items[moment->frame];
        const struct site *sites = frame_sites(frames, frame);
        write_site(&json, frames, sample->ip, frame, sites + frame->site_count - 1, sites);
    }
    if (stack)
        write_stack(&json, frames, stack);
    json_close(&json, '}');
}

static void write_loss(struct follower_view *base, const struct sample *when, u64 count)
{
    struct json json = {.out = &((struct trace_view *)base)->out->text};
    json_open(&json, NULL, '{');
    json_string(&json, "type", when ? "lost" : "lost_total");
    if (when)
        json_u64(&json, "time", when->time);
    json_u64(&json, "count", count);
    json_close(&json, '}');
}

const struct follower_view trace_as_json = {write_call, write_event, write_loss};
