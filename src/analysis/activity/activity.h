// What each thread has done lately: its waits, with their wakers, and the samples of its running.
// Whether a stretch of time matters is often known only at its end, when a call turns out to be
// slow or a thread turns out to have held a lock. analysis/activity/split.h then sums it up.
//
// It needs the events of --off-cpu or --wall, and a clock with stacks to say where a thread ran.
#pragma once

#include "profile/stacks.h"
#include "stream/wakers.h"

enum {
    ACTIVITY_ENTRIES_MAX = 1 << 21 // of all threads; then the busiest forget their older half
};

// What a thread does, apart from when. These are compared as bytes, so there is no padding.
struct doing {
    const char *waker_comm;      // interned; NULL unless a task ended the sleep
    stack_id stack, waker_stack; // either may be EMPTY_STACK
    u32 state;                   // enum thread_state
    u16 waker_kind;
    u16 is_truncated; // `stack` is
};

struct activity_entry {
    u64 end;
    u64 length; // of a wait; for a sample of running, its period
    u32 doing;
    i32 waker_tid;
    u8 tags; // of the splits that have counted it
};

struct thread_log {
    VEC(struct activity_entry) entries; // by their ends
    u64 known_from;
};

// Set it up with activity_init(). A zeroed one may be deinitialised.
struct activity {
    struct stream *stream;
    struct stacks stacks; // of frames
    frame_id truncated;   // the frame at the root of those that were cut short

    // The rest is private to this folder.
    VEC(struct thread_log) logs;
    struct map log_by_tid, outline_by_stack;
    size_t entry_count;
    u64 lost_at;
    struct interner doings, outlines, names;
    struct callchain callchain;
};

void activity_init(struct activity *activity, struct stream *stream);
void activity_deinit(struct activity *activity);

// Takes in any moment. It must see all that are no samples, and all samples of a thread during the
// times that will be asked about. Returns what it logged, which is valid until the next, or NULL.
const struct activity_entry *activity_see(struct activity *activity, const struct moment *moment);
// Drops what a thread did until `time`, which is the present.
void activity_forget(struct activity *activity, i32 tid, u64 time);
// Interns a sample's stack in `stacks`.
stack_id activity_stack_of(struct activity *activity, const struct moment *moment);

static inline const struct doing *activity_doing(const struct activity *activity, u32 id)
{
    return (const struct doing *)interned(&activity->doings, id);
}

// A stack in short, innermost first: the library function that was called, if any, and then the
// program's own frames. Equal outlines have equal `names`, which last as long as the activity.
struct stack_outline {
    const char *const *names;
    size_t count;
    bool is_cut; // so it has further callers
};

struct stack_outline activity_outline(struct activity *activity, stack_id stack);
// Its innermost frames, at most `depth` of them.
struct stack_outline activity_cut_outline(struct activity *activity, struct stack_outline outline,
                                          size_t depth);

// put_waker(), for one of which only this much was kept. `comm` may be NULL.
void put_waker_called(struct buffer *out, enum waker_kind kind, const char *comm);
