// Writes profile.proto. Ids count from 1, and what they stand for is written in that order, which
// Parca insists on.
#include "base/protobuf.h"
#include "events/event.h"
#include "perfdata/heap.h"
#include "profile/foreign/pprof_fields.h"
#include "profile/named_frames.h"
#include "symbols/files/paths.h"
#include "views/escape.h"
#include "views/export/formats.h"
#include "views/text/quality.h"

#include <ctype.h>

struct pprof_exporter {
    struct output *out;
    const struct timeline *timeline;
    u32_vec columns; // for each measure that has samples, its pair of values; else NO_ID
    u32 column_count;
    struct interner strings;
    struct map mappings, locations, functions;
    struct buffer message, part, text;
};

static void exporter_deinit(struct pprof_exporter *exporter)
{
    vec_free(&exporter->columns);
    interner_deinit(&exporter->strings);
    map_deinit(&exporter->mappings);
    map_deinit(&exporter->locations);
    map_deinit(&exporter->functions);
    buffer_free(&exporter->message);
    buffer_free(&exporter->part);
    buffer_free(&exporter->text);
}

// Strings must be UTF-8.
static u32 string_id(struct pprof_exporter *exporter, const char *text)
{
    size_t known = exporter->strings.entries.count;
    u32 id = intern(&exporter->strings, text);
    if (id == known) {
        put_printable(&exporter->text, text);
        put_nested(&exporter->out->text, PROFILE_STRING, &exporter->text);
    }
    return id;
}

// ---- Code

static u32 mapping_id(struct pprof_exporter *exporter, const struct image *image)
{
    size_t fresh = exporter->mappings.count + 1;
    u32 id = map_intern(&exporter->mappings, (uintptr_t)image, fresh);
    if (id != fresh)
        return id;
    autobuffer struct buffer mapping = {0};
    put_number(&mapping, MAPPING_ID, id);
    put_number(&mapping, MAPPING_LIMIT, UINT64_MAX); // an address is an offset in the image
    put_number(&mapping, MAPPING_FILE, string_id(exporter, image->key.path));
    put_number(&mapping, MAPPING_BUILD_ID,
               string_id(exporter, build_id_text(&image->build_id).hex));
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINES; field++)
        put_number(&mapping, field, true);
    put_nested(&exporter->out->text, PROFILE_MAPPING, &mapping);
    return id;
}

// Go's compiler finds a call by its distance from this line, which only the binary knows. No other
// binary is opened for it.
static u32 start_line(const struct named_frame *named)
{
    const struct frame *frame = named->frame;
    if (!ends_with(named->site->file ?: "", ".go") || frame->image->key.kind != IMAGE_FILE ||
        !image_binary(frame->image))
        return 0;
    autovec source_vec sources = {0};
    image_read_sources(frame->image, frame_code_offset(frame), true, &sources);
    return sources.count == frame->site_count
               ? sources.items[sources.count - 1 - named->inline_depth].start_line
               : 0;
}

// A line has no file of its own, so a function is listed once for each file that it has code in.
static u32 find_function_id(struct pprof_exporter *exporter, const struct named_frame *named)
{
    u32 routine_id = exporter->timeline->routines.by_site.items[named->site_id];
    u32 file = string_id(exporter, named->site->file ?: "");
    size_t fresh = exporter->functions.count + 1;
    u32 id = map_intern(&exporter->functions, pair_key(routine_id, file), fresh);
    if (id != fresh)
        return id;
    const struct routine *routine = &exporter->timeline->routines.list.items[routine_id];
    autobuffer struct buffer function = {0};
    put_number(&function, FUNCTION_ID, id);
    put_number(&function, FUNCTION_NAME, string_id(exporter, routine->name));
    put_number(&function, FUNCTION_SYSTEM_NAME, string_id(exporter, routine->linker_name));
    put_number(&function, FUNCTION_FILE, file);
    put_number(&function, FUNCTION_START_LINE, start_line(named));
    put_nested(&exporter->out->text, PROFILE_FUNCTION, &function);
    return id;
}

static u32 location_id(struct pprof_exporter *exporter, u32 wanted)
{
    size_t fresh = exporter->locations.count + 1;
    u32 id = map_intern(&exporter->locations, wanted, fresh);
    if (id != fresh)
        return id;
    struct frames *frames = exporter->timeline->profile.frames;
    const struct frame *frame = &frames->list.items[wanted];
    autobuffer struct buffer location = {0}, line = {0};
    put_number(&location, LOCATION_ID, id);
    put_number(&location, LOCATION_MAPPING, mapping_id(exporter, frame->image));
    put_number(&location, LOCATION_ADDRESS, frame->image->language ? 0 : frame_code_offset(frame));
    for (struct frame_walk walk = frame_walk_one(frames, wanted); frame_walk_next(&walk);) {
        put_number(&line, LINE_FUNCTION, find_function_id(exporter, &walk.named));
        put_number(&line, LINE_NUMBER, walk.named.site->line);
        put_nested(&location, LOCATION_LINE, &line);
    }
    put_nested(&exporter->out->text, PROFILE_LOCATION, &location);
    return id;
}

// pprof takes the first mapping for the program's.
static void write_main_mapping(struct pprof_exporter *exporter)
{
    const char *title = timeline_title(exporter->timeline);
    const struct image *chosen = NULL;
    vec_each (routine, &exporter->timeline->routines.list) {
        const struct image *image = routine->image;
        if (image->key.kind == IMAGE_FILE && !is_library_path(image->name) &&
            (!chosen || (starts_with(image->name, title) && !starts_with(chosen->name, title))))
            chosen = image;
    }
    if (chosen)
        mapping_id(exporter, chosen);
}

// ---- Samples

static void add_label(struct pprof_exporter *exporter, const char *key, const char *text,
                      i64 number)
{
    if (text ? !*text : number <= 0)
        return;
    put_number(&exporter->part, LABEL_KEY, string_id(exporter, key));
    put_number(&exporter->part, text ? LABEL_TEXT : LABEL_NUMBER,
               text ? string_id(exporter, text) : number);
    put_nested(&exporter->message, SAMPLE_LABEL, &exporter->part);
}

static void write_sample(struct pprof_exporter *exporter, const struct track *track,
                         const struct tally *tally, struct weight weight)
{
    const struct timeline *timeline = exporter->timeline;
    u32 own = exporter->columns.items[timeline_measure(timeline, tally)];
    if (own == NO_ID)
        return;
    const struct stack_node *nodes = timeline->profile.stacks.nodes.items;
    for (u32 stack = tally->stack; stack != EMPTY_STACK; stack = nodes[stack].caller)
        put_varint(&exporter->part, location_id(exporter, nodes[stack].top));
    put_nested(&exporter->message, SAMPLE_LOCATIONS, &exporter->part);

    for (u32 column = 0; column < exporter->column_count; column++) {
        put_varint(&exporter->part, column == own ? weight.samples : 0);
        put_varint(&exporter->part, column == own ? weight.period : 0);
    }
    put_nested(&exporter->message, SAMPLE_VALUES, &exporter->part);

    add_label(exporter, "process", track->process_name, 0);
    add_label(exporter, "thread", track->comm, 0);
    add_label(exporter, "pid", NULL, track->pid);
    add_label(exporter, "tid", NULL, track->tid);
    add_label(exporter, "host", timeline->origins.items[track->origin].host, 0);
    add_label(exporter, "state", state_name(attr_state(&timeline_event(timeline, tally)->attr)), 0);
    put_nested(&exporter->out->text, PROFILE_SAMPLE, &exporter->message);
    output_drain(exporter->out);
}

static void write_samples(struct pprof_exporter *exporter)
{
    const struct timeline *timeline = exporter->timeline;
    autofree struct weight *weights = xcalloc(timeline->profile.tallies.count, sizeof *weights);
    vec_each (track, &timeline->tracks) {
        vec_each (sample, &track->samples)
            weight_add(&weights[sample->tally],
                       (struct weight){(u64)sample->repeats + 1, sample->period});
        vec_each (sample, &track->samples) {
            if (weights[sample->tally].samples)
                write_sample(exporter, track, timeline_tally(timeline, sample),
                             weights[sample->tally]);
            weights[sample->tally] = (struct weight){0};
        }
    }
}

// ---- Types

// Times get the names that the servers know. Others must do as part of a metric's name.
static char *type_name(const struct measure *measure)
{
    char *name = xstrdup(streq(measure->name, WALL_CLOCK_MEASURE) ? "wall"
                         : attr_is_clock(&measure->first->attr)   ? "cpu"
                         : event_is_time(measure->first)          ? "off_cpu"
                                                                  : measure->name);
    for (char *at = name; *at; at++)
        *at = isalnum((u8)*at) ? *at : '_';
    return name;
}

static void write_type(struct pprof_exporter *exporter, unsigned field, const char *name,
                       const char *unit)
{
    put_number(&exporter->message, TYPE_NAME, string_id(exporter, name));
    put_number(&exporter->message, TYPE_UNIT, string_id(exporter, unit));
    put_nested(&exporter->out->text, field, &exporter->message);
}

static void write_measure(struct pprof_exporter *exporter, const struct measure *measure,
                          struct weight total, struct interner *names)
{
    autofree char *plain = type_name(measure);
    bool is_taken = interner_find(names, plain, strlen(plain)) != NO_ID;
    autofree char *name = is_taken ? xasprintf("%s_%u", plain, exporter->column_count + 1)
                                   : xstrdup(intern_text(names, plain));
    autofree char *count = xasprintf("%s_samples", name);
    const char *unit = event_is_time(measure->first) ? "nanoseconds" : "count";
    write_type(exporter, PROFILE_SAMPLE_TYPE, exporter->column_count ? count : "samples", "count");
    write_type(exporter, PROFILE_SAMPLE_TYPE, name, unit);
    if (exporter->column_count++)
        return;
    write_type(exporter, PROFILE_PERIOD_TYPE, name, unit);
    put_number(&exporter->out->text, PROFILE_PERIOD, total.period / total.samples);
    put_number(&exporter->out->text, PROFILE_DEFAULT_TYPE, string_id(exporter, name));
}

// These are Go's names. A heap's samples count as their blocks, so heap-count would add nothing.
// The others are listed even without samples, since a heap that holds nothing is a finding.
static u32 write_heap_measure(struct pprof_exporter *exporter, enum heap_event event)
{
    static const char *const names[HEAP_EVENT_END][2] = {
        [HEAP_LIVE] = {"inuse_objects", "inuse_space"},
        [HEAP_PEAK] = {"peak_objects", "peak_space"},
        [HEAP_ALLOCATED] = {"alloc_objects", "alloc_space"},
    };
    if (event == HEAP_COUNT)
        return NO_ID;
    write_type(exporter, PROFILE_SAMPLE_TYPE, names[event][0], "count");
    write_type(exporter, PROFILE_SAMPLE_TYPE, names[event][1], "bytes");
    if (!exporter->column_count) {
        write_type(exporter, PROFILE_PERIOD_TYPE, "space", "bytes");
        put_number(&exporter->out->text, PROFILE_DEFAULT_TYPE,
                   string_id(exporter, names[event][1]));
    }
    return exporter->column_count++;
}

static void write_types(struct pprof_exporter *exporter)
{
    const struct measures *measures = &exporter->timeline->measures;
    scoped(interner_deinit) struct interner names = {0};
    for (u32 id = 0; id < measures->list.count; id++) {
        enum heap_event of_heap = attr_heap_event(&measures->list.items[id].first->attr);
        if (of_heap) {
            vec_push(&exporter->columns, write_heap_measure(exporter, of_heap));
            continue;
        }
        struct weight total = timeline_total(exporter->timeline, id);
        vec_push(&exporter->columns, total.samples ? exporter->column_count : NO_ID);
        if (total.samples)
            write_measure(exporter, &measures->list.items[id], total, &names);
    }
}

void export_pprof(struct output *out, const struct timeline *timeline)
{
    scoped(exporter_deinit) struct pprof_exporter exporter = {out, timeline};
    string_id(&exporter, "");
    write_types(&exporter);
    write_main_mapping(&exporter);
    write_samples(&exporter);

    u64 duration = 0;
    vec_each (origin, &timeline->origins)
        duration += origin->end - origin->start;
    put_number(&out->text, PROFILE_TIME, timeline_date(timeline));
    put_number(&out->text, PROFILE_DURATION, duration);
    autobuffer struct buffer quality = {0};
    put_quality_briefly(&quality, recording_quality(timeline->profile.recording));
    put_number(&out->text, PROFILE_COMMENT, string_id(&exporter, buffer_string(&quality)));
}
