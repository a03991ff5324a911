// Who held a program's locks while others waited for them.
//
// The waiters of a futex are woken when it is released. The time since the release before, for each
// thread that waited through it, goes to the releasing thread's stack. So a waiter that is third in
// a queue blames each of the holders before it for its part, and not just the one that woke it.
//
//     A ── holds ──┤                    A gets this part twice
//     B   ├ waits ─┼── holds ──┤        B gets this one
//     C   ├ waits ─┼───────────┼── holds
#pragma once

#include "analysis/activity/split.h"

// Those who ended waits for one lock from one place.
struct lock_holder {
    struct waker_outline waker;
    u64 wakes;
    u64 waited;                  // by others
    struct time_split meanwhile; // of `waited`, for a WAKER_THREAD; else empty
};

struct lock_waiter {
    i32 tid;
    u64 since; // its wait until then has been blamed
};

struct held_lock {
    i32 pid;
    u64 address;
    VEC(struct lock_holder) holders; // once finished, the most waited for first
    u64 awake; // of the waits, the time when no sleep was ended: mostly waiting for a CPU after one
    u64 total; // that, and what the holders have

    // The rest is private.
    VEC(struct lock_waiter) waiters;
    u64 released_at;
};

struct futex_call {
    u32 lock;     // NO_ID outside futex(2)
    bool counts;  // or else it only tells of releases, and is not among the lock's waiters
    u64 woken_at; // or 0 while it waits
};

// Initialise `activity`, and zero the rest.
struct holders {
    struct activity activity;
    VEC(struct held_lock) locks;

    // The rest is private.
    VEC(struct futex_call) calls;
    struct interner lock_keys, holder_keys;
    u32_vec holder_by_key; // an index among its lock's
    struct map call_by_tid;
};

// A thread has started to wait in futex(2), or has come back from any call of it. Nobody is blamed
// for a wait unless it `counts`.
void holders_begin_wait(struct holders *holders, const struct sample *sample, u64 address,
                        bool counts);
void holders_end_wait(struct holders *holders, const struct sample *sample);
// Takes in every other moment.
void holders_see(struct holders *holders, const struct moment *moment);
void holders_finish(struct holders *holders);
void holders_deinit(struct holders *holders);

// Or NULL.
const struct held_lock *holders_find(const struct holders *holders, i32 pid, u64 address);
