#include "record/session.h"

#include "base/clock.h"
#include "capture/formats.h"
#include "host/interrupt.h"
#include "host/permissions.h"
#include "record/description.h"
#include "record/facts.h"
#include "record/opening.h"
#include "record/prologue.h"
#include "runtimes/readers.h"
#include "stream/early_walks.h"
#include "symbols/kernel/kernel.h"

#include <poll.h>
#include <signal.h>

// Reading a counter interrupts its CPU, so while sampling that is done seldom, and only for a few.
#define MEASURE_EVERY SECOND
// The sieve holds a mapped file two rounds late, when a short process may be gone.
#define SIEVED_ROUND (20 * MILLISECOND)
enum {
    FEW_COUNTERS = 256
};

// ---- Delivering

static struct error *keep_books(struct sink *sink, const struct moment *moments, size_t count)
{
    struct live_session *session = container_of(sink, struct live_session, bookkeeper);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        if (moment->kind != MOMENT_OTHER)
            session->samples.items[moment->sample.event->index]++;
        accounts_see(&session->accounts, moment);
    }
    return NULL;
}

// Delivers so many rounds, or with SIZE_MAX all that is left; and what the stream has made itself.
static struct error *deliver(struct live_session *session, size_t rounds)
{
    session->runtimes.round++;
    for (struct delivery delivery; rounds || stream_has_own_records(&session->stream);) {
        TRY(sinks_deliver(&session->stream, &delivery));
        if (delivery.ended_stream)
            break;
        rounds -= delivery.ended_round;
        if (delivery.ended_round && session->stream.early_walks)
            early_walks_teach(session->stream.early_walks, session->drain.shard_count);
    }
    // A record waits for the end of its round and of the next.
    session->drain.round_max = runtimes_lag_max(&session->runtimes) / 2;
    return NULL;
}

static struct error *tick(struct live_session *session, bool is_cut, bool is_snapshot)
{
    const struct switch_request *switching = &session->request->switching;
    bool ends_file = is_cut && (switching->on_signal || switching->size || switching->interval);
    if (session->waits.on)
        waits_settle(&session->waits, session->drain.settled, is_cut);
    accounts_attend(&session->accounts, live_session_now(session), session->drain.settled);
    TRY(deliver(session, 0));
    if (ends_file || (session->counters.count <= FEW_COUNTERS &&
                      (is_cut || clock_now() - session->measured_at >= MEASURE_EVERY)))
        live_session_measure(session, false);
    TRY(sinks_tick(&session->stream, (struct tick){session->drain.settled, is_cut, is_snapshot}));
    session->accounts.chunk.size = 0;
    return NULL;
}

// A snapshot must hold what was sampled just before it, which may still be in the rings.
static struct error *take_snapshot(struct live_session *session)
{
    enum {
        ROUNDS_TO_SETTLE = 3 // the one under way, one that starts now, and one to order it
    };
    TRY(deliver(session, drain_rounds(&session->drain)));
    for (size_t passed = 0, rounds; passed < ROUNDS_TO_SETTLE; passed += rounds) {
        drain_hurry(&session->drain);
        poll(&(struct pollfd){session->drain.fd, POLLIN}, 1, -1);
        TRY(deliver(session, rounds = drain_rounds(&session->drain)));
    }
    return tick(session, true, true);
}

// ---- Running

// The stacks of threads that already wait are walked once the prologue has passed, as a round.
static struct error *start_waits(struct live_session *session, u64 began)
{
    drain_prepend(&session->drain, &end_of_round, sizeof end_of_round);
    TRY(deliver(session, 1));
    waits_start(&session->waits, &session->counters, began);
    return NULL;
}

// Call it once the events are on, so that no fork falls in between.
static void start_sieve(struct live_session *session)
{
    autovec int_vec pids = {0};
    target_list_processes(&session->target, &pids);
    vec_each (pid, &pids)
        sieve_add_process(&session->sieve, *pid);
    session->sieve.pinning = session->drain.options.pinning;
    session->stream.sieve = &session->sieve;
}

// Running tasks are described after their events are on, so that no change falls in between.
static struct error *start(struct live_session *session)
{
    const struct record_request *request = session->request;
    struct stream *stream = &session->stream;
    bool has_strangers = session->counters.options.whole_cpus;
    TRY(drain_start(
        &session->drain, &session->rings, stream->raw_header,
        (struct drain_options){
            .pinning = session->options.names_nothing ? NULL : &stream->images,
            .sampler = &session->sampler,
            .walker = stream->early_walks ? &stream->early_walks->walker : NULL,
            .round_longest = session->options.round
                                 ?: has_strangers ? SIEVED_ROUND
                                                  : 0,
            .look_every = session->options.look_every,
            .backlog = session->options.backlog,
            .realtime = request->realtime,
            .has_strangers = has_strangers,
            .follows_tasks = request->sampling.has_tickers && session->target.kind != TARGET_CPUS,
            .keeps_copy_time = request->waiting.wall,
        }));
    counters_start(&session->counters);
    u64 began = live_session_now(session);
    if (has_strangers)
        start_sieve(session);
    session->measured_at = clock_now();
    if (!request->waiting.wall) // whose samples add up to the threads' time as it is
        accounts_start(&session->accounts, stream, &session->counters, &session->drain, began);
    autobuffer struct buffer records = {0};
    prologue_from_host(&(struct prologue){&records, header_tracking_event(stream->raw_header),
                                          request->maps_timeout, session->notes},
                       &session->target, *session->command);
    drain_prepend(&session->drain, records.data, records.size);
    counters_confirm_start(&session->counters);
    TRY(session->waits.on ? start_waits(session, began) : NULL);
    TRY(*session->command ? workload_release(&session->workload) : NULL);
    control_start(&session->control);
    return sinks_tick(stream, (struct tick){0});
}

static struct error *obey_orders(struct live_session *session)
{
    for (enum control_command order;
         (order = control_next(&session->control, &session->counters));) {
        if (session->waits.on && (order == CONTROL_ENABLE || order == CONTROL_DISABLE))
            waits_toggle(&session->waits, order == CONTROL_ENABLE, live_session_now(session));
        session->stopping |= order == CONTROL_STOP;
        TRY(order == CONTROL_SNAPSHOT ? take_snapshot(session) : NULL);
    }
    return interrupt_take(SIGUSR2) ? take_snapshot(session) : NULL;
}

static struct error *heed_sinks(struct live_session *session)
{
    TRY(sinks_wish(&session->stream) == SINK_WANTS_CUT ? tick(session, true, false) : NULL);
    enum sink_wish wish = sinks_wish(&session->stream);
    bool measures_command = session->target.kind == TARGET_COMMAND;
    if (wish >= SINK_SITS_OUT)
        counters_stop(&session->counters);
    session->stopping |=
        wish == SINK_STOPS || wish == SINK_LEAVES || (wish == SINK_SITS_OUT && !measures_command);
    if (wish == SINK_LEAVES && measures_command)
        workload_let_go(&session->workload);
    return NULL;
}

static struct error *follow(struct live_session *session)
{
    struct pollfd waits[] = {
        {session->workload.pid ? session->workload.fd : -1, POLLIN},
        {session->target.fd, POLLIN},
        {session->control.fd, POLLIN},
        {session->drain.fd, POLLIN},
        {interrupt_fd(), POLLIN},
        {session->wake_fd, POLLIN},
    };
    while (!session->stopping && !interrupted()) {
        if (poll(waits, ARRAY_SIZE(waits), -1) < 0)
            continue;
        if (waits[0].revents && workload_has_ended(&session->workload))
            break;
        if (waits[1].revents && target_has_ended(&session->target)) {
            if (!session->options.shows_the_end)
                target_note_end(&session->target, session->notes);
            break;
        }
        TRY(deliver(session, drain_rounds(&session->drain)));
        TRY(obey_orders(session));
        TRY(tick(session, false, false));
        TRY(heed_sinks(session));
    }
    return NULL;
}

static struct error *finish(struct live_session *session)
{
    u64 end = live_session_now(session);
    counters_stop(&session->counters);
    accounts_close(&session->accounts, &session->workload);
    drain_stop(&session->drain);
    target_check_bystanders(&session->target, session->notes);
    // The files of a task that is still there are easier to find, so it is stopped last.
    TRY(deliver(session, SIZE_MAX));
    const struct early_walks *early_walks = session->stream.early_walks;
    note_detail(session->notes,
                "%" PRIu64
                " stacks were walked by %zu draining threads, and copies followed %u plans",
                early_walks ? early_walks->taken : 0, session->drain.shard_count,
                session->copier.plans_given);
    if (session->waits.on)
        waits_settle(&session->waits, end, true);
    live_session_measure(session, true);
    TRY(deliver(session, 0));
    accounts_settle(&session->accounts);
    TRY(deliver(session, 0));
    TRY(sinks_end(&session->stream));
    if (session->workload.pid) {
        workload_stop(&session->workload);
        session->status = session->workload.stopped ? 0 : session->workload.status;
    }
    return NULL;
}

static void renew_books(struct sink *sink)
{
    accounts_renew_names(&container_of(sink, struct live_session, bookkeeper)->accounts);
}

static struct error *run(struct stream *stream)
{
    struct live_session *session = container_of(stream, struct live_session, stream);
    session->bookkeeper = (struct sink){.records = keep_books,
                                        .takes = TAKES_EVERY_RECORD,
                                        .needs_no_frame = true,
                                        .next = stream->sinks,
                                        .renew = renew_books};
    stream->sinks = &session->bookkeeper;
    TRY(sinks_begin(stream));
    TRY(start(session));
    TRY(follow(session));
    return finish(session);
}

// ---- Opening

static bool may_sample_kernel(const struct record_request *request)
{
    struct permissions permissions = permissions_read();
    bool wanted = false;
    vec_each (event, &request->events)
        wanted |= !event->attr.exclude_kernel && !request->sampling.all_user;
    return wanted && succeeded(permissions_check(&permissions, ACCESS_KERNEL));
}

static void open_stream(struct live_session *session)
{
    struct stream *stream = &session->stream;
    stream_init(stream, &session->header, &session->drain.source, &(struct stream_options){0},
                session->notes);
    stream->name = "what was measured";
    stream->run = run;
    stream->copier = &session->copier;
    stream->options.shown_frames = session->options.shown_frames;
    stream->images.live = true;
    stream->walker.vector_granule = arch_native_vector_granule();
    if (session->options.names_kernel && may_sample_kernel(session->request))
        kernel_prefetch_symbols(&stream->images);
}

static void follow_runtimes(struct live_session *session)
{
    struct stream *stream = &session->stream;
    if (!(header_sample_types(stream->raw_header) & PERF_SAMPLE_STACK_USER))
        return;
    session->runtimes = (struct runtimes){runtime_readers,
                                          &stream->languages,
                                          &stream->frames,
                                          &stream->images,
                                          session->sampler.state ? &session->sampler : NULL,
                                          &session->rings,
                                          &session->counters};
    stream->tasks.runtimes = &session->runtimes;
    runtimes_expect(&session->runtimes, &session->target, session->command);
}

// At a low rate, they would cost more memory than they save time.
static bool gains_by_early_walks(const struct live_session *session)
{
    enum {
        RATE_MIN = 2000 // on all CPUs together
    };
    vec_each (event, &session->request->events)
        if (event->attr.sample_type & PERF_SAMPLE_STACK_USER &&
            (!event->attr.freq || event->attr.sample_freq * session->rings.list.count >= RATE_MIN))
            return !session->stream.walker.thorough;
    return false;
}

struct error *live_session_open(struct live_session *session, struct record_request *request,
                                char *const *command, struct live_options options,
                                struct notes *notes)
{
    session->request = request;
    session->command = command;
    session->options = options;
    session->notes = notes;
    session->wake_fd = -1;
    TRY(waits_choose_events(&session->waits, request->waiting, &request->events, &request->sampling,
                            notes));
    TRY(request->events.count ? NULL : event_list_add_default(&request->events));
    TRY(target_resolve(&session->target, &request->target, *command, notes));
    TRY(control_open(&session->control, &request->control, notes));
    if (*command) {
        TRY(workload_prepare(&session->workload, command, request->owns_stdout));
        target_set_command(&session->target, session->workload.pid);
    }
    TRY(interrupt_catch());
    open_stream(session);
    TRY(live_session_open_events(session));
    describe_events(&session->header, &session->counters);
    vec_extend(&session->samples, session->header.events.count, 0);
    if (session->waits.on) {
        describe_events(&session->opened, &session->counters);
        waits_connect(&session->waits, &session->stream, &session->opened, &session->counters,
                      &session->sampler);
    }
    follow_runtimes(session);
    if (gains_by_early_walks(session))
        session->stream.early_walks = early_walks_create(&session->stream);
    return load_formats(&session->stream.tracepoints, &request->events);
}

void live_session_deinit(struct live_session *session)
{
    if (!session->request)
        return;
    drain_deinit(&session->drain);
    early_walks_destroy(take(session->stream.early_walks));
    if (session->stream.tasks.runtimes) // whose readers may use the sampler to the last
        tasks_drop_threads(&session->stream.tasks);
    runtimes_deinit(&session->runtimes);
    counters_close(&session->counters);
    sampler_close(&session->sampler);
    sieve_deinit(&session->sieve);
    copier_deinit(&session->copier);
    accounts_deinit(&session->accounts);
    vec_free(&session->samples);
    rings_close(&session->rings);
    workload_deinit(&session->workload);
    control_close(&session->control);
    waits_deinit(&session->waits);
    target_deinit(&session->target);
    stream_deinit(&session->stream);
    header_deinit(&session->header);
    header_deinit(&session->opened);
    session->request = NULL;
}
