// Where the time of some stretches went: running, waiting for a CPU, or sleeping.
//
// Waits are exact, and running is the rest. Where the threads ran is estimated: the running time of
// the whole split is shared among the clock's samples in it, so many stretches that are each too
// short for a sample still add up to a true profile.
#pragma once

#include "analysis/activity/activity.h"
#include "profile/folded.h"

// A thread's time between two moments at which it was running.
struct thread_stretch {
    i32 tid;
    u64 from, to;
    u64 weight;     // how many times it counts
    stack_id entry; // if it is a call, the stack at its start; else EMPTY_STACK
    u64 counted;    // how much of it the split has already, from stretches inside it
};

struct time_part {
    u32 doing;
    stack_id entry;
    i32 waker_tid;     // -1 unless it was always the same thread
    u64 length, count; // of its entries, weighted
};

// Zero-initialise it.
struct time_split {
    u8 tag; // a bit of its own if its stretches may nest, so that no time counts twice; or 0
    u64 by_state[STATE_COUNT]; // STATE_NONE has the time whose events were lost or forgotten

    // The rest is private.
    VEC(struct time_part) parts;
    struct map part_by_key;
    u64 periods; // of the samples of running
};

// The activity must have seen everything until the stretch's end.
void time_split_add(struct time_split *split, struct activity *activity,
                    struct thread_stretch stretch);
u64 time_split_total(const struct time_split *split);
void time_split_deinit(struct time_split *split);

// What ended some sleeps.
struct waker_outline {
    enum waker_kind kind;
    const char *comm; // or NULL
    i32 tid;          // -1 unless it was always the same thread
    struct stack_outline stack;
};

struct waker_outline outline_waker(struct activity *activity, const struct doing *doing, i32 tid);

// Time that was spent running or sleeping in one place.
struct time_place {
    enum thread_state state;
    struct stack_outline stack;
    bool in_kernel;    // of running
    const char *wchan; // of sleeping: the kernel's function that slept, or NULL
    struct waker_outline waker;
    u64 time, count; // the count is of sleeps or samples
};

typedef VEC(struct time_place) time_place_vec;

// Fills an empty array with the places of a split, the longest first. Those whose stacks have the
// same innermost `depth` frames are one.
void time_split_places(const struct time_split *split, struct activity *activity, size_t depth,
                       time_place_vec *places);
// The longest chain of callers that over half of the running time is under. It may be empty.
struct stack_outline time_split_trunk(const struct time_split *split, struct activity *activity);
// Adds its whole stacks to a flame graph, in nanoseconds.
void time_split_fold(const struct time_split *split, struct activity *activity,
                     struct folded *folded);
// Adds them as the baseline instead, multiplied by `scale`.
void time_split_fold_base(const struct time_split *split, struct activity *activity, double scale,
                          struct folded *folded);

// ---- Between the files of this folder

u64 time_part_time(const struct time_split *split, const struct activity *activity,
                   const struct time_part *part);
stack_id time_part_stack(struct activity *activity, const struct time_part *part);
