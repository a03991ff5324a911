#include "record/recorder.h"

#include "base/clock.h"
#include "host/interrupt.h"
#include "host/permissions.h"
#include "record/description.h"
#include "record/facts.h"
#include "record/opening.h"
#include "record/prologue.h"
#include "record/rewrite.h"
#include "symbols/kernel.h"

#include <poll.h>
#include <signal.h>

// A killed recorder loses this much, and the two rounds that are still being put in order.
#define FLUSH_EVERY (250 * MILLISECOND)
#define FLUSH_AT_SIZE MIB
// Reading a counter interrupts its CPU, so while recording that is done seldom, and only for a few.
#define MEASURE_EVERY SECOND
enum {
    FEW_COUNTERS = 256
};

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

static bool may_sample_kernel(const struct record_request *request)
{
    struct permissions permissions = permissions_read();
    bool wanted = false;
    vec_each (event, &request->events)
        wanted |= !event->attr.exclude_kernel && !request->sampling.all_user;
    return wanted && succeeded(permissions_check(&permissions, ACCESS_KERNEL));
}

static struct error *open_output(struct recorder *recorder, char *const *command_line)
{
    const struct record_request *request = recorder->request;
    struct spool *spool = &recorder->spool;
    spool->options = request->output;
    spool->stream = &recorder->stream;
    if (keeps_only_recent(request))
        spool->options.recent_bytes = recorder->rings.size * recorder->rings.list.count;
    describe_events(&spool->header, &recorder->counters);
    describe_host(&spool->header, command_line);
    TRY(describe_sampling(&spool->header, &request->events));
    if (recorder->waits.on)
        waits_connect(&recorder->waits, spool, &recorder->copier, &recorder->counters);
    return spool_open(spool, request->sampling.user_registers);
}

static struct error *prepare(struct recorder *recorder, char *const *command)
{
    struct record_request *request = recorder->request;
    TRY(waits_choose_events(&recorder->waits, request->waiting, &request->events,
                            &request->sampling, recorder->notes));
    TRY(request->events.count ? NULL : event_list_add_default(&request->events));
    TRY(check_overwriting(request));
    TRY(target_resolve(&recorder->target, &request->target, *command, recorder->notes));
    TRY(control_open(&recorder->control, &request->control, recorder->notes));
    if (*command) {
        TRY(workload_prepare(&recorder->workload, command, request->owns_stdout));
        target_set_command(&recorder->target, recorder->workload.pid);
    }
    TRY(interrupt_catch());
    if (request->switching.on_signal || keeps_only_recent(request))
        interrupt_catch_also(SIGUSR2);
    stream_init(&recorder->stream, &recorder->header, &recorder->drain.source,
                &(struct stream_options){0}, recorder->notes);
    recorder->stream.images.live = true;
    recorder->stream.walker.vector_granule = arch_native_vector_granule();
    if (may_sample_kernel(request) && (!recorder->watcher || recorder->watcher->names_kernel))
        kernel_prefetch_symbols(&recorder->stream.images);
    return recorder_open_events(recorder);
}

// ---- Recording

static void keep(struct recorder *recorder, struct moment *moment)
{
    const struct record *record = &moment->record;
    if (recorder->waits.on && waits_absorb(&recorder->waits, moment))
        return;
    if (record->type != PERF_RECORD_SAMPLE) {
        put_bytes(spool_place(&recorder->spool, 0), record->data, record->size);
        return;
    }
    const struct recorded_event *event = moment->sample.event;
    struct buffer *out = spool_place(&recorder->spool, moment->sample.time);
    if (event_has_stacks(event)) // which also notes the frames to be named
        stream_trace_live(&recorder->stream, moment, &recorder->copier, &recorder->trace);
    struct bytes branches = moment->sample.branches;
    for (struct branch branch; get_branch(&branches, &branch);) {
        stream_locate_any(&recorder->stream, moment->thread, branch.from);
        stream_locate_any(&recorder->stream, moment->thread, branch.to);
    }
    size_t start = out->size;
    if (is_unwound(&event->attr))
        rewrite_sample(out, moment, &recorder->trace, recorder->request->sampling.user_registers);
    else
        put_bytes(out, record->data, record->size);
    if (recorder->waits.on)
        sample_store_period(&moment->sample, out->data + start);
}

// With --overwrite, most of the samples that the runs go with are not kept.
static void store_unsampled(struct recorder *recorder)
{
    struct buffer *chunk = &recorder->accounts.chunk;
    if (chunk->size && !recorder->watcher && !keeps_only_recent(recorder->request))
        writer_add_chunk(&recorder->spool.writer, CHUNK_UNSAMPLED, chunk);
    chunk->size = 0;
}

static struct error *flush(struct recorder *recorder)
{
    recorder->flushed_at = clock_now();
    return spool_flush(&recorder->spool, &recorder->stream.quality.facts);
}

// Passes on so many rounds, or with SIZE_MAX all that is left.
static struct error *pump(struct recorder *recorder, size_t rounds)
{
    for (struct moment moment; rounds;) {
        TRY(stream_next(&recorder->stream, &moment));
        if (moment.record.type == 0)
            break;
        if (moment.record.type == PERF_RECORD_SAMPLE && !moment_is_stand_in(&moment))
            recorder->samples.items[moment.sample.event->index]++;
        accounts_see(&recorder->accounts, &moment);
        if (recorder->watcher) {
            recorder->watcher->see(recorder->watcher, &moment);
            rounds -= moment.record.type == RECORD_FINISHED_ROUND;
            continue;
        }
        if (moment.record.type != RECORD_FINISHED_ROUND) {
            keep(recorder, &moment);
            continue;
        }
        rounds--;
        if (spool_pending(&recorder->spool) >= FLUSH_AT_SIZE)
            TRY(flush(recorder));
    }
    return NULL;
}

static u64 sample_time_now(const struct recorder *recorder)
{
    return clock_read(sampling_clock(&recorder->request->sampling));
}

// The stacks of threads that already wait are walked once the prologue has passed, as a round.
static struct error *start_waits(struct recorder *recorder, u64 began)
{
    static const struct perf_event_header end = {RECORD_FINISHED_ROUND, 0, sizeof end};
    drain_prepend(&recorder->drain, &end, sizeof end);
    TRY(pump(recorder, 1));
    waits_start(&recorder->waits, &recorder->counters, began);
    return NULL;
}

// Running tasks are described after their events are on, so that no change falls in between.
static struct error *start(struct recorder *recorder, char *const *command)
{
    const struct watcher *watcher = recorder->watcher;
    vec_extend(&recorder->samples, recorder->header.events.count, 0);
    TRY(drain_start(
        &recorder->drain, &recorder->rings, &recorder->header,
        (struct drain_options){
            .pinning = watcher && watcher->names_nothing ? NULL : &recorder->stream.images,
            .sampler = &recorder->sampler,
            .round_longest = watcher ? watcher->round : 0,
            .backlog = watcher ? watcher->backlog : 0,
            .follows_tasks =
                recorder->request->sampling.has_tickers && recorder->target.kind != TARGET_CPUS,
            .keeps_copy_time = recorder->request->waiting.wall,
        }));
    counters_start(&recorder->counters);
    u64 began = sample_time_now(recorder);
    if (!recorder->request->waiting.wall) // whose samples add up to the threads' time as it is
        accounts_start(&recorder->accounts, &recorder->stream, &recorder->counters,
                       &recorder->drain, began);
    autobuffer struct buffer records = {0};
    prologue_from_host(&(struct prologue){&records, header_tracking_event(&recorder->header),
                                          recorder->request->maps_timeout, recorder->notes},
                       &recorder->target, *command);
    drain_prepend(&recorder->drain, records.data, records.size);
    counters_confirm_start(&recorder->counters);
    TRY(recorder->waits.on ? start_waits(recorder, began) : NULL);
    TRY(*command ? workload_release(&recorder->workload) : NULL);
    control_start(&recorder->control);
    recorder->flushed_at = recorder->switched_at = clock_now();
    TRY(recorder->on_start ? recorder->on_start(recorder, recorder->context) : NULL);
    return recorder->watcher ? NULL : spool_publish(&recorder->spool);
}

static void settle_waits(struct recorder *recorder, u64 time, bool ends_file)
{
    if (recorder->waits.on)
        waits_settle(&recorder->waits, time, ends_file);
}

static struct error *switch_files(struct recorder *recorder)
{
    settle_waits(recorder, recorder->drain.settled, true);
    recorder_measure(recorder, false);
    store_unsampled(recorder);
    TRY(spool_finish(&recorder->spool, &recorder->stream.quality.facts));
    accounts_turn_page(&recorder->accounts);
    if (recorder->on_switch)
        recorder->on_switch(recorder, recorder->context);
    recorder->switched_at = clock_now();
    return spool_carry_on(&recorder->spool);
}

// A snapshot must hold what was sampled just before it, which may still be in the rings.
static struct error *catch_up(struct recorder *recorder)
{
    enum {
        ROUNDS_TO_SETTLE = 3 // the one under way, one that starts now, and one to order it
    };
    TRY(pump(recorder, drain_rounds(&recorder->drain)));
    for (size_t passed = 0, rounds; passed < ROUNDS_TO_SETTLE; passed += rounds) {
        drain_hurry(&recorder->drain);
        poll(&(struct pollfd){recorder->drain.fd, POLLIN}, 1, -1);
        TRY(pump(recorder, rounds = drain_rounds(&recorder->drain)));
    }
    return NULL;
}

static struct error *take_snapshot(struct recorder *recorder)
{
    TRY(catch_up(recorder));
    if (recorder->watcher)
        return NULL;
    if (recorder->request->switching.on_signal)
        return switch_files(recorder);
    settle_waits(recorder, recorder->drain.settled, true);
    spool_release_recent(&recorder->spool);
    return flush(recorder);
}

static void heed_watcher(struct recorder *recorder)
{
    if (recorder->watcher->attend)
        recorder->watcher->attend(recorder->watcher);
    enum watcher_wish wish = recorder->watcher->wish;
    if (wish != WATCHER_GOES_ON) {
        counters_stop(&recorder->counters);
        recorder->stopping |= wish == WATCHER_LEAVES || recorder->target.kind != TARGET_COMMAND;
    }
    if (wish == WATCHER_LEAVES && recorder->target.kind == TARGET_COMMAND)
        workload_let_go(&recorder->workload);
}

static struct error *attend(struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    const struct switch_request *switching = &request->switching;
    TRY(pump(recorder, drain_rounds(&recorder->drain)));
    settle_waits(recorder, recorder->drain.settled, false);
    accounts_attend(&recorder->accounts, sample_time_now(recorder), recorder->drain.settled);
    store_unsampled(recorder);
    for (enum control_command order;
         (order = control_next(&recorder->control, &recorder->counters));) {
        if (recorder->waits.on && (order == CONTROL_ENABLE || order == CONTROL_DISABLE))
            waits_toggle(&recorder->waits, order == CONTROL_ENABLE, sample_time_now(recorder));
        recorder->stopping |= order == CONTROL_STOP;
        TRY(order == CONTROL_SNAPSHOT ? take_snapshot(recorder) : NULL);
    }
    TRY(interrupt_take(SIGUSR2) ? take_snapshot(recorder) : NULL);
    if (recorder->watcher) {
        heed_watcher(recorder);
        return NULL;
    }

    u64 now = clock_now(), size = recorder->spool.writer.size;
    if (now - recorder->flushed_at >= FLUSH_EVERY) {
        if (now - recorder->measured_at >= MEASURE_EVERY &&
            recorder->counters.count <= FEW_COUNTERS)
            recorder_measure(recorder, false);
        TRY(flush(recorder));
    }
    if (request->size_most && size >= request->size_most) {
        note_warning(recorder->notes, "the recording has reached --max-size, so it ends here");
        recorder->stopping = true;
    }
    bool due = (switching->size && size >= switching->size) ||
               (switching->interval && now - recorder->switched_at >= switching->interval);
    return due ? switch_files(recorder) : NULL;
}

static struct error *follow(struct recorder *recorder)
{
    struct pollfd waits[] = {
        {recorder->workload.pid ? recorder->workload.fd : -1, POLLIN},
        {recorder->target.fd, POLLIN},
        {recorder->control.fd, POLLIN},
        {recorder->drain.fd, POLLIN},
        {interrupt_fd(), POLLIN},
        {recorder->watcher && recorder->watcher->attend ? recorder->watcher->fd : -1, POLLIN},
    };
    while (!recorder->stopping && !interrupted()) {
        if (poll(waits, ARRAY_SIZE(waits), -1) < 0)
            continue;
        if (waits[0].revents && workload_has_ended(&recorder->workload))
            break;
        if (waits[1].revents && target_has_ended(&recorder->target)) {
            if (!recorder->watcher) // which shows the end as it happens
                target_note_end(&recorder->target, recorder->notes);
            break;
        }
        TRY(attend(recorder));
    }
    return NULL;
}

static struct error *finish(struct recorder *recorder)
{
    u64 end = sample_time_now(recorder);
    counters_stop(&recorder->counters);
    accounts_close(&recorder->accounts, sample_time_now(recorder), &recorder->workload);
    drain_stop(&recorder->drain);
    target_check_bystanders(&recorder->target, recorder->notes);
    // The files of a task that is still there are easier to find, so it is stopped last.
    TRY(pump(recorder, SIZE_MAX));
    settle_waits(recorder, end, true);
    recorder_measure(recorder, true);
    accounts_settle(&recorder->accounts);
    store_unsampled(recorder);
    TRY(recorder->watcher ? NULL : spool_finish(&recorder->spool, &recorder->stream.quality.facts));
    if (recorder->workload.pid) {
        workload_stop(&recorder->workload);
        recorder->status = recorder->workload.stopped ? 0 : recorder->workload.status;
    }
    return NULL;
}

struct error *recorder_run(struct recorder *recorder, struct record_request *request,
                           char *const *command, char *const *command_line, struct notes *notes)
{
    recorder->request = request;
    recorder->notes = notes;
    TRY(prepare(recorder, command));
    if (request->dry_run)
        return NULL;
    TRY(recorder->watcher ? recorder->watcher->begin(recorder->watcher, recorder)
                          : open_output(recorder, command_line));
    TRY(start(recorder, command));
    struct error *error = follow(recorder);
    error = error ?: finish(recorder);
    if (error && recorder->spool.writer.failure && !recorder->spool.writer.options.piped)
        error = error_remedy(error, "What was written until then can be read.");
    return error;
}

void recorder_deinit(struct recorder *recorder)
{
    if (!recorder->request)
        return;
    drain_deinit(&recorder->drain);
    counters_close(&recorder->counters);
    sampler_close(&recorder->sampler);
    copier_deinit(&recorder->copier);
    accounts_deinit(&recorder->accounts);
    vec_free(&recorder->samples);
    rings_close(&recorder->rings);
    workload_deinit(&recorder->workload);
    control_close(&recorder->control);
    waits_deinit(&recorder->waits);
    target_deinit(&recorder->target);
    spool_deinit(&recorder->spool);
    stream_deinit(&recorder->stream);
    header_deinit(&recorder->header);
    vec_free(&recorder->trace.steps);
    recorder->request = NULL;
}
