#include "stream/series.h"

#include "perfdata/features.h"

#define JOINING_REMEDY                                                                      \
    "This command joins only the files of one 'stethos record --switch-output', in order\n" \
    "and with none left out. Name those, or one file; 'stethos report' merges any."

struct file_series {
    struct record_source source;
    struct recording *recording;
    string_vec paths;
    size_t current;       // of the paths
    struct reader *later; // by the same index; they stay open, as records point into them
    bool in_prologue;     // of the current file
    u64 counted;          // by the recorder, up to the start of the current file
    u64_vec samples;      // of each event in the current file
};

static struct reader *current_reader(struct file_series *series)
{
    return series->current ? &series->later[series->current] : &series->recording->reader;
}

// ---- Records

// The recorder counts the samples of its first event, or of all that the first glob matched, and
// never starts again. Its count lags in a file that it did not finish.
static bool follows_without_gap(const struct file_series *series, bool is_whole)
{
    u64 grown = series->recording->stream.quality.facts.samples - series->counted, read = 0;
    vec_each (count, &series->samples) {
        read += *count;
        if (is_whole ? read == grown : read >= grown)
            return true;
    }
    return false;
}

static struct error *end_file(struct file_series *series)
{
    struct reader *head = &series->recording->reader, *reader = current_reader(series);
    char *const *path = &series->paths.items[series->current];
    if (reader->cut_short && series->current + 1 < series->paths.count)
        return error_remedy(error_new("%s was cut short, so %s does not follow it", *path, path[1]),
                            JOINING_REMEDY);
    if (series->current && !follows_without_gap(series, !reader->cut_short))
        return error_remedy(error_new("samples are missing between %s and %s", path[-1], *path),
                            JOINING_REMEDY);
    head->cut_short = reader->cut_short;
    head->damaged = reader->damaged;
    input_trim(&reader->input);
    inflater_deinit(&reader->inflater);
    reader->inflater = (struct inflater){0};
    return NULL;
}

static struct error *begin_next_file(struct file_series *series)
{
    struct recording *recording = series->recording;
    series->counted = recording->stream.quality.facts.samples;
    vec_each (count, &series->samples)
        *count = 0;
    series->in_prologue = true;
    const char *path = series->paths.items[++series->current];
    return reader_open(current_reader(series), path, recording->reader.notes);
}

// The recording looks for chunks in its own reader, after each record.
static void pass_chunks_on(struct file_series *series)
{
    enum chunk_tag tag;
    for (struct bytes chunk;
         series->current && reader_take_chunk(current_reader(series), &tag, &chunk);)
        put_chunk(&series->recording->reader.chunks, tag,
                  &(struct buffer){(char *)chunk.at, chunk.left});
}

// Each file starts with the tasks and mappings that there were, which the stream already has.
static bool is_prologue(const struct header *header, const struct record *record)
{
    u64 time;
    return record->type != PERF_RECORD_SAMPLE && record->type != PERF_RECORD_LOST_SAMPLES &&
           record->type < RECORD_FIRST_SYNTHETIC && record_time(header, record, &time) && !time;
}

static struct error *next_of_series(struct record_source *source, struct record *record)
{
    struct file_series *series = container_of(source, struct file_series, source);
    const struct header *header = &series->recording->reader.header;
    do {
        TRY(reader_next(current_reader(series), record));
        series->in_prologue = series->in_prologue && record->type && is_prologue(header, record);
    } while (series->in_prologue);
    if (record->type == PERF_RECORD_SAMPLE) {
        const struct recorded_event *event = record_event(header, record);
        if (event && event->index < series->samples.count)
            series->samples.items[event->index]++;
    } else if (!record->type) {
        TRY(end_file(series));
        if (series->current + 1 < series->paths.count) {
            TRY(begin_next_file(series));
            *record = record_at((const u8 *)&end_of_round, NULL, false);
        }
    }
    pass_chunks_on(series);
    return NULL;
}

// ---- Headers

// The kernel gives no id twice.
static bool is_same_run(const struct header *one, const struct header *other)
{
    if (one->events.count != other->events.count || one->swap != other->swap)
        return false;
    for (size_t i = 0; i < one->events.count; i++) {
        const struct recorded_event *a = one->events.items[i], *b = other->events.items[i];
        if (memcmp(&a->attr, &b->attr, sizeof a->attr) != 0 || a->ids.count != b->ids.count ||
            (a->ids.count && memcmp(a->ids.items, b->ids.items, a->ids.count * sizeof(u64)) != 0))
            return false;
    }
    return streq(feature_string(one, FEATURE_HOSTNAME), feature_string(other, FEATURE_HOSTNAME));
}

// A file without samples has times of 0, and one that is still being written has none.
static bool extend_times(struct header *all, const struct header *next)
{
    u64 times[2], first, last;
    if (!feature_sample_times(all, &times[0], &times[1]) ||
        !feature_sample_times(next, &first, &last)) {
        all->features[FEATURE_SAMPLE_TIME].present = false;
        return true;
    }
    if (last && last <= times[1])
        return false;
    times[0] = times[0] ?: first;
    times[1] = last ?: times[1];
    put_bytes(header_set_feature(all, FEATURE_SAMPLE_TIME), times, sizeof times);
    return true;
}

static struct error *add_header(struct reader *head, const char *previous, const char *path)
{
    scoped(reader_deinit) struct reader next;
    TRY(reader_open(&next, path, NULL));
    if (!head->format_version || !next.format_version || next.header.swap ||
        !is_same_run(&head->header, &next.header))
        return error_remedy(error_new("%s cannot be joined to %s", path, previous), JOINING_REMEDY);
    if (!extend_times(&head->header, &next.header))
        return error_remedy(error_new("%s is not later than %s", path, previous), JOINING_REMEDY);
    struct bytes more = header_feature(&next.header, FEATURE_BUILD_ID);
    struct feature_section *build_ids = &head->header.features[FEATURE_BUILD_ID];
    if (more.left) {
        put_bytes(&build_ids->data, more.at, more.left);
        build_ids->present = true;
    }
    return NULL;
}

struct error *series_open(struct recording *recording, const string_vec *paths)
{
    for (size_t i = 1; i < paths->count; i++)
        TRY(add_header(&recording->reader, paths->items[i - 1], paths->items[i]));
    if (recording->records != &recording->reader.source)
        return error_remedy(error_new("%s cannot be joined to another file", paths->items[0]),
                            JOINING_REMEDY);
    struct file_series *series = xcalloc(1, sizeof *series);
    *series = (struct file_series){
        .source.next = next_of_series,
        .recording = recording,
        .later = xcalloc(paths->count, sizeof *series->later),
    };
    vec_each (path, paths)
        vec_push(&series->paths, xstrdup(*path));
    vec_extend(&series->samples, recording->reader.header.events.count, 0);
    recording->records = &series->source;
    return NULL;
}

void series_close(struct recording *recording)
{
    if (!recording->records || recording->records->next != next_of_series)
        return;
    autofree struct file_series *series =
        container_of(recording->records, struct file_series, source);
    recording->records = NULL;
    for (size_t i = 1; i <= series->current; i++)
        reader_deinit(&series->later[i]);
    free(series->later);
    string_vec_free(&series->paths);
    vec_free(&series->samples);
}
