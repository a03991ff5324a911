// Waits for the kernel's locks, or for a program's futexes, summed by lock, caller or thread.
// Memory use grows with the rows, and the waits that are under way.
#pragma once

#include "analysis/kernel/callers.h"
#include "analysis/kernel/holders.h"
#include "stream/handlers.h"

#define CONTENTION_EVENT "lock:contention_begin"
#define LOCKDEP_EVENT "lock:lock_acquire"
#define FUTEX_EVENT "syscalls:sys_enter_futex"

enum lock_source {
    LOCKS_CONTENDED, // every kernel since 5.19 reports each wait
    LOCKS_LOCKDEP,   // one built for debugging reports each acquisition
    LOCKS_FUTEX,
};

enum lock_grouping {
    BY_LOCK,
    BY_CLASS, // locks of one name; or if they have none, of one type and caller
    BY_THREAD,
    BY_CALLER,
    BY_STACK,
    BY_OWNER, // the row's `tid` and `comm` are then those of who had the lock
    BY_CGROUP,
};

struct lock_row {
    u64 acquired, contended;
    u64 total, least, average, most; // of the waits

    // Of its first event.
    u64 address;
    const char *name; // or NULL
    const char *type, *caller, *comm, *cgroup;
    i32 pid, tid;
    stack_id stack; // see locks_stack()

    u64 measured;
};

struct lock_request {
    enum lock_grouping grouping;
    bool futexes;
    bool acquisitions;                  // lockdep's events are the better ones, if there are both
    bool holders;                       // of futexes, if the stream has wakers
    u64 stack_skip;                     // frames that are never the caller
    string_vec types, locks, functions; // filters
    struct lock_owners *owners;         // for BY_OWNER
};

// A thread's attempt to take a lock, while it is under way.
struct attempt {
    u64 address;
    u64 since; // 0 unless it is waiting
    u32 row;   // or NO_ID, if the filters leave it out
    bool is_counted;
};

struct lock_thread {
    i32 tid;
    const char *comm;
    VEC(struct attempt) attempts;
};

struct lock_flaws {
    u64 unfinished, unstarted; // waits of which only one end was recorded
    u64 dropped;               // that reach across lost events
};

// Fill in `request` and zero the rest.
struct locks {
    const struct lock_request *request;
    enum lock_source source;
    VEC(struct lock_row) rows;
    VEC(struct lock_thread) threads;
    struct lock_flaws flaws;
    bool has_holders;
    struct holders holders;

    struct stream *stream;
    struct handlers handlers;
    struct callers callers;
    struct interner keys, groups, texts;
    struct stacks user_stacks; // of frames
    u32 truncated;             // the frame at the root of those that were cut short
    struct map thread_by_key, name_by_address;
    u32_vec row_by_key;
    struct kallsyms variables;
    struct callchain callchain;
    u64 lost_at;
    bool has_source;
};

MUST_CHECK struct error *locks_read(struct locks *locks, struct stream *stream);
// The same in two steps, for a caller that runs the stream into other sinks too.
struct sink *locks_sink(struct locks *locks, struct stream *stream);
void locks_finish(struct locks *locks);
void locks_deinit(struct locks *locks);

// Adds the frames of a row's stack, innermost first, as text.
void locks_stack(struct locks *locks, const struct lock_row *row, string_vec *frames);

// Whether the `op` of futex(2) is one that may block.
bool futex_operation_waits(u64 operation);
// Fails unless each is a type, such as "rwsem" or "rwsem:W".
MUST_CHECK struct error *check_lock_types(const string_vec *types);

// ---- Between the files of this analysis

const char *lock_type_name(u64 flags);
bool lock_type_is(const char *type, const char *wanted);
extern const char *const locking_functions[];
// The id of a sample's user stack; and what was called to wait, and from where.
u32 user_stack_of(struct locks *locks, const struct moment *moment);
void describe_user_stack(struct locks *locks, struct lock_row *row);
