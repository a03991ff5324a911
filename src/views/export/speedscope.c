// https://www.speedscope.app/file-format-schema.json
#include "perfdata/heap.h"
#include "views/export/formats.h"
#include "views/json.h"
#include "views/text/quality.h"

// A stack, and the weight of the samples in a row that had it.
struct sample_run {
    u32 stack;
    u64 period;
};

typedef VEC(struct sample_run) run_vec;

static void add_run(run_vec *runs, u32 stack, u64 period)
{
    if (runs->count && vec_last(runs)->stack == stack)
        vec_last(runs)->period += period;
    else
        vec_push(runs, (struct sample_run){stack, period});
}

static void write_profile(struct output *out, struct json *json, const struct timeline *timeline,
                          const struct measure *measure, const char *name, run_vec *runs)
{
    if (!runs->count)
        return;
    autofree char *title = xasprintf("%s: %s", name, measure->name);
    json_open(json, NULL, '{');
    json_string(json, "type", "sampled");
    json_string(json, "name", title);
    json_string(json, "unit",
                event_is_time(measure->first)              ? "nanoseconds"
                : attr_counts_bytes(&measure->first->attr) ? "bytes"
                                                           : "none");
    json_open(json, "samples", '[');
    autovec u32_vec path = {0};
    vec_each (run, runs) {
        stack_path(&timeline->routines.stacks, run->stack, &path);
        json_open(json, NULL, '[');
        vec_each (routine, &path)
            json_u64(json, NULL, *routine);
        json_close(json, ']');
        output_drain(out);
    }
    json_close(json, ']');
    u64 total = 0;
    json_open(json, "weights", '[');
    vec_each (run, runs) {
        json_u64(json, NULL, run->period);
        total += run->period;
    }
    json_close(json, ']');
    json_u64(json, "startValue", 0);
    json_u64(json, "endValue", total);
    json_close(json, '}');
    runs->count = 0;
}

static void write_measure(struct output *out, struct json *json, const struct timeline *timeline,
                          u32 id)
{
    const struct measure *measure = &timeline->measures.list.items[id];
    autovec run_vec runs = {0};
    vec_each (tally, &timeline->profile.tallies)
        if (timeline->tracks.count > 1 && timeline_measure(timeline, tally) == id)
            add_run(&runs, timeline_stack(timeline, tally), tally->weight.period);
    write_profile(out, json, timeline, measure, "All threads, not in time order", &runs);

    vec_each (track, &timeline->tracks) {
        vec_each (sample, &track->samples) {
            const struct tally *tally = timeline_tally(timeline, sample);
            if (timeline_measure(timeline, tally) == id)
                add_run(&runs, timeline_stack(timeline, tally), sample->period);
        }
        autofree char *thread = xasprintf("%s %d", track->comm, track->tid);
        autobuffer struct buffer name = {0};
        put_with_origin(&name, timeline, track, thread);
        write_profile(out, json, timeline, measure, buffer_string(&name), &runs);
    }
}

void export_speedscope(struct output *out, const struct timeline *timeline)
{
    struct json json = {.out = &out->text};
    json_open(&json, NULL, '{');
    json_string(&json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_string(&json, "exporter", "stethos@" STETHOS_VERSION);
    const struct quality *quality = recording_quality(timeline->profile.recording);
    autobuffer struct buffer title = {0};
    put_text(&title, timeline_title(timeline));
    if (quality->shape) {
        put_text(&title, ", ");
        put_kept_share(&title, quality);
    }
    json_string(&json, "name", buffer_string(&title));
    json_open(&json, "shared", '{');
    json_open(&json, "frames", '[');
    vec_each (routine, &timeline->routines.list) {
        json_open(&json, NULL, '{');
        json_string(&json, "name", routine->name);
        json_string(&json, "file", routine->file ?: routine->image->name);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    json_open(&json, "profiles", '[');
    for (u32 id = 0; id < timeline->measures.list.count; id++)
        write_measure(out, &json, timeline, id);
    json_close(&json, ']');
    json_close(&json, '}');
}
