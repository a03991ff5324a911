#include "stream/recording.h"

#include "events/generic.h"
#include "perfdata/features.h"
#include "perfdata/heap.h"
#include "perfdata/states.h"
#include "stream/filter.h"
#include "stream/series.h"
#include "stream/shards.h"
#include "symbols/jit/stored.h"
#include "symbols/kernel/kernel.h"
#include "symbols/stored.h"

#include <libgen.h>
#include <sys/utsname.h>

#define TRIM_EVERY (8 * MIB)

// A task takes a few bytes of the file, and a fork also a copy of its parent's mappings in memory.
static bool is_in_proportion(const struct recording *recording)
{
    enum {
        FREE_ALLOWANCE = 96 * MIB,
        TASKS_RATIO_MAX = 50,
        MAPPINGS_RATIO_MAX = 1000
    };
    const struct tasks *tasks = &recording->stream.tasks;
    u64 size = MAX(recording->reader.position, recording->reader.input.size);
    return tasks_footprint(tasks) <= FREE_ALLOWANCE + TASKS_RATIO_MAX * size &&
           tasks->mapping_count * sizeof(struct mapping) <=
               FREE_ALLOWANCE + MAPPINGS_RATIO_MAX * size;
}

static bool accept_chunk(struct recording *recording, enum chunk_tag tag, struct bytes chunk)
{
    struct stream *stream = &recording->stream;
    if (stream->options.copied_chunks)
        put_chunk(stream->options.copied_chunks, tag,
                  &(struct buffer){(char *)chunk.at, chunk.left});
    switch (tag) {
    case CHUNK_NAMES:
        return stored_get_functions(chunk, &stream->images);
    case CHUNK_SOURCES:
        return stored_get_sources(chunk, &stream->images);
    case CHUNK_FINGERPRINTS:
        return stored_get_fingerprints(chunk, &stream->images);
    case CHUNK_JIT:
        while (chunk.left && is_in_proportion(recording))
            if (!jits_get_stored(&chunk, &stream->tasks.jits))
                return false;
        return true;
    case CHUNK_LANGUAGES:
        return language_table_read(&stream->languages, chunk);
    case CHUNK_IDENTITIES:
        return identities_read(&stream->identities, chunk, &stream->tasks);
    case CHUNK_QUALITY: {
        // The last of them is in the feature section, which is read first.
        struct recorder_facts facts = get_recorder_facts(chunk);
        if (facts.samples >= stream->quality.facts.samples)
            stream->quality.facts = facts;
        return stream->quality.has_facts = true;
    }
    case CHUNK_UNSAMPLED:
        return unsampled_read(&stream->unsampled, chunk, &stream->tasks);
    case CHUNK_GAUGES:
        return gauges_read(&recording->gauges, chunk);
    case CHUNK_UNWOUND:
        for (stream->unwound.count = 0; chunk.left;)
            vec_push(&stream->unwound, get_varint(&chunk));
        return true;
    default:
        return true;
    }
}

// In a pipe, events and their formats may come at any time.
static void describe_events(struct recording *recording)
{
    struct header *header = &recording->reader.header;
    struct bytes formats = header_feature(header, FEATURE_TRACING_DATA);
    if (formats.left && !recording->parsed_tracepoints) {
        struct error *error =
            tracepoints_parse(&recording->stream.tracepoints, formats.at, formats.left);
        if (error)
            note_warning(recording->reader.notes, "%s", error->cause);
        error_free(error);
        recording->parsed_tracepoints = true;
    }
    features_read_events(header);
    for (; recording->named_events < header->events.count; recording->named_events++) {
        struct recorded_event *event = header->events.items[recording->named_events];
        const struct tracepoint *tracepoint = stream_tracepoint(&recording->stream, event);
        if (!event->name)
            event->name = tracepoint ? xstrdup(tracepoint->name) : generic_event_name(&event->attr);
        size_t offset = sample_time_offset(header, event);
        recording->time_offset = event->index == 0 || offset == recording->time_offset ? offset : 0;
    }
}

struct error *recording_check_footprint(const struct recording *recording)
{
    if (likely(is_in_proportion(recording)))
        return NULL;
    return error_remedy(
        error_new("%s names absurdly many tasks and mappings", recording->reader.input.name),
        "It is damaged, or no recorder made it.");
}

static struct error *catch_up(struct recording *recording)
{
    struct reader *reader = &recording->reader;
    enum chunk_tag tag;
    for (struct bytes chunk; reader->chunks.size && reader_take_chunk(reader, &tag, &chunk);) {
        if (!accept_chunk(recording, tag, chunk))
            note_warning(reader->notes, "%s: some stored names are damaged", reader->input.name);
        TRY(recording_check_footprint(recording));
    }
    if (recording->named_events < reader->header.events.count ||
        recording->parsed_tracepoints !=
            (reader->header.features[FEATURE_TRACING_DATA].data.size > 0))
        describe_events(recording);
    return NULL;
}

// Does what the stream would do with the samples that come next, in a loop that calls nothing.
static void queue_samples(struct recording *recording)
{
    const size_t time_at = recording->time_offset, least = time_at + sizeof(u64);
    struct window window = reader_peek(&recording->reader);
    size_t before = window.left, count = 0;
    for (; time_at && window.left >= least; count++) {
        struct record record = record_at(window.at, window.block, false);
        u64 time = load_u64(record.data + time_at);
        if (record.type != PERF_RECORD_SAMPLE || record.size < least || record.size > window.left ||
            !order_accepts(time))
            break;
        prefetch_records(&window, record.size);
        order_add(&recording->stream.order, (struct timed_record){time, record.data, record.block},
                  record.size);
        window_take(&window, record.size);
    }
    if (count)
        reader_pass_samples(&recording->reader, before - window.left, count);
}

static struct error *next_record(struct record_source *source, struct record *record)
{
    struct recording *recording = (struct recording *)source;
    if (likely(recording->records == &recording->reader.source))
        queue_samples(recording);
    TRY(recording->records->next(recording->records, record));
    return catch_up(recording);
}

static bool refill(struct stream *stream, struct order *order)
{
    struct recording *recording = container_of(stream, struct recording, stream);
    return !stream->shard && recording->records == &recording->reader.source &&
           scout_refill(&recording->scout, order, &recording->reader, recording->time_offset);
}

bool recording_samples_stand_alone(const struct recording *recording)
{
    const struct reader *reader = &recording->reader;
    vec_each (event, &reader->header.events)
        if (attr_heap_event(&(*event)->attr)) // which counts at another time than its record's
            return false;
    return recording->records == &reader->source && reader->input.mapping &&
           !reader->header.piped && !reader->unfinished &&
           !(header_sample_types(&reader->header) & PERF_SAMPLE_READ);
}

bool recording_passes_over(const struct recording *recording, const struct index_entry *frame)
{
    if (!recording->skipped_outside || !frame->digest.data)
        return false;
    // A wait is sampled at its end, so it may have begun at any earlier time.
    u64 first = recording->has_waits ? 0 : frame->first_time;
    vec_each (span, &recording->skipped_outside->spans)
        if (span->start <= frame->last_time && span->end >= first)
            return false;
    return true;
}

static void choose_times(struct recording *recording)
{
    const struct stream *stream = &recording->stream;
    const struct filter *filter = stream->filter;
    if (!filter || !filter->spans.count || filter->wakers || stream->path || filter->switch_on ||
        filter->switch_off || !recording_samples_stand_alone(recording))
        return;
    for (const struct sink *sink = stream->sinks; sink; sink = sink->next)
        if (sink->records && sink->takes & TAKES_OUTSIDE)
            return;
    recording->skipped_outside = filter;
    recording->has_waits = header_states(stream->header) & WAITING_STATES;
}

static bool wants_frame(struct reader *reader, size_t number)
{
    struct recording *recording = container_of(reader, struct recording, reader);
    struct stream *stream = &recording->stream;
    const struct index_entry *frame = &reader->index.items[number];
    if (!recording_passes_over(recording, frame))
        return !stream->shard || shard_wants_frame(stream->shard, number);
    if (!recording->is_reopened) {
        struct quality *quality = &stream->quality;
        if (!quality->samples)
            quality->first_time = reader->index.items->first_time ?: frame->first_time;
        quality->last_time = MAX(quality->last_time, frame->last_time);
        quality->samples += frame->samples;
        stream->filtered_out += frame->samples;
    }
    return false;
}

static inline void count_read(struct recording *recording, size_t size)
{
    struct reader *reader = &recording->reader;
    if (likely((recording->untrimmed += size) <= TRIM_EVERY))
        return;
    recording->untrimmed = 0;
    input_trim(&reader->input);
    if (reader->input.mapping)
        note_progress(recording->progress, "Reading", reader->position, reader->input.size);
    else
        note_progress(recording->progress, "Samples read", recording->stream.quality.samples, 0);
}

static struct error *run(struct stream *stream)
{
    struct recording *recording = recording_of(stream);
    TRY(sinks_begin(stream));
    choose_times(recording);
    recording->reader.wants_frame = wants_frame;
    TRY(shards_run(recording));
    for (struct delivery delivery = {0};
         !delivery.ended_stream && sinks_wish(stream) < SINK_STOPS;) {
        TRY(sinks_deliver(stream, &delivery));
        count_read(recording, delivery.size);
        TRY(delivery.changed_tasks ? recording_check_footprint(recording) : NULL);
        // The recorder at the other end of a pipe may be live.
        if (delivery.ended_round && !recording->reader.input.mapping)
            TRY(sinks_tick(stream, (struct tick){.is_cut = true}));
    }
    note_progress_end(recording->progress);
    TRY(recording_check_footprint(recording));
    return sinks_end(stream);
}

struct walking_sink {
    struct sink sink;
    struct stream *stream;
    struct callchain callchain;
};

static struct error *walk_each(struct sink *sink, const struct moment *moments, size_t count)
{
    struct walking_sink *walking = container_of(sink, struct walking_sink, sink);
    for (size_t i = 0; i < count; i++)
        stream_callchain(walking->stream, &moments[i], &walking->callchain);
    return NULL;
}

struct error *recording_walk_all(struct recording *recording)
{
    struct walking_sink walking = {{.records = walk_each}, &recording->stream};
    struct error *error = stream_run(&recording->stream, NULL, &walking.sink);
    vec_free(&walking.callchain.steps);
    return error;
}

static bool differs(const char *recorded, const char *ours)
{
    return *recorded && !streq(recorded, ours);
}

static void describe_origin(struct images *images, const struct reader *reader)
{
    struct utsname host;
    uname(&host);
    const char *release = feature_string(&reader->header, FEATURE_OSRELEASE);
    images->release = intern_text(&images->strings, release);
    images->foreign = reader->header.swap || differs(release, host.release) ||
                      differs(feature_string(&reader->header, FEATURE_ARCH), host.machine);
    if (!S_ISREG(reader->input.status.st_mode))
        return;
    images->recorded_at = reader->input.status.st_mtime;
    images->size = reader->input.size;
    autofree char *path = xstrdup(reader->input.name);
    images->directory = intern_text(&images->strings, dirname(path));
}

static struct error *open_records(struct recording *recording, const char *path,
                                  struct notes *notes)
{
    *recording = (struct recording){.source.next = next_record, .progress = notes};
    struct reader *reader = &recording->reader;
    autofree char *head = is_recording_directory(path) ? xasprintf("%s/data", path) : NULL;
    TRY(reader_open(reader, head ?: path, notes));
    recording->records = &reader->source;
    if (reader->header.features[FEATURE_DIR_FORMAT].present) {
        reader->header.features[FEATURE_DIR_FORMAT].present = false; // a copy is one file
        TRY(directory_open(&recording->directory, reader));
        recording->records = &recording->directory.source;
    }
    if (header_defers_chains(&reader->header)) {
        joiner_init(&recording->joiner, &reader->header, recording->records);
        recording->records = &recording->joiner.source;
    }
    return NULL;
}

static struct error *open_stream(struct recording *recording, const struct stream_options *options,
                                 struct notes *notes)
{
    stream_init(&recording->stream, &recording->reader.header, &recording->source, options, notes);
    recording->stream.name = recording->reader.input.name;
    recording->stream.run = run;
    recording->stream.refill = refill;
    recording->stream.has_kernel_names = recording->reader.format_version;
    describe_origin(&recording->stream.images, &recording->reader);
    return catch_up(recording);
}

struct error *recording_open(struct recording *recording, const char *path,
                             const struct stream_options *options, struct notes *notes)
{
    TRY(open_records(recording, path, notes));
    return open_stream(recording, options, notes);
}

struct error *recording_open_again(struct recording *recording, const struct recording *first,
                                   const struct stream_options *options, struct notes *notes)
{
    *recording = (struct recording){.source.next = next_record,
                                    .is_reopened = true,
                                    .skipped_outside = first->skipped_outside,
                                    .has_waits = first->has_waits,
                                    .records = &recording->reader.source};
    TRY(reader_open_again(&recording->reader, &first->reader, notes));
    recording->reader.wants_frame = wants_frame;
    return open_stream(recording, options, notes);
}

struct error *recording_open_series(struct recording *recording, const string_vec *paths,
                                    const struct stream_options *options, struct notes *notes)
{
    TRY(open_records(recording, paths->items[0], notes));
    TRY(series_open(recording, paths));
    TRY(open_stream(recording, options, notes));
    struct input *input = &recording->reader.input;
    free(input->name);
    recording->stream.name = input->name = xasprintf("%s to %s", paths->items[0], *vec_last(paths));
    return NULL;
}

static const struct quality *own_quality(struct recording *recording)
{
    recording->stream.quality.cut_short = recording->reader.cut_short;
    recording->stream.quality.is_damaged = recording->reader.damaged;
    recording->stream.quality.unknown_records = recording->reader.unknown_records;
    return stream_quality(&recording->stream);
}

// The sum starts from the last, so that where they differ the earlier has its way.
const struct quality *recording_quality(struct recording *recording)
{
    if (!recording->merged)
        return own_quality(recording);
    autovec VEC(const struct quality *) all = {0};
    for (struct recording *each = recording; each; each = each->merged)
        vec_push(&all, own_quality(each));
    recording->merged_quality = *vec_pop(&all);
    while (all.count) {
        struct quality sum = *vec_pop(&all);
        quality_add(&sum, &recording->merged_quality);
        recording->merged_quality = sum;
    }
    return &recording->merged_quality;
}

void recording_hide_event(struct recording *recording, const char *name)
{
    for (; recording; recording = recording->merged)
        vec_each (event, &recording->reader.header.events)
            if (streq((*event)->name, name))
                shown_event(&recording->stream.shown, (*event)->index)->is_hidden = true;
}

void recording_close_file(struct recording *recording)
{
    stream_close(&recording->stream);
    scout_stop(&recording->scout);
    kernel_stop_asking(&recording->stream.images);
    series_close(recording);
    joiner_deinit(&recording->joiner);
    recording->joiner = (struct joiner){0};
    directory_deinit(&recording->directory);
    reader_close(&recording->reader);
}

static void close_one(struct recording *recording)
{
    recording_close_file(recording);
    stream_deinit(&recording->stream);
    gauges_deinit(&recording->gauges);
    reader_deinit(&recording->reader);
}

void recording_close(struct recording *recording)
{
    close_one(recording);
    while (recording->merged) {
        autofree struct recording *next = recording->merged;
        recording->merged = next->merged;
        close_one(next);
    }
}
