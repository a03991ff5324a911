// Who owned the kernel's mutexes and read-write semaphores as tasks began to wait for them.
//
// A BPF program reads the owner just before lock:contention_begin makes its sample, on the same
// CPU. So a sample's owner is the last that its CPU reported, by the monotonic clock.
#pragma once

#include "capture/bpf_object.h"
#include "capture/counters.h"
#include "capture/lock_owners_shared.h"

// Zero-initialise it.
struct lock_owners {
    struct bpf bpf;
    struct ring_buffer *ring;
    VEC(struct lock_owner) pending; // from `next` on, they are later than any sample so far
    size_t next;
    VEC(struct lock_owner) by_cpu;
};

// `counter` is open on that tracepoint. Do not move `owners` afterwards.
MUST_CHECK struct error *lock_owners_attach(struct lock_owners *owners,
                                            const struct counter *counter, struct notes *notes);
void lock_owners_deinit(struct lock_owners *owners);

// Empties the kernel's buffer, which takes calling it now and then. No sample before `time` will
// be asked about any more.
void lock_owners_advance(struct lock_owners *owners, u64 time);
// For the samples in their order. One that was not reported, as a spinlock's, is OWNER_UNKNOWN.
struct lock_owner lock_owner_at(struct lock_owners *owners, u64 time, i32 cpu, u64 address);
