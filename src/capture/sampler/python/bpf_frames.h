// Sends notes of the current thread's Python frames after the copy of its stack.
#pragma once

#include "capture/sampler/bpf_copying.h"

#define PYTHON_FUNCTION TAKES_POINTERS
#include "capture/sampler/python/scan.h"

_Static_assert(sizeof(struct python_scan) <= sizeof(struct piece), "a scan borrows a piece's room");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PYTHON_TARGETS_MAX);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct python_target));
} python_targets SEC(".maps");

static __always_inline bool python_fetch(struct python_scan *scan, void *to, __u32 size,
                                         __u64 address)
{
    return bpf_probe_read_user(to, size, (const void *)address) == 0;
}

static __always_inline struct python_memo *python_memo(struct python_scan *scan)
{
    struct sampler_state *shared = element(&state, 0);
    return shared ? &shared->python.memo : NULL;
}

// False if the current process is no target.
TAKES_POINTERS int python_begin(struct python_scan *scan)
{
    struct sampler_state *shared = element(&state, 0);
    if (!scan || !shared)
        return false;
    const struct python_state *python = &shared->python;
    __u64 task = bpf_get_current_task(), memory = kernel_word(task + python->task_memory);
    struct memory_bounds bounds;
    if (bpf_probe_read_kernel(&bounds, sizeof bounds, (const void *)memory + python->memory_bounds))
        return false;
    __u64 key = python_program_key(&bounds);
    const struct python_target *target = bpf_map_lookup_elem(&python_targets, &key);
    key = python_family_key(&bounds);
    if (!target && !(target = bpf_map_lookup_elem(&python_targets, &key)))
        return false;
    scan->target = *target;
    python_move(&scan->target, bounds.start_code);
    // On Arm the kernel's note of the thread pointer is only as new as the last context switch.
    __u64 descriptor = kernel_word(task + python->task_robust_list)
                           ?: kernel_word(task + python->task_thread_pointer);
    __u64 ids = bpf_get_current_pid_tgid();
    python_scan_begin(scan, ids >> 32 ^ bounds.start_stack, (__u32)ids, descriptor);
    return true;
}

// Returns nonzero if the ring is full.
static __always_inline long python_send_notes(void *context, struct python_scan *scan, __u64 began)
{
    __u64 size = python_at_most(scan->size, sizeof scan->notes);
    scan->head.size = size;
    scan->head.cost = bpf_ktime_get_ns() - began;
    long failure =
        bpf_perf_event_output(context, &outlets, BPF_F_CURRENT_CPU, scan, sizeof scan->head + size);
    scan->head.offset += size;
    scan->size = 0;
    return failure;
}

#ifdef OLD_KERNEL
// The loops are nested as in capture/sampler/bpf_old_sending.h.
enum {
    PYTHON_STEPS_A_TURN = 256,
    PYTHON_TURNS_MAX = 128,
};

__noinline int python_step(__u32 room)
{
    struct python_scan *scan = element(&scratch, room);
    return scan && python_scan_step(scan);
}

// Returns whether the scan goes on.
__noinline int python_fill(__u32 room)
{
    const struct python_scan *scan = element(&scratch, room);
#pragma nounroll
    for (int step = 0; scan && step < PYTHON_STEPS_A_TURN && scan->size < PYTHON_NOTES_FULL; step++)
        if (!python_step(room))
            return false;
    return scan != NULL;
}

// False if the ring is full.
static __always_inline bool python_send(void *context, struct python_scan *scan, enum scratch room,
                                        __u64 began)
{
#pragma nounroll
    for (int turn = 0; turn < PYTHON_TURNS_MAX; turn++) {
        int goes_on = python_fill(room);
        if (python_send_notes(context, scan, began) != 0)
            return false;
        if (!goes_on)
            break;
    }
    return true;
}
#else
struct python_sending {
    void *context;
    struct python_scan *scan;
    __u64 began;
    long failure;
};

// Returns nonzero to stop.
static long python_send_step(__u32 index, struct python_sending *sending)
{
    struct python_scan *scan = sending->scan;
    bool goes_on = python_scan_step(scan);
    if (goes_on && scan->size < PYTHON_NOTES_FULL)
        return 0;
    sending->failure = python_send_notes(sending->context, scan, sending->began);
    return !goes_on || sending->failure ? 1 : 0;
}

// False if the ring is full.
static __always_inline bool python_send(void *context, struct python_scan *scan, enum scratch room,
                                        __u64 began)
{
    // Before 6.7 the verifier would take a constant here for the outcome.
    struct python_sending sending = {context, scan, began, *(volatile __u64 *)&scan->size};
    bpf_loop(PYTHON_STEPS_MAX, python_send_step, &sending, 0);
    return !sending.failure;
}
#endif

// For after a stack has been sent from that room. False if the ring is full.
static __always_inline bool send_python_frames(void *context, const struct sampler_state *shared,
                                               enum scratch room)
{
    struct python_scan *scan = shared->python.task_memory ? element(&scratch, room) : NULL;
    if (!scan)
        return true;
    __u64 began = bpf_ktime_get_ns() - scan->head.cost;
    if (!python_begin(scan))
        return true;
    scan->head.linked_from = PYTHON_NOTES;
    scan->head.start = scan->head.offset = 0;
    return python_send(context, scan, room, began);
}
