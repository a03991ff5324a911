#include "record/heap/recorder.h"

#include "base/file.h"
#include "base/sizes.h"
#include "capture/heap/library.h"
#include "record/description.h"
#include "runtimes/readers.h"

#include <unistd.h>

#define ROUND (20 * MILLISECOND)
#define BUSY_ROUND (4 * MILLISECOND) // a message waits for three rounds, within the lanes' backlog
#define FLUSH_EVERY (250 * MILLISECOND)
#define DOUBT_EVERY SECOND

enum {
    LEVEL_STEPS = 256,      // in the time so far
    UNSEEN_MIN = 128 * MIB, // of resident memory, beyond so many times the peak, for a notice
    UNSEEN_RATIO = 4,
};

static struct heap_recorder *recorder_of(struct sink *sink)
{
    return container_of(sink, struct heap_recorder, sink);
}

// ---- Levels over time

static u64 next_level_time(const struct heap_recorder *recorder, u64 now)
{
    return now + MAX((now - recorder->writer.began) / LEVEL_STEPS, MILLISECOND);
}

static void note_level(struct heap_recorder *recorder)
{
    const struct heap_books *books = &recorder->books;
    put_heap_level(&recorder->levels, HEAP_SERIES_LIVE,
                   (struct heap_level){books->now, books->level});
    recorder->level_due = next_level_time(recorder, books->now);
    spool_place(&recorder->writer.spool, books->now); // so that --time covers it
}

static void pass_time(struct heap_recorder *recorder, u64 time)
{
    struct heap_books *books = &recorder->books;
    books_pass_time(books, time);
    if (books->now >= recorder->level_due && books->processes.count)
        note_level(recorder);
}

static void note_resident(struct heap_recorder *recorder, u64 now)
{
    u64 bytes = 0;
    vec_each (process, &recorder->books.processes) {
        autofree char *pages = read_text("/proc/%d/statm", (*process)->pid);
        bytes += pages ? strtoull(strchrnul(pages, ' '), NULL, 10) * getpagesize() : 0;
    }
    if (bytes)
        put_heap_level(&recorder->levels, HEAP_SERIES_RESIDENT, (struct heap_level){now, bytes});
    recorder->resident_max = MAX(recorder->resident_max, bytes);
    recorder->resident_due = next_level_time(recorder, now);
}

// ---- The sink

static struct error *open_output(struct sink *sink, struct stream *stream)
{
    struct heap_recorder *recorder = recorder_of(sink);
    const struct record_request *request = &recorder->request->record;
    struct spool *spool = &recorder->writer.spool;
    spool->options = request->output;
    spool->stream = stream;
    heap_describe_events(&spool->header, stream->header->events.items[0]);
    describe_host(&spool->header, recorder->command_line);
    TRY(describe_sampling(&spool->header, &request->events, &stream->tracepoints));
    return spool_open(spool, false);
}

// Losses are written as our own, since the events that had them are not in the file.
static void take_other_record(struct heap_recorder *recorder, const struct moment *moment)
{
    const struct record *record = &moment->record;
    if (record->type == PERF_RECORD_LOST && recorder->request->uses_probes)
        recorder->records_lost_at = recorder->books.now;
    if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES)
        return;
    if (record->type == PERF_RECORD_EXIT && recorder->books.processes.count == 1)
        note_level(recorder);
    heap_take_task_record(recorder, moment);
    put_bytes(spool_place(&recorder->writer.spool, 0), record->data, record->size);
}

static struct error *take_records(struct sink *sink, const struct moment *moments, size_t count)
{
    struct heap_recorder *recorder = recorder_of(sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        recorder->writer.time = moment->sample.time;
        pass_time(recorder, moment->sample.time);
        if (moment->record.type == PERF_RECORD_SAMPLE)
            heap_take_call(recorder, moment);
        else
            take_other_record(recorder, moment);
    }
    return take(recorder->writer.failure);
}

static void report_losses(struct heap_recorder *recorder)
{
    u64 lost = quality_lost(&recorder->session.stream.quality) +
               __atomic_load_n(&recorder->losses->lost, __ATOMIC_RELAXED);
    if (lost > recorder->quality.lost_records)
        heap_writer_report_loss(&recorder->writer, lost - recorder->quality.lost_records);
    recorder->quality.lost_records = MAX(recorder->quality.lost_records, lost);
}

// Once the running processes have been described, there is no use in going on without a probe.
static struct error *check_probed(struct heap_recorder *recorder)
{
    const struct heap_books *books = &recorder->books;
    if (recorder->session.target.kind != TARGET_TASKS || recorder->coverage.sampled ||
        !books->processes.count)
        return NULL;
    vec_each (process, &books->processes)
        if ((*process)->is_sampled)
            return NULL;
    coverage_end_process(&recorder->coverage, books->processes.items[0]);
    return coverage_failure(&recorder->coverage);
}

static struct error *attend(struct sink *sink, const struct tick *tick)
{
    struct heap_recorder *recorder = recorder_of(sink);
    struct heap_books *books = &recorder->books;
    struct spool *spool = &recorder->writer.spool;
    u64 now = clock_now();
    TRY(check_probed(recorder));
    TRY(books->processes.count ? spool_publish(spool) : NULL);
    u64 delivered = recorder->request->uses_probes ? tick->settled : recorder->lanes.delivered;
    pass_time(recorder, delivered);
    recorder->writer.time = MAX(recorder->writer.time, delivered);
    recorder->lanes.settled = tick->settled;
    recorder->runtimes.round++;
    recorder->round_began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    recorder->is_swamped = false;
    recorder->pacer->held = books->held_samples;
    if (recorder->request->uses_probes)
        pacer_attend(recorder->pacer, books->now);
    if (now >= recorder->resident_due)
        note_resident(recorder, now);
    if (now - recorder->flushed_at < FLUSH_EVERY)
        return NULL;
    bool doubts = now >= recorder->doubt_due;
    vec_each (process, &books->processes) {
        heap_writer_attend(&recorder->writer, *process);
        if (doubts)
            heap_doubt_process(recorder, *process, books->now);
    }
    recorder->doubt_due = doubts ? now + DOUBT_EVERY : recorder->doubt_due;
    recorder->flushed_at = now;
    report_losses(recorder);
    heap_writer_flush(&recorder->writer);
    spool_forget_idle(spool);
    return take(recorder->writer.failure);
}

static void note_flaws(struct heap_recorder *recorder)
{
    struct heap_coverage *coverage = &recorder->coverage;
    autobuffer struct buffer size = {0};
    put_size_briefly(&size, (double)recorder->unknown_bytes);
    if (recorder->unknown_bytes)
        coverage_note(coverage,
                      "frees were lost, so %s that may still be held are left out of heap-live",
                      buffer_string(&size));
    if (recorder->request->uses_probes && coverage->sampled)
        coverage_note(coverage, "what a process allocated before it had its probes is unknown");
    if (!recorder->request->uses_probes &&
        (double)recorder->resident_max > UNSEEN_MIN + UNSEEN_RATIO * recorder->books.peak.bytes)
        coverage_note(coverage, "most of the resident memory is in no block that was seen: it is "
                                "files, stacks, pages shared by forks, or another allocator's");
    if (recorder->session.stream.languages.notice)
        coverage_note(coverage, "%s", recorder->session.stream.languages.notice);
    if (recorder->quality.lost_records)
        coverage_note(coverage, "records were lost, so the totals are too low");
    if (recorder->quality.truncated > recorder->quality.stacks / 100)
        coverage_note(coverage, "blocks whose stacks were cut short are counted all the same");
    if (recorder->losses->shed > recorder->quality.samples / 2)
        coverage_note(coverage,
                      "the recorder fell behind, so for a while fewer samples were taken, "
                      "which each stand for more");
    if (!recorder->quality.samples && coverage->sampled)
        coverage_note(coverage, "no allocation was %s",
                      recorder->writer.is_exact ? "seen"
                                                : "sampled: there were few or none, and --exact "
                                                  "takes every one");
}

static void store_history(struct heap_recorder *recorder)
{
    autobuffer struct buffer chunk = {0};
    put_heap_history(
        &chunk,
        &(struct heap_history){buffer_string(&recorder->coverage.lines), recorder->writer.is_exact,
                               bytes_of(recorder->levels.data, recorder->levels.size)});
    writer_add_final_chunk(&recorder->writer.spool.writer, CHUNK_FEATURE, &chunk);
}

static struct error *finish(struct sink *sink)
{
    struct heap_recorder *recorder = recorder_of(sink);
    struct heap_books *books = &recorder->books;
    struct spool *spool = &recorder->writer.spool;
    recorder->writer.time = books->now;
    if (recorder->request->uses_probes && recorder->session.stream.quality.lost_samples)
        recorder->records_lost_at = books->now;
    if (books->processes.count)
        note_level(recorder);
    while (books->processes.count)
        heap_end_process(recorder, *vec_last(&books->processes), true);
    report_losses(recorder);
    note_flaws(recorder);
    store_history(recorder);
    TRY(take(recorder->writer.failure));
    TRY(spool_publish(spool));
    struct quality *quality = &recorder->quality;
    quality->facts = heap_writer_facts(&recorder->writer);
    quality->has_facts = true;
    quality->most_cut = spool->stream->quality.most_cut;
    quality->unread_runtime = recorder->coverage.lines.size ? recorder->coverage.lines.data : NULL;
    return spool_finish(spool, &quality->facts);
}

// ---- Opening

static struct error *prepare_sampler(struct heap_recorder *recorder, char *const *command)
{
    struct heap_request *request = recorder->request;
    struct event_list *events = &request->record.events;
    TRY(event_list_parse(events, "dummy:u"));
    events->items->terms.call_graph = CALL_GRAPH_NO;
    request->record.sampling.identifiers = true;
    TRY(request->uses_probes ? heap_probes_open(&recorder->probes, events) : NULL);
    if (!target_names_tasks(&request->record.target))
        TRY(coverage_check_command(*command, request->uses_probes ? &recorder->probes : NULL));
    if (request->uses_probes)
        return NULL;
    TRY(lanes_open(&recorder->lanes, request->interval));
    return heap_library_preload(recorder->lanes.address);
}

// A static command has its probes before it runs. Libraries get theirs once they are seen mapped.
static struct error *probe_command(struct heap_recorder *recorder, const char *word)
{
    autofree char *path = find_command(word);
    struct binary *program = path ? binary_open(path) : NULL;
    if (!program)
        return NULL;
    struct error *error =
        heap_probes_place(&recorder->probes, recorder->session.workload.pid, program, path);
    binary_destroy(program);
    return error;
}

// The session has no stacks of its own, so it follows no runtimes.
static struct error *connect_lanes(struct heap_recorder *recorder)
{
    struct stream *stream = &recorder->session.stream;
    recorder->runtimes =
        (struct runtimes){runtime_readers, &stream->languages, &stream->frames, &stream->images};
    stream->tasks.runtimes = &recorder->runtimes;
    recorder->walked.attr.sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER;
    recorder->pacer = &recorder->lanes.pacer;
    recorder->losses = &recorder->lanes.segment->losses;
    TRY(lanes_start(&recorder->lanes, stream->header, stream->source));
    stream->source = &recorder->lanes.source;
    return NULL;
}

static struct error *connect_sampler(struct heap_recorder *recorder, char *const *command)
{
    struct live_session *session = &recorder->session;
    if (!recorder->request->uses_probes)
        return connect_lanes(recorder);
    TRY(heap_probes_load(&recorder->probes, recorder->request->interval, &session->sampler,
                         &session->counters));
    recorder->pacer = &recorder->probes.pacer;
    recorder->losses = &recorder->probes.board->losses;
    return session->target.kind == TARGET_COMMAND ? probe_command(recorder, *command) : NULL;
}

struct error *heap_recorder_run(struct heap_recorder *recorder, struct heap_request *request,
                                char *const *command, char *const *command_line,
                                struct notes *notes)
{
    recorder->request = request;
    recorder->command_line = command_line;
    recorder->sink = (struct sink){open_output, take_records,       attend,
                                   finish,      TAKES_EVERY_RECORD, .needs_no_frame = true};
    recorder->coverage.uses_probes = request->uses_probes;
    TRY(prepare_sampler(recorder, command));
    TRY(live_session_open(&recorder->session, &request->record, command,
                          (struct live_options){.round = request->interval ? ROUND : BUSY_ROUND},
                          notes));
    TRY(connect_sampler(recorder, command));
    recorder->writer = (struct heap_writer){
        .books = &recorder->books, .is_exact = !request->interval, .began = clock_now()};
    recorder->books.now = recorder->writer.began;
    TRY(stream_run(&recorder->session.stream, NULL, &recorder->sink));
    return recorder->coverage.sampled ? NULL : coverage_failure(&recorder->coverage);
}

void heap_recorder_deinit(struct heap_recorder *recorder)
{
    lanes_stop(&recorder->lanes);
    heap_probes_close(&recorder->probes);
    heap_writer_deinit(&recorder->writer);
    if (recorder->runtimes.readers) // whose processes go first, as in a session
        tasks_drop_threads(&recorder->session.stream.tasks);
    runtimes_deinit(&recorder->runtimes);
    live_session_deinit(&recorder->session);
    lanes_close(&recorder->lanes);
    buffer_free(&recorder->levels);
    books_deinit(&recorder->books);
    coverage_deinit(&recorder->coverage);
    shortcuts_deinit(&recorder->shortcuts);
    vec_free(&recorder->callchain.steps);
}
