// The critical path of a --wall recording: what one thread's progress depended on at each moment.
//
// It is followed backwards from that thread's end. Running and waiting for a CPU are on it. At the
// end of a sleep it goes over to the thread that did the waking, and at a thread's start to its
// parent. A sleep that no recorded thread ended stays on it, so its length is the elapsed time.
//
//     main    ████░░░░░░░░░░░░░░░░░░░░░░░░░░░░████      █ on the path
//     short       ────────┤                             ─ running beside it
//     long        ████████████████████████████          ░ asleep
//
// What the holder of a lock did before the lock was wanted delays nobody. So from such a wait, the
// path comes back to the waiter at the time when it began to wait. It also comes back from a thread
// that ends hardly later than the one that joins it, since a flag may have told it to stop.
//
// That takes a reading of the whole recording. In a second one, the path is a filter.
#pragma once

#include "stream/sink.h"

// What one sample covers: a sleep with all its parts, a wait for a CPU, or a tick of the clock.
struct path_stretch {
    u64 end, length;
    u64 share; // of the path
    u32 waker; // a thread, or NO_ID
    u8 state;  // enum thread_state
    bool is_for_lock;
    bool is_open;     // a sleep that outlasted the recording
    bool loses_stack; // it stands for running time that no tick fell in
};

struct path_thread {
    i32 pid, tid;
    char *comm;           // its last; NULL until it has a sample
    u32 parent, namesake; // the thread that made it, and the one that had its id before; or NO_ID
    u64 forked, began;
    VEC(struct path_stretch) stretches; // by their ends
    struct path_stretch pending;        // the parts so far of a sleep that goes on
    u64 lived, ran;                     // the sums of all their lengths, and of the ticks'
    size_t unvisited;                   // how many of them the walk has yet to pass
    u64 ran_on_path;
};

// Zero-initialise it.
struct critical_path {
    i32 tid; // whose it is
    u64 start, end;
    bool mostly_sleeps_on; // that thread spent over half of it in a sleep that never ended
    char *description;     // "the critical path of make (12), 3.210 s through 57 threads"; or NULL

    // The rest is private.
    VEC(struct path_thread) threads;
    struct map latest_by_tid;
};

// Says why the stream cannot have the path that the filter asks for, without running it.
MUST_CHECK struct error *critical_path_check(const struct stream *stream,
                                             const struct filter *filter);
// Runs the stream. The filter's thread, or the main one of its process, is followed within its
// times; with neither, the main thread of the first process. Its other criteria do not apply.
MUST_CHECK struct error *critical_path_find(struct critical_path *path, struct stream *stream,
                                            const struct filter *filter);
void critical_path_destroy(struct critical_path *path);

// The stretch that a sample of the same recording ends, if any of it is on the path; or else NULL.
// A sleep's period must include its earlier parts.
const struct path_stretch *critical_path_lookup(const struct critical_path *path,
                                                const struct sample *sample);
