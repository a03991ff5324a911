// Accounts for the time that threads do not run: --off-cpu and --wall.
//
// Records of context switches say when a thread leaves a CPU and comes back, a sample at each
// switch says where it stopped, and BPF says when it was woken and by whom. None of those is passed
// on. Each wait becomes one sample instead, at its end, whose period is its length. A sleep's
// sample also names its waker: see stream/wakers.h.
//
//            stop, switch out       wake-up           switch in
//     running ───────┤   sleeping   ───┤   runnable   ───┤ running
//
// For --wall, the time that a thread really ran is divided among its clock samples. So its periods
// add up to its lifetime, even if the timer missed some.
#pragma once

#include "capture/sampler/sampler.h"
#include "capture/sampling.h"
#include "perfdata/states.h"
#include "stream/wakeups.h"

struct wait_request {
    bool off_cpu, wall, no_wakers;
};

struct waiter {
    i32 pid, tid, cpu;
    enum thread_state state;
    u64 since;     // its time until then has been dealt with
    u64 uncharged; // running time that its next sample will stand for
    u64 unsampled; // running time that no sample can stand for
    u64 slept;     // of the sleep that goes on, what has been written
    u64 woken_at;  // while it still ran, which may have been on its way to sleep; or 0

    // Where it stopped, as its samples will say; `chain` is empty if that is unknown.
    struct buffer chain;
    struct step place;
};

// Zero-initialise it. All but waits_choose_events() and waits_deinit() need it to be `on`.
struct waits {
    bool on;

    // The rest is private.
    struct wait_request request;
    struct stream *stream;
    struct bpf sleepers;
    struct wakeups wakeups;
    u32 events[STATE_COUNT]; // as seen; as opened, the last two give the stops and the wake-ups
    bool keeps_switches, follows_forks;

    VEC(struct waiter) waiters;
    struct map by_tid;
    struct callchain callchain;
    u64 now, settled;
    bool counting;
    u64_vec toggles; // when `counting` is to change, oldest first
};

// Adds the events that the request needs, if any, to those that the user named.
MUST_CHECK struct error *waits_choose_events(struct waits *waits, struct wait_request request,
                                             struct event_list *events,
                                             struct sampling_request *sampling,
                                             struct notes *notes);
// Joins the stream. Its header and `opened` both describe the events as they were opened; the
// stream's is changed to those that sinks will see.
void waits_connect(struct waits *waits, struct stream *stream, const struct header *opened,
                   const struct counters *counters, const struct sampler *sampler);
// Takes in the threads that were there when the counters started, at `time`. The stream must know
// their mappings, and have given nothing later.
void waits_start(struct waits *waits, const struct counters *counters, u64 time);
// Call it when the events are switched on or off. Time is counted only while they are on.
void waits_toggle(struct waits *waits, bool counting, u64 time);
void waits_deinit(struct waits *waits);

// Sees each of the source's records. True if it has served its purpose and must not be passed on. A
// sample's period may be corrected. Waits that have ended go to the stream's own records.
bool waits_absorb(struct waits *waits, struct moment *moment);
// Says that no record older than `time` is to come. Waits that go on are written up to then, once a
// second or if this `ends` a file.
void waits_settle(struct waits *waits, u64 time, bool ends);

// For waits_start.c alone, from waits.c.
struct waiter *waits_begin(struct waits *waits, i32 pid, i32 tid, enum thread_state state);
void waits_note_stop(struct waits *waits, struct waiter *waiter, const struct moment *moment);
