// Reports the owner of each mutex and read-write semaphore that a task begins to wait for.
#include "capture/bpf_task_ids.h"
#include "capture/lock_owners_shared.h"

#include <stdbool.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    // The tracepoint's flags. Without any other, the first two are those of a semaphore.
    WAITS_TO_READ = 1 << 1,
    WAITS_TO_WRITE = 1 << 2,
    WAITS_FOR_MUTEX = 1 << 5,

    OWNER_FLAGS = 7, // the low bits of a lock's pointer to its owner
    OWNED_BY_READERS = 1,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    long counter;
} atomic_long_t;

struct mutex {
    atomic_long_t owner;
};

struct rw_semaphore {
    atomic_long_t owner;
};

struct trace_event_raw_contention_begin {
    void *lock_addr;
    unsigned flags;
};

#pragma clang attribute pop

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 24);
} owners SEC(".maps");

const volatile __u32 pid_namespace; // the inode of the loader's; 0 for the initial one

// A real-time kernel builds both kinds of lock from another.
static __always_inline unsigned long owner_word(const void *lock, bool is_mutex)
{
    const struct mutex *mutex = lock;
    const struct rw_semaphore *semaphore = lock;
    unsigned long word = 0;
    if (is_mutex && bpf_core_field_exists(mutex->owner))
        bpf_core_read(&word, sizeof word, &mutex->owner);
    if (!is_mutex && bpf_core_field_exists(semaphore->owner))
        bpf_core_read(&word, sizeof word, &semaphore->owner);
    return word;
}

// It returns 1 so that the tracepoint goes on to make its samples.
SEC("tracepoint")
int on_contention(struct trace_event_raw_contention_begin *wait)
{
    unsigned flags = wait->flags;
    bool is_mutex = flags & WAITS_FOR_MUTEX;
    if (!is_mutex && flags != WAITS_TO_READ && flags != WAITS_TO_WRITE)
        return 1;
    const void *lock = wait->lock_addr;
    struct lock_owner owner = {bpf_ktime_get_ns(), (__u64)lock, bpf_get_smp_processor_id(),
                               OWNER_UNKNOWN, ""};
    unsigned long word = owner_word(lock, is_mutex);
    const struct task_struct *task = (const void *)(word & ~(unsigned long)OWNER_FLAGS);
    if (!is_mutex && word & OWNED_BY_READERS)
        owner.tid = OWNER_READERS;
    else if (task && BPF_CORE_READ_STR_INTO(&owner.comm, task, comm) > 0)
        owner.tid = (__s32)task_id_in(task, pid_namespace) ?: OWNER_UNKNOWN;
    bpf_ringbuf_output(&owners, &owner, sizeof owner, BPF_RB_NO_WAKEUP);
    return 1;
}
