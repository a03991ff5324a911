// The page's data: a description in JSON, and then the large tables, column by column. Each is a
// length and that many bytes or LEB128 numbers. Routine 0 and node 0 are a root that the timeline
// does not have, so its own are numbered from 1.
#include "base/clock.h"
#include "base/parallel.h"
#include "perfdata/heap.h"
#include "profile/moved_lines.h"
#include "stream/heap_history.h"
#include "symbols/files/paths.h"
#include "views/escape.h"
#include "views/html/page.h"
#include "views/json.h"
#include "views/text/quality.h"

enum {
    CONTEXT_LINES = 2, // of text, on each side of a line that has samples
    LINE_BYTES_MAX = 240,
    SLICE_SAMPLES = 1 << 18,
};

struct line {
    u32 innermost, real; // routines
    u32 file, number;
};

struct leaf {
    u32 node, line;
};

struct packer {
    const struct timeline *timeline;
    const struct page_style *style;
    u32_vec measure_ids; // without those that have no samples, which have NO_ID
    u32_vec node_ids;    // in depth-first order
    u32_vec leaf_by_tally;
    struct interner files, lines, leaves;
    VEC(struct image *) image_by_file; // the build that its text is judged by
    struct buffer column, text;
    size_t column_length;
};

static void packer_deinit(struct packer *packer)
{
    vec_free(&packer->measure_ids);
    vec_free(&packer->node_ids);
    vec_free(&packer->leaf_by_tally);
    vec_free(&packer->image_by_file);
    interner_deinit(&packer->files);
    interner_deinit(&packer->lines);
    interner_deinit(&packer->leaves);
    buffer_free(&packer->column);
    buffer_free(&packer->text);
}

// ---- Numbering

static void number_nodes(struct packer *packer)
{
    const struct stacks *stacks = &packer->timeline->routines.stacks;
    size_t count = stacks->nodes.count;
    // At first how many descendants a node has; once it is placed, where its next callee goes.
    autofree u32 *room = xcalloc(count, sizeof *room);
    for (size_t node = count; node-- > 0;)
        if (stacks->nodes.items[node].caller != EMPTY_STACK)
            room[stacks->nodes.items[node].caller] += room[node] + 1;
    u32 next_root = 1;
    for (size_t node = 0; node < count; node++) {
        u32 caller = stacks->nodes.items[node].caller;
        u32 *next = caller == EMPTY_STACK ? &next_root : &room[caller];
        u32 id = *vec_push(&packer->node_ids, *next);
        *next += room[node] + 1;
        room[node] = id + 1;
    }
}

static u32 file_id(struct packer *packer, const char *path)
{
    return path ? intern(&packer->files, path) : NO_ID;
}

static u32 number_line(struct packer *packer, struct moved_lines *moved, const struct frame *frame)
{
    const u32 *routines = &packer->timeline->routines.by_site.items[frame->first_site];
    struct build_line place = moved_lines_find(moved, frame);
    struct line line = {routines[0] + 1, routines[frame->site_count - 1] + 1,
                        file_id(packer, place.file), place.number};
    vec_extend(&packer->image_by_file, packer->files.entries.count, 0);
    if (place.file && (place.is_newest || !packer->image_by_file.items[line.file]))
        packer->image_by_file.items[line.file] = place.image;
    return intern_bytes(&packer->lines, &line, sizeof line);
}

static void number_leaves(struct packer *packer)
{
    const struct timeline *timeline = packer->timeline;
    const struct frames *frames = timeline->profile.frames;
    scoped(moved_lines_deinit) struct moved_lines moved;
    moved_lines_init(&moved, timeline, packer->style->sources);
    autovec u32_vec line_by_frame = {0};
    vec_extend(&line_by_frame, frames->list.count, 0xff);
    vec_each (tally, &timeline->profile.tallies) {
        u32 *line = &line_by_frame.items[tally->frame];
        if (*line == NO_ID)
            *line = number_line(packer, &moved, &frames->list.items[tally->frame]);
        struct leaf leaf = {packer->node_ids.items[timeline_stack(timeline, tally)], *line};
        vec_push(&packer->leaf_by_tally, intern_bytes(&packer->leaves, &leaf, sizeof leaf));
    }
}

// ---- The description

static void describe_name(struct packer *packer, struct json *json, const char *key,
                          const char *name)
{
    packer->text.size = 0;
    put_printable(&packer->text, name);
    json_string(json, key, buffer_string(&packer->text));
}

static void describe_quality(struct json *json, const struct quality *quality)
{
    autobuffer struct buffer line = {0};
    put_quality(&line, quality);
    json_string(json, "quality", buffer_string(&line));
}

static void describe_levels(struct json *json, const char *key, const struct origin *origin,
                            const struct heap_history *heap, enum heap_series series)
{
    json_open(json, key, '{');
    for (int of_bytes = 0; of_bytes <= 1; of_bytes++) {
        struct bytes levels = heap->levels;
        json_open(json, of_bytes ? "bytes" : "times", '[');
        for (struct heap_level level; get_heap_level(&levels, series, &level);)
            if (level.time >= origin->start && level.time <= origin->end)
                json_u64(json, NULL,
                         of_bytes ? level.bytes : (level.time - origin->start) / MICROSECOND);
        json_close(json, ']');
    }
    json_close(json, '}');
}

static void describe_memory(struct json *json, const struct origin *origin)
{
    struct heap_history heap;
    if (!heap_history_of(origin->recording->stream.header, &heap))
        return;
    json_open(json, "memory", '{');
    describe_levels(json, "live", origin, &heap, HEAP_SERIES_LIVE);
    describe_levels(json, "resident", origin, &heap, HEAP_SERIES_RESIDENT);
    json_close(json, '}');
}

static void describe_origins(struct packer *packer, struct json *json)
{
    json_open(json, "origins", '[');
    vec_each (origin, &packer->timeline->origins) {
        const char *path = origin->recording->reader.input.name;
        json_open(json, NULL, '{');
        describe_name(packer, json, "name", starts_with(path, "/proc/") ? "" : path_base(path));
        describe_name(packer, json, "host", origin->host);
        autofree char *start = xasprintf("%" PRIu64, origin->start);
        json_string(json, "start", start);
        json_u64(json, "duration", (origin->end - origin->start) / MICROSECOND);
        json_u64(json, "step", origin->step / MICROSECOND);
        describe_memory(json, origin);
        describe_quality(json, stream_quality(&origin->recording->stream));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void describe_events(struct packer *packer, struct json *json)
{
    const struct timeline *timeline = packer->timeline;
    const struct measures *measures = &timeline->measures;
    u32 count = 0;
    json_open(json, "measures", '[');
    for (u32 id = 0; id < measures->list.count; id++) {
        bool is_used = timeline_total(timeline, id).samples;
        vec_push(&packer->measure_ids, is_used ? count++ : NO_ID);
        if (!is_used)
            continue;
        json_open(json, NULL, '{');
        describe_name(packer, json, "name", measures->list.items[id].name);
        json_bool(json, "isTime", event_is_time(measures->list.items[id].first));
        json_bool(json, "isBytes", attr_counts_bytes(&measures->list.items[id].first->attr));
        json_close(json, '}');
    }
    json_close(json, ']');

    u32 first = packer->style->measure;
    json_u64(json, "measure", first == NO_ID ? 0 : packer->measure_ids.items[first]);

    json_open(json, "events", '[');
    vec_each (event, &timeline->profile.recording->stream.header->events) {
        enum thread_state state = attr_state(&(*event)->attr);
        json_open(json, NULL, '{');
        json_i64(json, "measure",
                 (i32)packer->measure_ids.items[measures->by_event.items[(*event)->index]]);
        json_string(json, "state", state_name(state));
        json_bool(json, "waits", state > STATE_RUNNING);
        json_close(json, '}');
    }
    json_close(json, ']');

    json_open(json, "spanStates", '[');
    for (size_t state = 0; state < SPAN_STATE_COUNT; state++)
        json_string(json, NULL, span_state_names[state]);
    json_close(json, ']');
}

static const char *kind_name(const struct routine *routine)
{
    switch (routine->kind) {
    case CODE_USER:
    case CODE_INLINED:
        return routine->image->key.kind == IMAGE_VDSO || is_library_path(routine->image->name)
                   ? "library"
                   : "program";
    case CODE_KERNEL:
        return "kernel";
    case CODE_JIT:
        return "jit";
    case CODE_PYTHON:
        return "python";
    case CODE_JAVA:
        return "java";
    case CODE_JAVASCRIPT:
        return "javascript";
    case CODE_SLEEPING:
        return "sleeping";
    case CODE_RUNNABLE:
        return "runnable";
    default:
        return "unknown";
    }
}

static void describe_routine(struct packer *packer, struct json *json,
                             const struct routine *routine)
{
    const char *binary =
        routine->image ? builds_program(&packer->timeline->builds, routine->image->name) : "";
    json_open(json, NULL, '{');
    describe_name(packer, json, "name", routine->name);
    describe_name(packer, json, "binary", streq(binary, routine->name) ? "" : binary);
    json_i64(json, "file", (i32)file_id(packer, routine->file));
    json_string(json, "kind", kind_name(routine));
    json_bool(json, "inlined", routine->kind == CODE_INLINED);
    json_close(json, '}');
}

static void describe_code(struct packer *packer, struct json *json)
{
    json_open(json, "routines", '[');
    describe_routine(packer, json, &(struct routine){.name = "all", .kind = CODE_UNKNOWN});
    vec_each (routine, &packer->timeline->routines.list)
        describe_routine(packer, json, routine);
    json_close(json, ']');

    json_open(json, "lines", '[');
    vec_each (entry, &packer->lines.entries) {
        const struct line *line = (const struct line *)entry->data;
        json_open(json, NULL, '{');
        json_u64(json, "innermost", line->innermost);
        json_u64(json, "real", line->real);
        json_i64(json, "file", (i32)line->file);
        json_u64(json, "number", line->number);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static const struct source_file *public_source(struct packer *packer, const struct line *line)
{
    struct source_files *sources = packer->style->sources;
    if (!sources)
        return NULL;
    const struct source_file *file = source_files_get(
        sources, packer->image_by_file.items[line->file], interned(&packer->files, line->file));
    return source_files_may_copy(sources, file) ? file : NULL;
}

static void describe_text(struct json *json, const struct source_file *file,
                          const struct line *lines, size_t count)
{
    u64 next = 1;
    for (const struct line *line = lines; line < lines + count; line++) {
        u64 number = MAX(next, line->number - MIN(line->number, CONTEXT_LINES));
        for (const char *text; line->number && number <= (u64)line->number + CONTEXT_LINES &&
                               (text = source_file_line(file, number));
             next = ++number) {
            autofree char *key = xasprintf("%" PRIu64, number);
            json_bytes(json, key, text, strnlen(text, LINE_BYTES_MAX));
        }
    }
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return COMPARE(a->file, b->file) ?: COMPARE(a->number, b->number);
}

static void describe_files(struct packer *packer, struct json *json)
{
    autovec VEC(struct line) lines = {0};
    vec_each (entry, &packer->lines.entries)
        vec_push(&lines, *(const struct line *)entry->data);
    vec_sort(&lines, compare_lines);
    json_open(json, "files", '[');
    for (size_t id = 0, first = 0, end = 0; id < packer->files.entries.count; id++, first = end) {
        while (end < lines.count && lines.items[end].file == id)
            end++;
        const struct source_file *file =
            end > first ? public_source(packer, &lines.items[first]) : NULL;
        json_open(json, NULL, '{');
        describe_name(packer, json, "path", interned(&packer->files, id));
        json_bool(json, "newer", file && file->newer);
        json_open(json, "text", '{');
        if (file)
            describe_text(json, file, &lines.items[first], end - first);
        json_close(json, '}');
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void describe_rows(struct json *json, const char *key, size_t *used, size_t count)
{
    json_open(json, key, '{');
    json_u64(json, "first", *used);
    json_u64(json, "end", *used += count);
    json_close(json, '}');
}

static void describe_tracks(struct packer *packer, struct json *json)
{
    const struct builds *builds = &packer->timeline->builds;
    size_t samples = 0, spans = 0, wakeups = 0, sleeps = 0;
    json_open(json, "tracks", '[');
    vec_each (track, &packer->timeline->tracks) {
        json_open(json, NULL, '{');
        json_u64(json, "origin", track->origin);
        json_i64(json, "pid", track->pid);
        json_i64(json, "tid", track->tid);
        describe_name(packer, json, "name", track->comm);
        describe_name(packer, json, "commonName", builds_thread(builds, track->comm));
        describe_name(packer, json, "process", builds_thread(builds, track->process_name));
        describe_rows(json, "samples", &samples, track->samples.count);
        describe_rows(json, "spans", &spans, track->spans.count);
        describe_rows(json, "wakeups", &wakeups, track->wakeups.count);
        describe_rows(json, "sleeps", &sleeps, track->sleeps.count);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void describe_wakers(struct packer *packer, struct json *json)
{
    const struct timeline *timeline = packer->timeline;
    scoped(map_deinit) struct map track_by_thread = {0};
    vec_each (track, &timeline->tracks)
        map_set(&track_by_thread, pair_key(track->origin, track->tid),
                track - timeline->tracks.items);
    json_open(json, "wakers", '[');
    vec_each (entry, &timeline->wakers.entries) {
        const struct timeline_waker *waker = (const struct timeline_waker *)entry->data;
        json_open(json, NULL, '{');
        describe_name(packer, json, "label", waker->label);
        json_i64(json, "track",
                 waker->tid ? (i32)map_get(&track_by_thread, pair_key(waker->origin, waker->tid))
                            : -1);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_description(struct buffer *out, struct packer *packer)
{
    const struct timeline *timeline = packer->timeline;
    const struct quality *quality = recording_quality(timeline->profile.recording);
    autobuffer struct buffer text = {0};
    struct json json = {.out = &text};
    json_open(&json, NULL, '{');
    describe_name(packer, &json, "title",
                  packer->style->title
                      ?: builds_thread(&timeline->builds, timeline_title(timeline)));
    describe_quality(&json, quality);
    json_bool(&json, "doubtful", quality_is_doubtful(quality) || quality->cut_short);
    json_bool(&json, "compares", packer->style->compares);
    describe_origins(packer, &json);
    describe_events(packer, &json);
    describe_code(packer, &json);
    describe_files(packer, &json);
    describe_tracks(packer, &json);
    describe_wakers(packer, &json);
    json_close(&json, '}');
    put_varint(out, text.size);
    put_bytes(out, text.data, text.size);
}

// ---- The tables

static void add_cell(struct packer *packer, u64 value)
{
    put_varint(&packer->column, value);
    packer->column_length++;
}

static void end_column(struct buffer *out, struct packer *packer)
{
    put_varint(out, packer->column_length);
    put_bytes(out, packer->column.data, packer->column.size);
    packer->column_length = packer->column.size = 0;
}

// Each node's routine; then how far up from the node before it its caller is.
static void put_nodes(struct buffer *out, struct packer *packer)
{
    const struct stacks *stacks = &packer->timeline->routines.stacks;
    const u32 *ids = packer->node_ids.items;
    size_t count = stacks->nodes.count + 1;
    autofree u32 *routines = xcalloc(count, sizeof *routines);
    autofree u32 *depths = xcalloc(count, sizeof *depths);
    vec_each (node, &stacks->nodes) {
        u32 id = ids[node - stacks->nodes.items];
        routines[id] = node->top + 1;
        depths[id] = depths[node->caller == EMPTY_STACK ? 0 : ids[node->caller]] + 1;
    }
    for (size_t id = 0; id < count; id++)
        add_cell(packer, routines[id]);
    end_column(out, packer);
    for (size_t id = 0; id < count; id++)
        add_cell(packer, id ? depths[id - 1] + 1 - depths[id] : 0);
    end_column(out, packer);
}

static u64 tick_of(const struct packer *packer, const struct track *track, u64 time)
{
    return (time - packer->timeline->origins.items[track->origin].start) / MICROSECOND;
}

#define LEAF_COLUMN(field)                                               \
    do {                                                                 \
        vec_each (entry, &packer->leaves.entries)                        \
            add_cell(packer, ((const struct leaf *)entry->data)->field); \
        end_column(out, packer);                                         \
    } while (0)

// One value for each `row` in a list of each `track`.
#define TRACK_COLUMN(list, value)           \
    do {                                    \
        vec_each (track, &timeline->tracks) \
            vec_each (row, &track->list)    \
                add_cell(packer, value);    \
        end_column(out, packer);            \
    } while (0)

#define TIME_COLUMN(list, field)                            \
    TRACK_COLUMN(list, tick_of(packer, track, row->field) - \
                           (row == track->list.items ? 0 : tick_of(packer, track, row[-1].field)))

static bool has_sums(const struct timeline *timeline)
{
    vec_each (origin, &timeline->origins)
        if (origin->step)
            return true;
    return false;
}

enum sample_column {
    OF_TIMES,
    OF_EVENTS,
    OF_LEAVES,
    OF_PERIODS,
    OF_REPEATS,
};

// Some samples' cells in one column, which may run on through several tracks.
struct column_slice {
    enum sample_column column;
    const struct track *track;
    size_t first, count;
};

struct column_slices {
    const struct packer *packer;
    VEC(struct column_slice) list;
    struct buffer *parts; // one for each
};

static inline u64 sample_cell(const struct packer *packer, enum sample_column column,
                              const struct track *track, const struct timed_sample *row)
{
    switch (column) {
    case OF_TIMES:
        return tick_of(packer, track, row->time) -
               (row == track->samples.items ? 0 : tick_of(packer, track, row[-1].time));
    case OF_EVENTS:
        return timeline_event(packer->timeline, timeline_tally(packer->timeline, row))->index;
    case OF_LEAVES:
        return packer->leaf_by_tally.items[row->tally];
    case OF_PERIODS:
        return row->period;
    default:
        return row->repeats;
    }
}

static void put_slice(void *context, size_t index)
{
    const struct column_slices *slices = context;
    struct column_slice slice = slices->list.items[index];
    struct buffer out = slices->parts[index]; // a copy, as its neighbours share a cache line
    for (; slice.count; slice.count--) {
        while (slice.first == slice.track->samples.count)
            slice.track++, slice.first = 0;
        put_varint(&out, sample_cell(slices->packer, slice.column, slice.track,
                                     &slice.track->samples.items[slice.first++]));
    }
    slices->parts[index] = out;
}

// Nearly all of a large page is these columns, so their slices are parts of their own.
static void put_samples(payload_parts *parts, const struct packer *packer)
{
    const struct timeline *timeline = packer->timeline;
    struct column_slices slices = {packer};
    size_t total = 0, first_part = parts->count;
    vec_each (track, &timeline->tracks)
        total += track->samples.count;
    for (enum sample_column column = OF_TIMES; column <= OF_REPEATS; column++) {
        size_t left = column != OF_REPEATS || has_sums(timeline) ? total : 0;
        put_varint(vec_push(parts, (struct buffer){0}), left);
        struct column_slice slice = {column, timeline->tracks.items};
        for (;;) {
            left -= slice.count = MIN(left, SLICE_SAMPLES);
            vec_push(&slices.list, slice);
            if (!left)
                break;
            for (slice.first += slice.count; slice.first >= slice.track->samples.count;)
                slice.first -= slice.track++->samples.count;
            vec_push(parts, (struct buffer){0});
        }
    }
    slices.parts = parts->items + first_part;
    parallel_for(slices.list.count, put_slice, &slices);
    vec_free(&slices.list);
}

static void put_tables(payload_parts *parts, struct packer *packer)
{
    const struct timeline *timeline = packer->timeline;
    struct buffer *out = vec_last(parts);
    put_nodes(out, packer);
    LEAF_COLUMN(node);
    LEAF_COLUMN(line);
    put_samples(parts, packer);
    out = vec_last(parts);
    TIME_COLUMN(spans, start);
    TRACK_COLUMN(spans, tick_of(packer, track, row->end) - tick_of(packer, track, row->start));
    TRACK_COLUMN(spans, row->state);
    TIME_COLUMN(wakeups, time);
    TRACK_COLUMN(wakeups, row->waker == NO_ID ? 0 : row->waker + 1);
    TIME_COLUMN(sleeps, end);
    TRACK_COLUMN(sleeps, row->waker);
}

void put_payload(payload_parts *parts, const struct timeline *timeline,
                 const struct page_style *style)
{
    scoped(packer_deinit) struct packer packer = {timeline, style};
    number_nodes(&packer);
    number_leaves(&packer);
    put_description(vec_push(parts, (struct buffer){0}), &packer);
    put_tables(parts, &packer);
}
