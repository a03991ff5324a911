// The sink that keeps what each thread did, in order. An *episode* is a wait, or the running time
// that one sample stands for. Episodes off the critical path are kept too, because they say what
// else was going on at the time.
#pragma once

#include "profile/stacks.h"
#include "stream/critical_path.h"
#include "stream/wakers.h"

struct episode {
    u64 end, length;
    u64 on_path;          // its share of the critical path
    stack_id stack;       // EMPTY_STACK if it is unknown
    stack_id waker_stack; // likewise
    u32 thread;
    u32 waker; // a thread for WAKER_THREAD, an id of `names` for WAKER_OUTSIDE, or NO_ID
    i32 cpu;
    u8 state;      // enum thread_state
    u8 waker_kind; // enum waker_kind
    bool in_iowait;
};

struct episode_thread {
    i32 pid, tid;
    const char *comm; // its last
    bool is_new;      // its process began, or became this program, during the recording
    bool has_exited;
    u32 last_sleep; // an episode, or NO_ID
};

struct episodes {
    struct sink sink;
    struct stream *stream;
    const struct recorded_event *clock; // whose samples stand for running time
    bool has_waits;                     // the recording is of --wall, and so no time is missing
    VEC(struct episode) list;           // those of one thread are in order of time
    VEC(struct episode_thread) threads; // a reused id is another thread
    struct stacks stacks;
    struct interner names;

    // The rest is private.
    struct map thread_by_tid;
    struct callchain callchain;
};

// Reads the stream, which must outlive the episodes. Its `path` may be NULL.
MUST_CHECK struct error *episodes_load(struct episodes *episodes, struct stream *stream);
void episodes_deinit(struct episodes *episodes);

static inline u64 episode_start(const struct episode *episode)
{
    return episode->end - MIN(episode->length, episode->end);
}
