// The Firefox Profiler's "processed" format, in a version that the profiler upgrades as it loads
// it. Every thread has tables of its own, and every table is an object of columns.
#include "profile/named_frames.h"
#include "views/export/formats.h"
#include "views/json.h"
#include "views/text/quality.h"

enum {
    PROCESSED_VERSION = 49,
    GECKO_VERSION = 24,
    RESOURCE_LIBRARY = 1,
    MARKER_INTERVAL = 1,
};

// By enum code_kind. The first grey one is the profiler's default.
static const struct {
    const char *name, *colour;
} categories[] = {
    [CODE_USER] = {"User", "yellow"},
    [CODE_INLINED] = {"Inlined", "yellow"},
    [CODE_KERNEL] = {"Kernel", "orange"},
    [CODE_JIT] = {"JIT", "green"},
    [CODE_TASK] = {"Other", "grey"},
    [CODE_UNKNOWN] = {"Unknown", "grey"},
    [CODE_WAKER] = {"Waker", "blue"},
    [CODE_PYTHON] = {"Python", "blue"},
    [CODE_JAVA] = {"Java", "green"},
    [CODE_JAVASCRIPT] = {"JavaScript", "green"},
    [CODE_SLEEPING] = {"Sleeping", "lightblue"},
    [CODE_RUNNABLE] = {"Waiting for CPU", "purple"},
};

struct frame_row {
    u32 function, line, inline_depth, category;
};

struct function_row {
    u32 name, resource, file;
};

struct resource_row {
    u32 library, name;
};

struct sample_row {
    u32 stack;
    u64 time, period;
    bool waits;
};

// One measure of one track.
struct tables {
    const struct timeline *timeline;
    struct map *libraries; // by image
    struct interner strings, frames;
    struct map function_by_routine, resource_by_library;
    VEC(struct frame_row) frame_rows;
    VEC(struct function_row) functions;
    VEC(struct resource_row) resources;
    struct stacks stacks; // of frame rows
    VEC(struct sample_row) samples;
    struct translation translation;
};

static void tables_deinit(struct tables *tables)
{
    interner_deinit(&tables->strings);
    interner_deinit(&tables->frames);
    map_deinit(&tables->function_by_routine);
    map_deinit(&tables->resource_by_library);
    vec_free(&tables->frame_rows);
    vec_free(&tables->functions);
    vec_free(&tables->resources);
    stacks_deinit(&tables->stacks);
    vec_free(&tables->samples);
    translation_deinit(&tables->translation);
}

// ---- Filling the tables

static u32 function_row(struct tables *tables, u32 id)
{
    u32 row = map_intern(&tables->function_by_routine, id, tables->functions.count);
    if (row < tables->functions.count)
        return row;
    const struct routine *routine = &tables->timeline->routines.list.items[id];
    u32 library = map_get(tables->libraries, (uintptr_t)routine->image);
    u32 resource = map_intern(&tables->resource_by_library, library, tables->resources.count);
    if (resource == tables->resources.count)
        vec_push(&tables->resources,
                 (struct resource_row){library, intern(&tables->strings, routine->image->name)});
    u32 file = routine->file ? intern(&tables->strings, routine->file) : NO_ID;
    vec_push(&tables->functions,
             (struct function_row){intern(&tables->strings, routine->name), resource, file});
    return row;
}

static u32 push_frame_row(void *context, u32 prefix, const struct named_frame *named)
{
    struct tables *tables = context;
    const struct timeline *timeline = tables->timeline;
    const struct site *site = named->site;
    u32 id = timeline->routines.by_site.items[named->site_id];
    const struct routine *routine = &timeline->routines.list.items[id];
    // A frame has no file but its function's.
    bool has_line = site->file && site->line && streq(site->file, routine->file);
    struct frame_row made = {function_row(tables, id), has_line ? site->line : NO_ID,
                             named->inline_depth,
                             routine->kind == CODE_INLINED ? CODE_USER : routine->kind};
    u32 frame_row = intern_bytes(&tables->frames, &made, sizeof made);
    if (frame_row == tables->frame_rows.count)
        vec_push(&tables->frame_rows, made);
    return push_named_frame(&tables->stacks, prefix, frame_row, named);
}

static u32 stack_row(struct tables *tables, u32 stack)
{
    return translate_stack(&tables->translation, EMPTY_STACK, stack, push_frame_row, tables);
}

// ---- Writing them

#define COLUMN(json, key, rows, write, value) \
    do {                                      \
        json_open(json, key, '[');            \
        vec_each (row, rows)                  \
            write(json, NULL, value);         \
        json_close(json, ']');                \
    } while (0)

static void json_index(struct json *json, const char *key, u32 index)
{
    if (index == NO_ID)
        json_string(json, key, NULL);
    else
        json_u64(json, key, index);
}

static void json_milliseconds(struct json *json, const char *key, u64 time)
{
    json_fixed(json, key, time, 6);
}

static void json_empty(struct json *json, const char *key)
{
    json_open(json, key, '[');
    json_close(json, ']');
}

static void open_table(struct json *json, const char *key, size_t length)
{
    json_open(json, key, '{');
    json_u64(json, "length", length);
}

static void write_code(struct json *json, const struct tables *tables)
{
    open_table(json, "stackTable", tables->stacks.nodes.count);
    COLUMN(json, "prefix", &tables->stacks.nodes, json_index, row->caller);
    COLUMN(json, "frame", &tables->stacks.nodes, json_u64, row->top);
    COLUMN(json, "category", &tables->stacks.nodes, json_u64,
           tables->frame_rows.items[row->top].category);
    COLUMN(json, "subcategory", &tables->stacks.nodes, json_u64, 0);
    json_close(json, '}');

    open_table(json, "frameTable", tables->frame_rows.count);
    COLUMN(json, "func", &tables->frame_rows, json_u64, row->function);
    COLUMN(json, "line", &tables->frame_rows, json_index, row->line);
    COLUMN(json, "inlineDepth", &tables->frame_rows, json_u64, row->inline_depth);
    COLUMN(json, "category", &tables->frame_rows, json_u64, row->category);
    COLUMN(json, "subcategory", &tables->frame_rows, json_u64, 0);
    COLUMN(json, "address", &tables->frame_rows, json_i64, -1);
    static const char *const unknown[] = {"column", "nativeSymbol", "innerWindowID",
                                          "implementation"};
    for (size_t i = 0; i < ARRAY_SIZE(unknown); i++)
        COLUMN(json, unknown[i], &tables->frame_rows, json_index, NO_ID);
    json_close(json, '}');

    open_table(json, "funcTable", tables->functions.count);
    COLUMN(json, "name", &tables->functions, json_u64, row->name);
    COLUMN(json, "resource", &tables->functions, json_u64, row->resource);
    COLUMN(json, "fileName", &tables->functions, json_index, row->file);
    COLUMN(json, "lineNumber", &tables->functions, json_index, NO_ID);
    COLUMN(json, "columnNumber", &tables->functions, json_index, NO_ID);
    COLUMN(json, "isJS", &tables->functions, json_bool, false);
    COLUMN(json, "relevantForJS", &tables->functions, json_bool, false);
    json_close(json, '}');

    open_table(json, "resourceTable", tables->resources.count);
    COLUMN(json, "lib", &tables->resources, json_u64, row->library);
    COLUMN(json, "name", &tables->resources, json_u64, row->name);
    COLUMN(json, "host", &tables->resources, json_index, NO_ID);
    COLUMN(json, "type", &tables->resources, json_u64, RESOURCE_LIBRARY);
    json_close(json, '}');

    open_table(json, "nativeSymbols", 0);
    static const char *const columns[] = {"libIndex", "address", "name", "functionSize"};
    for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
        json_empty(json, columns[i]);
    json_close(json, '}');
}

static void write_samples(struct json *json, const struct tables *tables, bool is_time)
{
    open_table(json, "samples", tables->samples.count);
    json_string(json, "weightType", is_time ? "tracing-ms" : "samples");
    COLUMN(json, "stack", &tables->samples, json_u64, row->stack);
    COLUMN(json, "time", &tables->samples, json_milliseconds, row->time);
    COLUMN(json, "weight", &tables->samples, (is_time ? json_milliseconds : json_u64), row->period);
    if (is_time)
        COLUMN(json, "threadCPUDelta", &tables->samples, json_u64, row->waits ? 0 : row->period);
    json_close(json, '}');
}

static void write_markers(struct json *json, struct tables *tables, const struct track *track,
                          u64 start)
{
    open_table(json, "markers", track->spans.count);
    COLUMN(json, "name", &track->spans, json_u64,
           intern(&tables->strings, span_state_names[row->state]));
    COLUMN(json, "startTime", &track->spans, json_milliseconds, row->start - start);
    COLUMN(json, "endTime", &track->spans, json_milliseconds, row->end - start);
    COLUMN(json, "phase", &track->spans, json_u64, MARKER_INTERVAL);
    COLUMN(json, "category", &track->spans, json_u64, CODE_TASK);
    COLUMN(json, "data", &track->spans, json_index, NO_ID);
    json_close(json, '}');
}

// Ids must differ from thread to thread. The profiler takes "12.1" for a second thread 12.
static void write_id(struct json *json, const char *key, i32 id, size_t repeat)
{
    autofree char *text = repeat ? xasprintf("%d.%zu", id, repeat) : xasprintf("%d", id);
    json_string(json, key, text);
}

static void write_identity(struct json *json, const struct timeline *timeline,
                           const struct track *track, u32 measure, bool is_first)
{
    autobuffer struct buffer name = {0}, process = {0};
    put_text(&name, track->comm);
    if (!is_first || measure)
        put_format(&name, " (%s)", timeline->measures.list.items[measure].name);
    put_with_origin(&process, timeline, track, track->process_name);
    json_string(json, "name", buffer_string(&name));
    json_string(json, "processName", buffer_string(&process));
    json_string(json, "processType", "default");
    json_bool(json, "isMainThread", is_first && track->pid == track->tid);
    write_id(json, "pid", track->pid, track->origin);
    write_id(json, "tid", track->tid, track->origin * timeline->measures.list.count + measure);
    json_u64(json, "processStartupTime", 0);
    json_u64(json, "registerTime", 0);
    json_index(json, "processShutdownTime", NO_ID);
    json_index(json, "unregisterTime", NO_ID);
    json_empty(json, "pausedRanges");
}

static void write_thread(struct json *json, const struct timeline *timeline, struct map *libraries,
                         const struct track *track, u32 measure, bool is_first)
{
    scoped(tables_deinit) struct tables tables = {
        timeline, libraries, .translation = {timeline->profile.frames, &timeline->profile.stacks}};
    u64 start = timeline->origins.items[track->origin].start, time = start;
    vec_each (sample, &track->samples) {
        const struct tally *tally = timeline_tally(timeline, sample);
        if (timeline_measure(timeline, tally) != measure)
            continue;
        u64 began = timeline_sample_start(timeline, sample);
        time = MAX(time, began);
        u32 stack = stack_row(&tables, tally->stack);
        vec_push(&tables.samples,
                 (struct sample_row){stack, time - start, sample->period, began < sample->time});
    }
    json_open(json, NULL, '{');
    write_identity(json, timeline, track, measure, is_first);
    write_samples(json, &tables, event_is_time(timeline->measures.list.items[measure].first));
    write_code(json, &tables);
    write_markers(json, &tables, is_first ? track : &(struct track){0}, start);
    COLUMN(json, "stringArray", &tables.strings.entries, json_string, row->data);
    json_close(json, '}');
}

// ---- The rest

// Breakpad reads the first 16 bytes of a build id as a GUID, and adds an age of 0.
static void write_library(struct json *json, const struct image *image)
{
    static const u8 order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    autobuffer struct buffer id = {0};
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        put_format(&id, "%02X", image->build_id.bytes[order[i]]);
    put_char(&id, '0');
    json_open(json, NULL, '{');
    json_string(json, "name", image->name);
    json_string(json, "debugName", image->name);
    json_string(json, "path", image->key.path);
    json_string(json, "debugPath", image->key.path);
    json_string(json, "breakpadId", buffer_string(&id));
    json_string(json, "codeId", image->build_id.size ? build_id_text(&image->build_id).hex : NULL);
    json_string(json, "arch", NULL);
    json_close(json, '}');
}

static void write_meta(struct json *json, const struct timeline *timeline)
{
    const struct quality *quality = recording_quality(timeline->profile.recording);
    autobuffer struct buffer importer = {0};
    put_text(&importer, "stethos: ");
    put_quality_briefly(&importer, quality);
    json_open(json, "meta", '{');
    json_u64(json, "version", GECKO_VERSION);
    json_u64(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    json_string(json, "product", timeline_title(timeline));
    json_string(json, "importedFrom", buffer_string(&importer));
    json_milliseconds(json, "startTime", timeline_date(timeline));
    json_double(json, "interval", quality->asked_rate ? 1000.0 / (double)quality->asked_rate : 1);
    json_u64(json, "processType", 0);
    json_u64(json, "stackwalk", 1);
    static const char *const truths[] = {"symbolicated", "usesOnlyOneStackType",
                                         "doesNotUseFrameImplementation",
                                         "sourceCodeIsNotOnSearchfox"};
    for (size_t i = 0; i < ARRAY_SIZE(truths); i++)
        json_bool(json, truths[i], true);
    json_empty(json, "markerSchema");
    json_open(json, "sampleUnits", '{');
    json_string(json, "time", "ms");
    json_string(json, "eventDelay", "ms");
    json_string(json, "threadCPUDelta", "ns");
    json_close(json, '}');
    json_open(json, "categories", '[');
    for (size_t i = 0; i < ARRAY_SIZE(categories); i++) {
        json_open(json, NULL, '{');
        json_string(json, "name", categories[i].name);
        json_string(json, "color", categories[i].colour);
        json_open(json, "subcategories", '[');
        json_string(json, NULL, "Other");
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

void export_firefox(struct output *out, const struct timeline *timeline)
{
    struct json json = {.out = &out->text};
    json_open(&json, NULL, '{');
    write_meta(&json, timeline);

    scoped(map_deinit) struct map libraries = {0};
    json_open(&json, "libs", '[');
    vec_each (routine, &timeline->routines.list) {
        size_t known = libraries.count;
        if (map_intern(&libraries, (uintptr_t)routine->image, known) == known)
            write_library(&json, routine->image);
    }
    json_close(&json, ']');

    json_open(&json, "threads", '[');
    vec_each (track, &timeline->tracks) {
        bool is_first = true;
        for (u32 measure = 0; measure < timeline->measures.list.count; measure++) {
            if (!track_has_measure(timeline, track, measure))
                continue;
            write_thread(&json, timeline, &libraries, track, measure, is_first);
            output_drain(out);
            is_first = false;
        }
    }
    json_close(&json, ']');
    json_close(&json, '}');
}
