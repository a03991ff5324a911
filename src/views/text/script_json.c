// `script --json`: one object for each sample, with all that it has.
#include "views/json_samples.h"
#include "views/text/script.h"

static void write_branches(struct json *json, struct bytes branches)
{
    json_open(json, "branches", '[');
    for (struct branch branch; get_branch(&branches, &branch);) {
        json_open(json, NULL, '{');
        json_address(json, "from", branch.from);
        json_address(json, "to", branch.to);
        json_bool(json, "mispredicted", branch.mispredicted);
        json_u64(json, "cycles", branch.cycles);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_numbers(struct json *json, const struct sample *sample)
{
    u64 type = sample->event->attr.sample_type;
    json_i64(json, "pid", sample->pid);
    json_i64(json, "tid", sample->tid);
    if (type & PERF_SAMPLE_CPU)
        json_i64(json, "cpu", sample->cpu);
    if (type & PERF_SAMPLE_TIME)
        json_u64(json, "time", sample->time);
    json_u64(json, "period", sample->period);
    if (type & PERF_SAMPLE_ADDR)
        json_address(json, "addr", sample->address);
    if (type & PERF_SAMPLE_DATA_SRC)
        json_address(json, "data_src", sample->data_source);
    if (type & PERF_SAMPLE_WEIGHT_TYPE)
        json_u64(json, "weight", sample->weight);
}

void script_print_json(struct script *script, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    struct frames *frames = &script->stream->frames;
    struct json json = {.out = &script->out->text};
    json_open(&json, NULL, '{');
    json_string(&json, "event", sample->event->name);
    json_string(&json, "comm", moment->thread->comm);
    write_numbers(&json, sample);

    frames_resolve(frames);
    const struct frame *frame = &frames->list.items[moment->frame];
    const struct site *sites = frame_sites(frames, frame);
    write_site(&json, frames, sample->ip, frame, sites + frame->site_count - 1, sites);
    const struct tracepoint *tracepoint = stream_tracepoint(script->stream, sample->event);
    if (tracepoint)
        write_trace_fields(&json, tracepoint, sample->raw);
    if (event_has_stacks(sample->event) && !script->style->hide_stacks) {
        script_steps(script, moment);
        frames_resolve(frames);
        write_stack(&json, frames, &script->callchain);
    }
    if (sample->branches.left)
        write_branches(&json, sample->branches);
    json_close(&json, '}');
}
