// Recordings in time, thread by thread: each sample, and the states that each thread went through.
// The page and the exports are drawn from it. Unlike a profile, it grows with the number of
// samples.
//
//     struct timeline timeline = {0};
//     struct profile_request request = timeline_request(&timeline);
//     TRY(profile_load(&timeline.profile, stream, &request)); // and any merges
//     timeline_finish(&timeline);
#pragma once

#include "profile/measures.h"
#include "profile/routines.h"

enum span_state {
    SPAN_RUNNING,
    SPAN_RUNNABLE, // waiting for a CPU
    SPAN_SLEEPING,
    SPAN_BLOCKED, // on I/O, or otherwise beyond the reach of signals
    SPAN_STATE_COUNT,
};

extern const char *const span_state_names[SPAN_STATE_COUNT];

struct state_span {
    u64 start, end;
    enum span_state state;
    i32 cpu; // -1 if unknown
};

struct track_wakeup {
    u64 time;
    u32 waker; // a track, or NO_ID
};

// Who ended a sleep: see stream/wakers.h.
struct timeline_waker {
    u32 origin;
    i32 pid, tid; // 0 unless it is a recorded thread
    char label[]; // "[woken by a timer]"
};

struct track_sleep {
    u64 end;
    u32 waker; // among the timeline's
};

struct timed_sample {
    u64 time, period;
    u32 tally;   // of the profile: it has the stack and the event
    u32 repeats; // see struct sample
};

// One thread of one recording. Its lists are in time order, and its spans do not overlap.
struct track {
    u32 origin;
    i32 pid, tid;
    const char *comm, *process_name; // their last; of sums, the thread's and the service's
    VEC(struct timed_sample) samples;
    bool is_unordered; // until the timeline is finished, since stand-ins come last
    VEC(struct state_span) spans;
    VEC(struct track_wakeup) wakeups; // from the scheduler's tracepoints
    VEC(struct track_sleep) sleeps;   // from a recording that has wakers
};

// One of the recordings. Each has a clock of its own, so views show times from its `start`.
struct origin {
    struct recording *recording;
    const char *host;
    u64 start, end;
    u64 step; // if its samples are sums, the time around each that it covers; or else 0
};

struct timeline {
    struct tally_sink then;
    struct profile profile;
    VEC(struct origin) origins;
    VEC(struct track) tracks;
    struct interner wakers; // of `struct timeline_waker`
    bool matches_builds;    // set it to match the first recording's functions with the others'

    // From timeline_finish() on.
    struct builds builds;
    struct routines routines;
    struct measures measures;

    // The rest is private.
    struct map track_by_thread;           // of the latest origin
    struct stream *stream;                // that is being loaded
    u32 first_tally;                      // likewise
    VEC(struct track_segment *) segments; // while parts are joined
};

// For timeline.c and timeline_parts.c. The second returns NO_ID unless a sleep's waker is known.
extern const struct splitting timeline_splitting;
u32 intern_waker(struct interner *wakers, u32 origin, const struct moment *moment);

// What `timeline->profile` must be loaded with. A filter may be added.
struct profile_request timeline_request(struct timeline *timeline);
// A thread that was given no spans gets them from its samples of waiting, if it has any.
void timeline_finish(struct timeline *timeline);
void timeline_deinit(struct timeline *timeline);

// Finds or makes the track of a thread of the recording that is being loaded, so that the caller
// can add its states. `comm` is copied, and may be NULL.
u32 timeline_track(struct timeline *timeline, struct stream *stream, i32 pid, i32 tid,
                   const char *comm);
// Appends a span, without any part that the one before covers.
void track_add_span(struct track *track, struct state_span span);

static inline const struct recorded_event *timeline_event(const struct timeline *timeline,
                                                          const struct tally *tally)
{
    const struct profile *profile = &timeline->profile;
    u32 event = profile_context(profile, tally->context)->event;
    return profile->recording->stream.header->events.items[event];
}

static inline const struct tally *timeline_tally(const struct timeline *timeline,
                                                 const struct timed_sample *sample)
{
    return &timeline->profile.tallies.items[sample->tally];
}

static inline u32 timeline_measure(const struct timeline *timeline, const struct tally *tally)
{
    return timeline->measures.by_event.items[timeline_event(timeline, tally)->index];
}

// Its stack of routines.
static inline u32 timeline_stack(const struct timeline *timeline, const struct tally *tally)
{
    return timeline->routines.by_stack.items[tally->stack];
}

// A wait is sampled at its end, and began a period earlier. Any other sample is of one moment,
// and so is a sum of waits.
static inline u64 timeline_sample_start(const struct timeline *timeline,
                                        const struct timed_sample *sample)
{
    const struct tally *tally = timeline_tally(timeline, sample);
    bool waits = profile_context(&timeline->profile, tally->context)->state > STATE_RUNNING &&
                 !timeline->profile.stream->summary;
    return sample->time - (waits ? MIN(sample->period, sample->time) : 0);
}

// Of the samples of a measure.
struct weight timeline_total(const struct timeline *timeline, u32 measure);
// Whether a track has samples of a measure.
bool track_has_measure(const struct timeline *timeline, const struct track *track, u32 measure);
// "nginx", or "nginx on web1 (a.data)" if there are several recordings.
void put_with_origin(struct buffer *out, const struct timeline *timeline, const struct track *track,
                     const char *name);
// The name of the busiest process.
const char *timeline_title(const struct timeline *timeline);
// When a recording whose samples are from `start` to `end` began, in nanoseconds since 1970; or 0.
u64 recording_date(const struct recording *recording, u64 start, u64 end);
// The same for the first of a timeline.
u64 timeline_date(const struct timeline *timeline);
