#include "views/export/perf_json.h"

#include "perfdata/features.h"
#include "views/json.h"

#include <time.h>

struct perf_json {
    struct sink sink;
    struct stream *stream;
    struct output *out;
    struct json json;
    struct callchain callchain;
    struct buffer text;
    u64 samples;
};

static void write_headers(struct json *json, const struct reader *reader)
{
    const struct header *header = &reader->header;
    char date[32] = "";
    struct tm time;
    if (gmtime_r(&reader->input.status.st_mtime, &time))
        strftime(date, sizeof date, "%FT%TZ", &time);
    json_open(json, "headers", '{');
    json_u64(json, "header-version", 1);
    json_string(json, "captured-on", date);
    json_u64(json, "data-offset", header->data.offset);
    json_u64(json, "data-size", header->data.size);
    json_u64(json, "feat-offset", header->data.offset + header->data.size);
    json_string(json, "hostname", feature_string(header, FEATURE_HOSTNAME));
    json_string(json, "os-release", feature_string(header, FEATURE_OSRELEASE));
    json_string(json, "arch", feature_string(header, FEATURE_ARCH));
    json_string(json, "cpu-desc", feature_string(header, FEATURE_CPUDESC));
    json_string(json, "cpuid", feature_string(header, FEATURE_CPUID));
    struct bytes cpus = header_feature(header, FEATURE_NRCPUS);
    u32 available = get_u32(&cpus);
    json_u64(json, "nrcpus-online", get_u32(&cpus));
    json_u64(json, "nrcpus-avail", available);
    json_string(json, "perf-version", feature_string(header, FEATURE_VERSION));
    json_open(json, "cmdline", '[');
    autovec feature_words words = feature_command_line(header);
    vec_each (word, &words)
        json_string(json, NULL, *word);
    json_close(json, ']');
    json_close(json, '}');
}

static void write_callchain(struct perf_json *writer, const struct moment *moment)
{
    struct frames *frames = &writer->stream->frames;
    struct json *json = &writer->json;
    stream_callchain(writer->stream, moment, &writer->callchain);
    frames_resolve(frames);
    json_open(json, "callchain", '[');
    vec_each (step, &writer->callchain.steps) {
        const struct frame *frame = &frames->list.items[step->frame];
        function_id function = frame_sites(frames, frame)[frame->site_count - 1].function;
        json_open(json, NULL, '{');
        json_address(json, "ip", step->address);
        if (function != NO_ID) {
            json_string(json, "symbol", frames_function_name(frames, function));
            json_string(json, "dso", frame->image->name);
        }
        json_close(json, '}');
    }
    json_close(json, ']');
}

static struct error *write_samples(struct sink *sink, const struct moment *moments, size_t count)
{
    struct perf_json *writer = container_of(sink, struct perf_json, sink);
    struct json *json = &writer->json;
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        const struct sample *sample = &moment->sample;
        json_open(json, NULL, '{');
        json_u64(json, "timestamp", sample->time);
        json_i64(json, "pid", sample->pid);
        json_i64(json, "tid", sample->tid);
        if (sample->cpu >= 0)
            json_i64(json, "cpu", sample->cpu);
        json_string(json, "comm", moment->thread->comm);
        write_callchain(writer, moment);
        const struct tracepoint *tracepoint = stream_tracepoint(writer->stream, sample->event);
        for (size_t i = 0; tracepoint && i < tracepoint->field_count; i++) {
            if (tracepoint->fields[i].is_common)
                continue;
            writer->text.size = 0;
            put_bare_trace_field(&writer->text, tracepoint, &tracepoint->fields[i], sample->raw,
                                 &writer->stream->kernel_namer);
            json_string(json, tracepoint->fields[i].name, buffer_string(&writer->text));
        }
        json_close(json, '}');
        put_char(&writer->out->text, '\n');
    }
    writer->samples += count;
    output_drain(writer->out);
    return NULL;
}

struct error *export_perf_json(struct output *out, struct recording *recording,
                               const struct filter *filter, u64 *samples)
{
    struct perf_json writer = {{.records = write_samples}, &recording->stream, out, {&out->text}};
    json_open(&writer.json, NULL, '{');
    json_u64(&writer.json, "linux-perf-json-version", 1);
    write_headers(&writer.json, &recording->reader);
    json_open(&writer.json, "samples", '[');
    struct error *error = stream_run(&recording->stream, filter, &writer.sink);
    json_close(&writer.json, ']');
    json_close(&writer.json, '}');
    vec_free(&writer.callchain.steps);
    buffer_free(&writer.text);
    *samples = writer.samples;
    return error;
}
