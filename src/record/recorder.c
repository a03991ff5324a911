#include "record/recorder.h"

#include "base/clock.h"
#include "host/interrupt.h"
#include "record/description.h"
#include "stream/rewrite.h"
#include "stream/wakers.h"

#include <signal.h>

// A killed recorder loses this much, and the two rounds that are still being put in order.
#define FLUSH_EVERY (250 * MILLISECOND)
#define UNBUFFERED_ROUND (4 * MILLISECOND)
#define SEND_AT_SIZE MIB
#define PREFETCH_AHEAD 2 // samples

static struct recorder *recorder_of(struct sink *sink)
{
    return container_of(sink, struct recorder, sink);
}

// ---- Preparing

static bool keeps_only_recent(const struct record_request *request)
{
    bool overwrite = request->overwrite;
    vec_each (event, &request->events)
        overwrite |= event->terms.overwrite == CHOICE_YES;
    return overwrite;
}

static struct error *check_overwriting(const struct record_request *request)
{
    if (request->overwrite && request->no_buffering)
        return error_status(
            error_new("--overwrite holds samples back, so it excludes --no-buffering"),
            STATUS_USAGE);
    vec_each (event, &request->events) {
        bool overwrites =
            event->terms.overwrite ? event->terms.overwrite == CHOICE_YES : request->overwrite;
        if (overwrites != keeps_only_recent(request))
            return error_remedy(
                error_new("%s: either all events overwrite or none does", event->name),
                "Use --overwrite, or run two recorders.");
    }
    return NULL;
}

static struct error *open_output(struct sink *sink, struct stream *stream)
{
    struct recorder *recorder = recorder_of(sink);
    const struct record_request *request = recorder->request;
    const struct rings *rings = &recorder->session.rings;
    struct spool *spool = &recorder->spool;
    spool->options = request->output;
    spool->stream = stream;
    if (keeps_only_recent(request))
        spool->options.recent_bytes = rings->size * rings->list.count;
    if (request->switching.on_signal || keeps_only_recent(request))
        interrupt_catch_also(SIGUSR2);
    if (request->waiting.wall)
        gauge_watch_start(&recorder->gauges, &recorder->session.target,
                          live_session_now(&recorder->session));
    header_copy_events(&spool->header, stream->header);
    describe_host(&spool->header, recorder->command_line);
    TRY(describe_sampling(&spool->header, &request->events, &stream->tracepoints));
    return spool_open(spool, request->sampling.user_registers);
}

// ---- Writing

static struct error *flush(struct recorder *recorder)
{
    // A reader holds a round back until the next has ended. The writer adds that one.
    if (recorder->request->no_buffering && spool_pending(&recorder->spool)) {
        struct buffer *out = spool_place(&recorder->spool, 0);
        record_end(out, record_begin(out, RECORD_FINISHED_ROUND, 0));
    }
    recorder->flushed_at = clock_now();
    return spool_flush(&recorder->spool, &recorder->session.stream.quality.facts);
}

// A batch's samples come from as many places in memory, where their call chains lie behind them.
static void prefetch_chain(const struct moment *moment)
{
    enum {
        CACHE_LINE = 64,
        USUAL_SIZE = 512,
    };
    for (size_t at = 0; moment->sample.user.abi && at < USUAL_SIZE; at += CACHE_LINE)
        __builtin_prefetch(moment->record.data + moment->record.size + at);
}

static void write_sample(struct recorder *recorder, const struct moment *moment)
{
    struct stream *stream = &recorder->session.stream;
    const struct recorded_event *event = moment->sample.event;
    struct buffer *out = spool_place(&recorder->spool, moment->sample.time);
    struct waker waker;
    if (moment_waker(moment, &waker)) // finding a chain also notes the frames to be named
        stream_waker_callchain(stream, &waker, &recorder->callchain);
    if (event_has_stacks(event))
        stream_callchain(stream, moment, &recorder->callchain);
    struct bytes branches = moment->sample.branches;
    for (struct branch branch; get_branch(&branches, &branch);) {
        stream_locate_any(stream, moment->thread, branch.from);
        stream_locate_any(stream, moment->thread, branch.to);
    }
    size_t start = out->size;
    if (is_unwound(&event->attr))
        rewrite_sample(out, moment, &recorder->callchain,
                       recorder->request->sampling.user_registers);
    else
        put_bytes(out, moment->record.data, moment->record.size);
    if (attr_state(&event->attr) == STATE_RUNNING) // whose period the stream has corrected
        sample_store_period(&moment->sample, out->data + start);
    if (recorder->request->waiting.wall)
        gauge_watch_see(&recorder->gauges, moment);
}

static struct error *write_records(struct sink *sink, const struct moment *moments, size_t count)
{
    struct recorder *recorder = recorder_of(sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        const struct record *record = &moment->record;
        if (moments + count - moment > PREFETCH_AHEAD)
            prefetch_chain(moment + PREFETCH_AHEAD);
        if (record->type == PERF_RECORD_SAMPLE)
            write_sample(recorder, moment);
        else
            put_bytes(spool_place(&recorder->spool, 0), record->data, record->size);
    }
    struct spool *spool = &recorder->spool;
    return spool_pending(spool) >= SEND_AT_SIZE
               ? spool_send(spool, &recorder->session.stream.quality.facts)
               : NULL;
}

static void store_unsampled(struct recorder *recorder)
{
    struct accounts *accounts = &recorder->session.accounts;
    if (accounts->chunk.size)
        spool_add_chunk(&recorder->spool, CHUNK_UNSAMPLED, &accounts->chunk,
                        accounts->written_until);
}

static void store_gauges(struct recorder *recorder)
{
    autobuffer struct buffer chunk = {0};
    gauge_watch_store(&recorder->gauges, &chunk, live_session_now(&recorder->session));
    writer_add_final_chunk(&recorder->spool.writer, CHUNK_GAUGES, &chunk);
}

static struct error *finish_file(struct sink *sink)
{
    struct recorder *recorder = recorder_of(sink);
    if (recorder->request->waiting.wall)
        store_gauges(recorder);
    store_unsampled(recorder);
    return spool_finish(&recorder->spool, &recorder->session.stream.quality.facts);
}

static struct error *switch_files(struct recorder *recorder)
{
    TRY(finish_file(&recorder->sink));
    accounts_turn_page(&recorder->session.accounts);
    if (recorder->on_switch)
        recorder->on_switch(recorder, recorder->context);
    recorder->switched_at = clock_now();
    recorder->wants_switch = false;
    return spool_carry_on(&recorder->spool);
}

static struct error *publish(struct recorder *recorder)
{
    recorder->flushed_at = recorder->switched_at = clock_now();
    TRY(recorder->on_start ? recorder->on_start(recorder, recorder->context) : NULL);
    return spool_publish(&recorder->spool);
}

static struct error *attend(struct sink *sink, const struct tick *tick)
{
    struct recorder *recorder = recorder_of(sink);
    const struct record_request *request = recorder->request;
    const struct switch_request *switching = &request->switching;
    if (!recorder->switched_at)
        return publish(recorder);
    if (request->waiting.wall)
        gauge_watch_attend(&recorder->gauges, live_session_now(&recorder->session));
    if (tick->is_cut && (recorder->wants_switch || (tick->is_snapshot && switching->on_signal)))
        return switch_files(recorder);
    store_unsampled(recorder);
    if (tick->is_snapshot)
        spool_release_recent(&recorder->spool);

    u64 now = clock_now(), size = recorder->spool.writer.size;
    if (tick->is_snapshot || now - recorder->flushed_at >= FLUSH_EVERY ||
        (request->no_buffering && spool_pending(&recorder->spool))) {
        TRY(flush(recorder));
        spool_forget_idle(&recorder->spool);
    }
    recorder->wants_switch =
        (switching->size && size >= switching->size) ||
        (switching->interval && now - recorder->switched_at >= switching->interval);
    if (request->size_max && size >= request->size_max) {
        note_warning(recorder->session.stream.notes,
                     "the recording has reached --max-size, so it ends here");
        sink->wish = SINK_STOPS;
    } else if (recorder->wants_switch) {
        sink->wish = SINK_WANTS_CUT;
    }
    return NULL;
}

struct error *recorder_run(struct recorder *recorder, struct record_request *request,
                           char *const *command, char *const *command_line, struct notes *notes)
{
    recorder->request = request;
    recorder->command_line = command_line;
    recorder->sink =
        (struct sink){open_output, write_records, attend, finish_file, TAKES_EVERY_RECORD};
    TRY(check_overwriting(request));
    TRY(live_session_open(
        &recorder->session, request, command,
        (struct live_options){.round = request->no_buffering ? UNBUFFERED_ROUND : 0,
                              .names_kernel = true},
        notes));
    if (request->dry_run)
        return NULL;
    struct error *error = stream_run(&recorder->session.stream, NULL, &recorder->sink);
    if (error && recorder->spool.writer.failure && !recorder->spool.writer.options.piped)
        error = error_remedy(error, "What was written until then can be read.");
    return error;
}

void recorder_deinit(struct recorder *recorder)
{
    if (!recorder->request)
        return;
    spool_deinit(&recorder->spool);
    live_session_deinit(&recorder->session);
    gauge_watch_deinit(&recorder->gauges);
    vec_free(&recorder->callchain.steps);
    recorder->request = NULL;
}
