// Copies the used part of the current thread's user stack into this CPU's ring.
#pragma once

#ifdef OLD_KERNEL
#include "capture/bpf_old_kernel.h"
#include "capture/sampler/bpf_old_sending.h"
#else
#include "capture/sampler/bpf_sending.h"
#endif

enum {
    LOOK_UP_EVERY = 256, // samples, since a mapping can change
    SHALLOW = 16384,     // bytes that are copied sooner than looked into
    HEAP_REACH = 65536,  // bytes copied of a stack in a heap, beyond what walks are known to need
    PRESSED_PART = 4,    // of the allowance, for a recorder that is behind
    PRESSED_MIN = 32768,
};

// ---- Where the stack ends

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct stack_set));
} stack_sets SEC(".maps");

// Finds the thread's slot in its set, or takes the one that has gone unused for longest. Two CPUs
// may take the same one; the loser notices at its next sample, and takes another.
TAKES_POINTERS __u32 claim_slot(struct stack_set *set, __u32 thread, __u64 now)
{
    if (!set)
        return 0;
    __u32 oldest = 0;
    __u64 oldest_use = ~0ULL >> 1;
#pragma unroll
    for (__u32 way = 0; way < STACK_WAYS; way++) {
        struct stack_slot *slot = &set->slots[way];
        if (slot->thread == thread) {
            slot->used_at = now;
            return way;
        }
        // A branch here would have the verifier follow every outcome.
        __s64 is_older = (__s64)(slot->used_at - oldest_use) >> 63;
        barrier_var(is_older);
        oldest_use ^= (oldest_use ^ slot->used_at) & is_older;
        oldest ^= (oldest ^ way) & is_older;
    }
    barrier_var(oldest); // or the compiler drops the bound, which the verifier needs
    set->slots[oldest % STACK_WAYS] = (struct stack_slot){
        .thread = thread, .process = bpf_get_current_pid_tgid() >> 32, .used_at = now};
    return oldest;
}

struct range {
    __u64 start, end; // how the kernel's vm_area_struct begins
};

#ifdef OLD_KERNEL
static __always_inline bool find_mapping(__u64 address, struct range *found)
{
    return bpf_probe_read_kernel(found, sizeof *found, (const void *)mapping_at(address)) == 0;
}

static __always_inline const bpf_user_pt_regs_t *user_registers(void)
{
    return saved_registers((const void *)bpf_get_current_task());
}

#define USER_REGISTER(name) kernel_word((__u64)&user_registers()->name)
#else
static long note_mapping(void *task, const struct range *mapping, struct range *found)
{
    found->start = mapping->start;
    found->end = mapping->end;
    return 0;
}

static __always_inline bool find_mapping(__u64 address, struct range *found)
{
    return bpf_find_vma(bpf_get_current_task_btf(), address, note_mapping, found, 0) == 0;
}

#define USER_REGISTER(name) \
    ((const bpf_user_pt_regs_t *)bpf_task_pt_regs(bpf_get_current_task_btf()))->name
#endif

// A stack is used from its top, and a heap from its bottom, where the allocator keeps notes. The
// main stack grows as it is used, but ends with the program's path and a null pointer.
__noinline int looks_like_heap(__u64 start, __u64 end)
{
    __u64 top[2];
    if (bpf_probe_read_user(top, sizeof top, (const void *)(end - sizeof top)) != 0)
        return true;
    bool is_main = !top[1] && top[0] >> 48 && !(top[0] >> 56);
    return !is_main && user_word(start + 8);
}

// 0 if that is unknown: the lookup fails while the address space is being changed.
static __always_inline __u64 mapping_end(struct stack_slot *slot, __u64 sp, __u32 most)
{
    if (sp < slot->start || sp >= slot->end || ++slot->uses >= LOOK_UP_EVERY) {
        struct range found = {0};
        if (find_mapping(sp, &found)) {
            slot->start = found.start;
            slot->end = found.end;
            slot->uses = 0;
            slot->is_heap = found.end - sp > HEAP_REACH && looks_like_heap(found.start, found.end);
        } else if (slot->end - sp > most) { // else it is the same stack, perhaps still growing
            return 0;
        }
    }
    return slot->end;
}

static __always_inline __u64 bytes_wanted(const struct stack_slot *slot, __u64 sp, __u64 end,
                                          __u32 most)
{
    __u64 size = end - sp, to_top = slot->top - sp, reach = slot->reach ?: most;
    __u64 in_heap = HEAP_REACH + 2ULL * slot->deepest;
    if (slot->is_heap && end == slot->end && !slot->reach && in_heap < reach)
        reach = in_heap;
    size = to_top < size ? to_top : size;
    return reach < size && size > HEAP_REACH ? reach : size;
}

#ifdef __TARGET_ARCH_x86
#define PROGRAM_COUNTER rip
#define STACK_POINTER rsp
#define FRAME_POINTER rbp
#define GOROUTINE r14
#else
#define PROGRAM_COUNTER pc
#define STACK_POINTER sp
#define FRAME_POINTER regs[29]
#define GOROUTINE regs[28]
#endif

// Go's stacks lie in its heap, and a register leads to their bounds. Elsewhere this returns `end`.
static __always_inline __u64 goroutine_end(const struct stack_slot *slot, __u64 sp, __u64 end)
{
    struct {
        __u64 low, high;
        __s64 guard; // just above `low`, or negative to ask the goroutine to yield
    } stack;
    if (end - sp <= SHALLOW ||
        bpf_probe_read_user(&stack, sizeof stack, (const void *)USER_REGISTER(GOROUTINE)) != 0)
        return end;
    bool is_guarded = stack.guard - stack.low - 1 < COPIER_PAGE ||
                      (stack.guard < 0 && stack.guard > -COPIER_PAGE);
    bool holds_sp =
        slot->start <= stack.low && stack.low <= sp && sp < stack.high && stack.high <= end;
    return is_guarded && holds_sp ? stack.high : end;
}

// ---- Copying

// Once a burst is used up, a stack of N times the allowance is copied for one sample in N, which
// then stands for N. The phase is the CPU's and not the thread's, so that every sample has the same
// chance, however short its thread's life and whatever the stacks before it were. Returns 0 for a
// sample to be skipped.
__noinline __u32 weight_of_copy(__u64 size, __u64 unplanned)
{
    const struct sampler_state *shared = element(&state, 0);
    struct recall *recall = element(&recalls, 0);
    if (!shared || !recall)
        return 1;
    __u32 allowance = shared->allowance, burst = shared->burst;
    if (shared->is_pressed) {
        allowance /= allowance >= PRESSED_PART * PRESSED_MIN ? PRESSED_PART : 1;
        burst = 0;
    }
    if (size <= 2 * unplanned) // a burst only bridges the time until a plan comes
        burst = 0;
    __s64 debt = recall->debt + size - allowance;
    if (size <= allowance || debt <= burst) {
        recall->debt = debt > 0 ? debt : 0;
        return 1;
    }
    __u32 weight = (size + allowance - 1) / allowance, before = recall->phase;
    recall->phase += 0xffffffff / weight + 1;
    return recall->phase < before ? weight : 0;
}

enum copy_result {
    COPY_SENT,
    COPY_NEEDLESS, // there is no stack
    COPY_SKIPPED,
    COPY_LOST, // the ring is full
};

static __always_inline enum copy_result copy_stack(void *context, struct sampler_state *shared,
                                                   enum scratch room, bool may_skip)
{
    struct piece *piece = element(&scratch, room);
    __u32 thread = bpf_get_current_pid_tgid();
    __u64 sp = USER_REGISTER(STACK_POINTER), now = bpf_ktime_get_ns();
    __u32 set_index = thread_hash(thread) % shared->stack_sets, most = shared->copy_max;
    struct stack_set *set = element(&stack_sets, set_index);
    if (!piece || !set || !thread || !sp)
        return COPY_NEEDLESS;
    __u32 way = claim_slot(set, thread, now);
    struct stack_slot *slot = &set->slots[way % STACK_WAYS];

    __u64 end = mapping_end(slot, sp, most);
    end = end ? goroutine_end(slot, sp, end) : 0;
    __u64 size = bytes_wanted(slot, sp, end, most);
    __u16 stands_for =
        may_skip && end ? weight_of_copy(expected_cost(slot, size), slot->unplanned) : 1;
    if (!stands_for)
        return COPY_SKIPPED;

    piece->head = (struct piece_head){.start = sp - BELOW_SP,
                                      .pc = USER_REGISTER(PROGRAM_COUNTER),
                                      .sp = sp,
                                      .fp = USER_REGISTER(FRAME_POINTER),
                                      .thread = thread,
                                      .slot = set_index * STACK_WAYS + way,
                                      .stands_for = stands_for,
                                      .is_first = true};
    return send_stack(context, shared, slot, piece, room, end, size, now) ? COPY_LOST : COPY_SENT;
}
