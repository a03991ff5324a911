#include "commands/agent/session.h"

#include "base/file.h"
#include "perfdata/features.h"
#include "store/store.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <sys/utsname.h>
#include <unistd.h>

// Forgetting costs the names and unwind rules of the frames that are in use, so it is done seldom.
#define FORGET_EVERY (60 * SECOND)

static struct agent_session *session_of(struct sink *sink)
{
    return container_of(sink, struct agent_session, sink);
}

// ---- Intervals

// The timer also fires when the clock is set.
static void begin_interval(struct agent_session *session, u64 start)
{
    session->start = start;
    session->end = (start / session->interval + 1) * session->interval;
    session->ended_at = 0;
    struct itimerspec when = {
        .it_value = {(time_t)(session->end / SECOND), (long)(session->end % SECOND)}};
    timerfd_settime(session->timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, NULL);
}

// The agent may have been stopped or the clock set forward, and then the interval is a long one. If
// the clock was set back, the interval is moved with it.
static void end_interval(struct agent_session *session, u64 now, u64 end)
{
    if (now < session->start)
        session->start = end - MIN(session->interval, end);
    session->end = MAX(end, session->start + 1);
    session->start = MAX(session->start, session->end - MIN(STORE_INTERVAL_MAX, session->end));
}

static void hand_over(struct agent_session *session, const struct profile *profile)
{
    u64 lost = MAX(quality_lost(&session->live->stream.quality), session->lost);
    scoped(labelled_deinit) struct labelled_profile labelled = {0};
    vec_push(&labelled.intervals, (struct labelled_interval){
                                      session->start, session->end, session->sender,
                                      ++session->profiles, .losses.samples = lost - session->lost});
    session->lost = lost;
    labelled_collect(&labelled, profile, session->labelling);
    vec_each (destination, session->destinations)
        (*destination)->send(*destination, &labelled);
    struct weight weight = labelled_total(&labelled);
    weight_add(&session->total, weight);
    note_detail(session->notes, "profile %" PRIu64 ": %" PRIu64 " samples, %" PRIu64 " ns",
                session->profiles, weight.samples, weight.period);
}

static void rotate(struct agent_session *session)
{
    struct stream *stream = &session->live->stream;
    jits_catch_up(&stream->tasks.jits, false);
    frames_rename_jit(&stream->frames);
    struct profile *finished = session->growing;
    struct profile *spare = &session->profiles_in_turn[finished == session->profiles_in_turn];
    if (stream_has_grown(stream, 1) || clock_now() - session->forgot_at >= FORGET_EVERY) {
        profile_builder_hand_over(&session->builder, finished = spare);
        session->forgot_at = clock_now();
    } else {
        profile_builder_rotate(&session->builder, session->growing = spare);
    }
    hand_over(session, finished);
    profile_deinit(finished);
    *finished = (struct profile){0};
}

// ---- The sink

static struct error *begin(struct sink *sink, struct stream *stream)
{
    struct agent_session *session = session_of(sink);
    struct utsname host;
    uname(&host);
    put_feature_string(header_set_feature(stream->header, FEATURE_HOSTNAME), host.nodename);
    session->forgot_at = clock_now();
    begin_interval(session, clock_read(CLOCK_REALTIME));
    return NULL;
}

// An idle CPU is sampled too, as process 0.
static struct error *add_samples(struct sink *sink, const struct moment *moments, size_t count)
{
    struct sink *builder = &session_of(sink)->builder.sink;
    for (const struct moment *moment = moments; moment < moments + count; moment++)
        TRY(moment->sample.pid ? builder->records(builder, moment, 1) : NULL);
    return NULL;
}

// Once an interval is over, the rings are emptied until all its samples have come.
static struct error *attend(struct sink *sink, const struct tick *tick)
{
    struct agent_session *session = session_of(sink);
    u64 now = clock_read(CLOCK_REALTIME), expirations;
    bool has_fired = read(session->timer, &expirations, sizeof expirations) > 0;
    if (!session->ended_at && (has_fired || now >= session->end || now < session->start))
        session->ended_at = clock_now();
    if (!session->ended_at)
        return NULL;
    if (tick->settled < session->ended_at) {
        live_session_hurry(session->live);
    } else if (!tick->is_cut) {
        sink->wish = SINK_WANTS_CUT;
    } else {
        end_interval(session, now, now / session->interval * session->interval);
        rotate(session);
        begin_interval(session, session->end);
    }
    return NULL;
}

static struct error *end(struct sink *sink)
{
    struct agent_session *session = session_of(sink);
    u64 now = clock_read(CLOCK_REALTIME);
    end_interval(session, now, now);
    rotate(session);
    return NULL;
}

struct error *agent_session_run(struct agent_session *session)
{
    autoclose int timer = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer < 0 || getentropy(&session->sender, sizeof session->sender) != 0)
        return error_errno(errno, "cannot start the agent");
    session->live->wake_fd = session->timer = timer;
    session->request = labelling_request(session->labelling);
    session->growing = session->profiles_in_turn;
    struct stream *stream = &session->live->stream;
    profile_builder_init(&session->builder, session->growing, stream, &session->request);
    session->sink =
        (struct sink){begin, add_samples, attend, end, .takes = session->builder.sink.takes};
    struct error *error = stream_run(stream, NULL, &session->sink);
    profile_builder_deinit(&session->builder);
    profile_deinit(session->growing);
    return error;
}
