// The threads and address spaces of a recording, as they are at the current record.
#pragma once

#include "perfdata/record.h"
#include "symbols/jit/jit.h"
#include "symbols/space.h"

struct runtime_process;
struct runtimes;

struct process {
    struct space space;
    size_t threads;
    struct image *program;        // the first file that it mapped code from since its exec, or NULL
    u64 program_bias;             // of that mapping
    u64 started;                  // the time of its fork or exec, or 0
    struct jit *jit;              // NULL unless it has a runtime or compiled code
    const char *cmdline, *cgroup; // interned as comms are; NULL if unknown. See identities.h
    u64 identified, identity_due; // live: when those last changed, and when they are next read
    struct runtime_process *runtime; // NULL unless it is live and has one that we read
    bool sought_runtime;             // in its program
    bool may_run;                    // for tasks_forget()
};

struct thread {
    i32 pid, tid;
    const char *comm; // interned: equal names are equal pointers, until tasks_forget()
    struct process *process;
    bool named, exited;
    u64 ended; // the time of its exit, or at which it was found to be gone without one; or 0
};

enum {
    EXITED_KEPT = 1024, // since a thread is sampled for a moment after its exit is recorded
    RECENT_THREADS = 64,
};

struct tasks {
    struct images *images;
    const struct header *header;
    struct space kernel;
    struct jits jits;
    struct runtimes *runtimes; // NULL unless stacks are walked live
    VEC(struct thread *) threads;
    struct map by_tid;
    struct thread *recent[RECENT_THREADS]; // by the low bits of their ids
    i32 exited[EXITED_KEPT];
    size_t exit_count;
    size_t mapping_count; // in all spaces
    struct interner comms;

    // FEATURE_BUILD_ID, by path.
    struct interner id_paths;
    VEC(struct build_id) ids;
};

void tasks_init(struct tasks *tasks, const struct header *header, struct images *images);
void tasks_deinit(struct tasks *tasks);
// Drops the threads and mappings that no record to come can be about, and calls image_use() for
// the images that are still mapped. The names of threads are interned anew: all that were handed
// out until now move to `comms`, which the caller deinitialises.
void tasks_forget(struct tasks *tasks, struct interner *comms);
// Frees the threads and their mappings, once no more records are to come. Names stay.
void tasks_drop_threads(struct tasks *tasks);
// Roughly how many bytes the threads and their images take, mappings aside.
u64 tasks_footprint(const struct tasks *tasks);

// Takes in a record of a mapping, a name, a fork, an exit, a build id or new kernel code, and
// ignores others. False if it is damaged.
MUST_CHECK bool tasks_apply(struct tasks *tasks, const struct record *record);

// A thread that is known already, or NULL. Valid until the next record is applied.
struct thread *tasks_find(const struct tasks *tasks, i32 tid);
// Finds or makes a thread. Valid until the next record is applied.
struct thread *tasks_find_or_add(struct tasks *tasks, i32 pid, i32 tid);

// The same, quicker for a thread that was asked for lately.
static inline struct thread *tasks_thread(struct tasks *tasks, i32 pid, i32 tid)
{
    struct thread *recent = tasks->recent[(u32)tid % RECENT_THREADS];
    return likely(recent && recent->tid == tid) ? recent : tasks_find_or_add(tasks, pid, tid);
}
