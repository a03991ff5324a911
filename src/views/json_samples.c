#include "views/json_samples.h"

#include "profile/named_frames.h"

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

void write_trace_fields(struct json *json, const struct tracepoint *tracepoint, struct bytes raw)
{
    json_open(json, "fields", '{');
    for (size_t i = 0; i < tracepoint->field_count; i++)
        if (!tracepoint->fields[i].is_common)
            write_field(json, &tracepoint->fields[i], raw);
    json_close(json, '}');
}

void write_site(struct json *json, struct frames *frames, u64 address, const struct frame *frame,
                const struct site *site, const struct site *line)
{
    const struct function *real = frame_function(frames, frame);
    json_address(json, "ip", address);
    json_string(json, "symbol",
                site->function == NO_ID ? NULL : frames_function_name(frames, site->function));
    if (real && !frame->image->language)
        json_u64(json, "offset", frame->offset - real->symbol.start);
    json_string(json, "dso", frame->image->key.path);
    if (site != frame_sites(frames, frame) + frame->site_count - 1 ||
        frame_is_inlined_method(frame))
        json_bool(json, "inlined", true);
    if (line->file) {
        json_string(json, "file", line->file);
        json_u64(json, "line", line->line);
    }
}

void write_stack(struct json *json, struct frames *frames, const struct callchain *callchain)
{
    json_open(json, "stack", '[');
    struct frame_walk walk =
        frame_walk_steps(frames, callchain->steps.items, callchain->steps.count);
    while (frame_walk_next(&walk)) {
        json_open(json, NULL, '{');
        write_site(json, frames, walk.step->address, walk.named.frame, walk.named.site,
                   walk.named.site);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_bool(json, "truncated", callchain->truncated);
}
