// `script --json`: one object for each sample, with all that it has.
#include "views/json.h"
#include "views/text/script.h"

static void write_integer(struct json *json, const char *key, const struct trace_field *field,
                          struct bytes *contents)
{
    u64 value = trace_field_next(field, contents);
    if (field->is_pointer)
        json_address(json, key, value);
    else if (field->is_signed)
        json_i64(json, key, (i64)value);
    else
        json_u64(json, key, value);
}

static void write_field(struct json *json, const struct trace_field *field, struct bytes raw)
{
    struct bytes contents = trace_field_bytes(field, raw);
    if (contents.overrun) {
        json_string(json, field->name, NULL);
    } else if (field->kind == TRACE_INTEGER) {
        write_integer(json, field->name, field, &contents);
    } else if (field->kind == TRACE_STRING) {
        autofree char *text =
            xstrndup(contents.left ? (const char *)contents.at : "", contents.left);
        json_string(json, field->name, text);
    } else {
        json_open(json, field->name, '[');
        while (contents.left >= field->element_size)
            write_integer(json, NULL, field, &contents);
        json_close(json, ']');
    }
}

static void write_site(struct json *json, struct frames *frames, u64 address,
                       const struct frame *frame, const struct site *site, const struct site *line)
{
    const struct function *real = frame_function(frames, frame);
    json_address(json, "ip", address);
    json_string(json, "symbol",
                site->function == NO_ID ? NULL : frames_function_name(frames, site->function));
    if (real)
        json_u64(json, "offset", frame->offset - real->symbol.start);
    json_string(json, "dso", frame->image->key.path);
    if (site != frame_sites(frames, frame) + frame->site_count - 1)
        json_bool(json, "inlined", true);
    if (line->file) {
        json_string(json, "file", line->file);
        json_u64(json, "line", line->line);
    }
}

static void write_stack(struct json *json, struct script *script, const struct moment *moment)
{
    struct frames *frames = &script->recording->stream.frames;
    const step_vec *steps = script_steps(script, moment);
    json_open(json, "stack", '[');
    vec_each (step, steps) {
        const struct frame *frame = &frames->list.items[step->frame];
        const struct site *sites = frame_sites(frames, frame);
        for (const struct site *site = sites; site < sites + frame->site_count; site++) {
            json_open(json, NULL, '{');
            write_site(json, frames, step->address, frame, site, site);
            json_close(json, '}');
        }
    }
    json_close(json, ']');
    json_bool(json, "truncated", script->trace.truncated);
}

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
    struct frames *frames = &script->recording->stream.frames;
    struct json json = {.out = &script->out->text};
    json_open(&json, NULL, '{');
    json_string(&json, "event", sample->event->name);
    json_string(&json, "comm", moment->thread->comm);
    write_numbers(&json, sample);

    frames_resolve(frames);
    const struct frame *frame = &frames->list.items[moment->frame];
    const struct site *sites = frame_sites(frames, frame);
    write_site(&json, frames, sample->ip, frame, sites + frame->site_count - 1, sites);
    const struct tracepoint *tracepoint = recording_tracepoint(script->recording, sample->event);
    if (tracepoint) {
        json_open(&json, "fields", '{');
        for (size_t i = 0; i < tracepoint->field_count; i++)
            if (!tracepoint->fields[i].is_common)
                write_field(&json, &tracepoint->fields[i], sample->raw);
        json_close(&json, '}');
    }
    if (event_has_stacks(sample->event) && !script->style->hide_stacks)
        write_stack(&json, script, moment);
    if (sample->branches.left)
        write_branches(&json, sample->branches);
    json_close(&json, '}');
}
