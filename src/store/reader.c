#include "base/file.h"
#include "base/statistics.h"
#include "profile/labelled/encoding.h"
#include "store/segments.h"
#include "store/store.h"

#include <errno.h>
#include <unistd.h>

#define SEGMENT_REACH (SEGMENT_SPAN + STORE_INTERVAL_MAX)

static bool is_store(const char *path)
{
    autofree char *marker = xasprintf("%s/" STORE_MARKER, path);
    if (access(marker, F_OK) == 0)
        return true;
    // The agent's own is private, so others cannot look for the marker.
    return errno == EACCES && streq(path_base(path), "store");
}

static struct error *list(store_segment_vec *segments, const char *path)
{
    struct error *error = segments_list(segments, path);
    return error && error->number == EACCES
               ? error_remedy(error, "A store is private: read it as root, or as the agent's user.")
               : error;
}

// `fd` is -1 if the agent has removed it since it was listed.
static struct error *open_segment(const char *store, const struct store_segment *segment, int *fd)
{
    autofree char *path = xasprintf("%s/%s", store, segment->name);
    *fd = open_regular(path);
    return *fd < 0 && errno != ENOENT ? error_errno(errno, "cannot read %s", path) : NULL;
}

// ---- Times, from the heads of chunks alone

struct coverage {
    struct wall_span extent;
    u64_vec lengths; // of the intervals
};

static void coverage_deinit(struct coverage *coverage)
{
    vec_free(&coverage->lengths);
}

// `query` is NULL for all times.
static struct error *survey(struct coverage *coverage, const char *store,
                            const struct store_segment *segment, const struct profile_query *query)
{
    autoclose int fd = -1;
    TRY(open_segment(store, segment, &fd));
    u8 bytes[CHUNK_HEAD_SIZE];
    struct chunk_head head;
    for (off_t at = 0; pread(fd, bytes, sizeof bytes, at) == sizeof bytes &&
                       labelled_peek(bytes_of(bytes, sizeof bytes), &head);
         at += (off_t)head.size) {
        bool is_plausible = head.start - segment->start < SEGMENT_SPAN &&
                            head.end - head.start <= STORE_INTERVAL_MAX;
        if (!is_plausible || (query && !query_covers(query, head.start, head.end)))
            continue;
        struct wall_span *extent = &coverage->extent;
        extent->start = coverage->lengths.count ? MIN(extent->start, head.start) : head.start;
        extent->end = MAX(extent->end, head.end);
        vec_push(&coverage->lengths, head.end - head.start);
    }
    return NULL;
}

static struct error *find_extent(const char *store, struct wall_span *extent, struct notes *notes)
{
    autovec store_segment_vec segments = {0};
    TRY(list(&segments, store));
    scoped(coverage_deinit) struct coverage coverage = {0};
    vec_each (segment, &segments)
        if (!coverage.lengths.count || segment->start <= coverage.extent.start ||
            segment->start + SEGMENT_REACH > vec_last(&segments)->start)
            TRY(survey(&coverage, store, segment, NULL));
    *extent = coverage.extent;
    return NULL;
}

// A whole number of the usual intervals, so that every step holds as many as the next.
static u64 choose_step(struct coverage *coverage, u32 steps)
{
    if (!coverage->lengths.count)
        return 1;
    sort_u64s(&coverage->lengths);
    u64 usual = MAX(coverage->lengths.items[coverage->lengths.count / 2], 1);
    u64 wanted = (coverage->extent.end - coverage->extent.start) / steps;
    return ALIGN_UP(MAX(wanted, 1), usual);
}

// ---- Sums

struct store_reader {
    const struct profile_query *query;
    struct labelled_profile *answer;
    u64 step; // 0 to keep the intervals as they are
    struct map interval_by_step;
    struct interner groups;  // rows without their stacks and weights
    struct map row_by_stack; // and group

    // Of one segment.
    struct labelled_profile chunk;
    struct labelled_copier copier;
    u32_vec intervals;  // in the answer, for each of the chunk's; NO_ID if it is left out
    u32_vec label_sets; // likewise
};

static void end_segment(struct store_reader *reader)
{
    labelled_copier_deinit(&reader->copier);
    labelled_deinit(&reader->chunk);
    vec_free(&reader->intervals);
    vec_free(&reader->label_sets);
}

static void store_reader_deinit(struct store_reader *reader)
{
    end_segment(reader);
    map_deinit(&reader->interval_by_step);
    interner_deinit(&reader->groups);
    map_deinit(&reader->row_by_stack);
}

static u32 add_interval(struct store_reader *reader, const struct labelled_interval *interval)
{
    struct labelled_profile *answer = reader->answer;
    u32 fresh = answer->intervals.count;
    if (!query_covers(reader->query, interval->start, interval->end))
        return NO_ID;
    if (!reader->step) {
        vec_push(&answer->intervals, *interval);
        return fresh;
    }
    bool is_one = reader->query->steps == 1;
    u64 middle = interval->start + (interval->end - interval->start) / 2;
    u64 start = is_one ? 0 : middle / reader->step * reader->step;
    u32 id = map_intern(&reader->interval_by_step, start, fresh);
    if (id == fresh)
        vec_push(&answer->intervals, is_one
                                         ? (struct labelled_interval){UINT64_MAX}
                                         : (struct labelled_interval){start, start + reader->step});
    struct labelled_interval *sum = &answer->intervals.items[id];
    if (is_one) {
        sum->start = MIN(sum->start, interval->start);
        sum->end = MAX(sum->end, interval->end);
    }
    labelled_losses_add(&sum->losses, interval->losses);
    return id;
}

static u32 add_label_set(struct store_reader *reader, u32 set)
{
    const struct profile_query *query = reader->query;
    if (!conditions_hold(query->where, &reader->chunk, set))
        return NO_ID;
    struct profile_label labels[LABELS_MAX];
    size_t count = labelled_labels(&reader->chunk, set, labels), kept = 0;
    for (size_t i = 0; i < count; i++)
        if (query->needs_all_labels || string_vec_has(&query->labels, labels[i].key))
            labels[kept++] = labels[i];
    return labelled_add_labels(reader->answer, labels, kept);
}

static void add_row(struct store_reader *reader, const struct labelled_row *stored)
{
    struct labelled_profile *answer = reader->answer;
    u32 interval = reader->intervals.items[stored->interval];
    u32 labels = reader->label_sets.items[stored->labels];
    if (interval == NO_ID || labels == NO_ID)
        return;
    struct labelled_row row = labelled_copy_row(&reader->copier, *stored);
    row.interval = interval;
    row.labels = labels;
    row.pid = reader->query->needs_pids ? row.pid : 0;
    u32 group = intern_bytes(&reader->groups, &row, offsetof(struct labelled_row, stack));
    u32 id = map_intern(&reader->row_by_stack, pair_key(group, row.stack), answer->rows.count);
    if (id == answer->rows.count)
        vec_push(&answer->rows, row);
    else
        weight_add(&answer->rows.items[id].weight, row.weight);
}

static void add_chunk(struct store_reader *reader)
{
    struct labelled_profile *chunk = &reader->chunk;
    reader->intervals.count = 0;
    vec_each (interval, &chunk->intervals)
        vec_push(&reader->intervals, add_interval(reader, interval));
    while (reader->label_sets.count < chunk->label_sets.entries.count)
        vec_push(&reader->label_sets, add_label_set(reader, reader->label_sets.count));
    vec_each (row, &chunk->rows)
        add_row(reader, row);
    chunk->intervals.count = chunk->rows.count = 0;
}

// A writer that is at work, or was killed, leaves the start of a chunk. That is no damage, but a
// size that is wrong looks the same, so nothing whole may follow.
static bool is_unfinished(struct bytes rest)
{
    struct chunk_head head;
    if (rest.left < CHUNK_HEAD_SIZE)
        return true;
    if (!labelled_peek(rest, &head) || head.size <= rest.left)
        return false;
    while (get_bytes(&rest, 1))
        if (labelled_peek(rest, &head) && head.size <= rest.left)
            return false;
    return true;
}

static struct error *read_segment(struct store_reader *reader, const char *store,
                                  const struct store_segment *segment, struct notes *notes)
{
    autoclose int fd = -1;
    TRY(open_segment(store, segment, &fd));
    autobuffer struct buffer contents = {0};
    int failure = fd < 0 ? 0 : read_all(fd, &contents, 2 * (size_t)CHUNK_SIZE_MAX);
    if (failure)
        return error_errno(failure, "cannot read %s/%s", store, segment->name);
    end_segment(reader);
    reader->copier = (struct labelled_copier){reader->answer, &reader->chunk};
    for (struct bytes rest = bytes_of(contents.data, contents.size); !is_unfinished(rest);) {
        size_t left = rest.left;
        struct error *error = labelled_decode(&reader->chunk, &rest);
        if (error && error->number == ENOTSUP)
            return error_context(error, "%s/%s", store, segment->name);
        if (!succeeded(error)) {
            note_warning(notes, "%s/%s is damaged: the profiles in its last %zu bytes are missing",
                         store, segment->name, left);
            reader->answer->is_damaged = true;
            break;
        }
        add_chunk(reader);
    }
    return NULL;
}

static bool may_cover(const struct profile_query *query, const struct store_segment *segment)
{
    return query_covers(query, segment->start, segment->start + SEGMENT_REACH);
}

static struct error *read_store(const char *store, const struct profile_query *query,
                                struct labelled_profile *answer, struct notes *notes)
{
    autovec store_segment_vec segments = {0};
    TRY(list(&segments, store));
    scoped(store_reader_deinit) struct store_reader reader = {query, answer, query->steps == 1};
    if (query->steps > 1 && query->steps < QUERY_EVERY_STEP) {
        scoped(coverage_deinit) struct coverage coverage = {0};
        vec_each (segment, &segments)
            TRY(may_cover(query, segment) ? survey(&coverage, store, segment, query) : NULL);
        reader.step = choose_step(&coverage, query->steps);
    }
    vec_each (segment, &segments) {
        TRY(may_cover(query, segment) ? read_segment(&reader, store, segment, notes) : NULL);
        note_progress(notes, "Reading", segment - segments.items, segments.count);
    }
    note_progress_end(notes);
    return NULL;
}

const struct profile_source store_source = {is_store, .extent = find_extent, .read = read_store};
