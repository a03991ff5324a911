// Samples allocations at probes on an allocator's functions. Only the samples and their frees leave
// the kernel. Stacks are copied as for any other probe, with the maps of capture/sampler/.
#include "capture/heap/probes_shared.h"
#include "capture/sampler/bpf_copying.h"
#include "capture/sampler/python/bpf_frames.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    CALLS_MAX = 16384, // that are under way
    BLOCKS_MAX = 1 << 21,
    WRITABLE = 2,      // PROT_WRITE
    FIXED = 0x10,      // MAP_FIXED
    ANONYMOUS = 0x20,  // MAP_ANONYMOUS
    SWITCHED_OFF = -95 // EOPNOTSUPP, from an event that is not on
};

#ifdef __TARGET_ARCH_x86
#define ARGUMENTS(registers) (registers)->rdi, (registers)->rsi, (registers)->rdx, (registers)->rcx
#define RESULT rax
#define RETURN_POPS 8
#else
#define ARGUMENTS(registers) \
    (registers)->regs[0], (registers)->regs[1], (registers)->regs[2], (registers)->regs[3]
#define RESULT regs[0]
#define RETURN_POPS 0
#endif

struct open_call {
    __u64 sp;
    __u64 arguments[4];
    __u64 hook;
    __u64 has_released; // what it resizes
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CALLS_MAX);
    __uint(key_size, sizeof(__u64)); // the thread
    __uint(value_size, sizeof(struct open_call));
} heap_calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, BLOCKS_MAX);
    __uint(key_size, sizeof(struct probed_block));
    __uint(value_size, 1);
} heap_blocks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct heap_board));
} heap_board SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} heap_takings SEC(".maps"), heap_releases SEC(".maps");

// ---- Reporting

static __always_inline __u64 process_of(void *context)
{
    return bpf_get_attach_cookie(context) >> HOOK_BITS;
}

// Returns 0 or a negative errno.
static __always_inline long report(void *context, enum heap_call_kind kind, __u64 address,
                                   __u64 size)
{
    struct heap_call call = {address, size, .kind = kind};
    struct heap_board *board = element(&heap_board, 0);
    long failure =
        bpf_perf_event_output(context, &heap_releases, BPF_F_CURRENT_CPU, &call, sizeof call);
    if (board && failure && failure != SWITCHED_OFF)
        board->losses.release_lost_at[process_of(context) % HEAP_LOSS_SLOTS] = bpf_ktime_get_ns();
    return failure;
}

static __always_inline bool report_with_stack(void *context, struct heap_call *call)
{
    struct sampler_state *shared = element(&state, 0);
    if (shared && copy_stack(context, shared, SCRATCH_PROBE, false) == COPY_SENT)
        send_python_frames(context, shared, SCRATCH_PROBE);
    return bpf_perf_event_output(context, &heap_takings, BPF_F_CURRENT_CPU, call, sizeof *call) ==
           0;
}

static __always_inline bool hold(void *context, __u64 address)
{
    struct probed_block block = {process_of(context), address};
    return bpf_map_update_elem(&heap_blocks, &block, &(__u8){0}, BPF_ANY) == 0;
}

// What is freed after the recording has ended was held at its end, so it stays in the map.
static __always_inline bool release(void *context, enum heap_call_kind kind, __u64 address)
{
    struct probed_block block = {process_of(context), address};
    return bpf_map_lookup_elem(&heap_blocks, &block) &&
           report(context, kind, address, 0) != SWITCHED_OFF &&
           bpf_map_delete_elem(&heap_blocks, &block) == 0;
}

// ---- Calls

SEC("kprobe")
int on_heap_call(bpf_user_pt_regs_t *context)
{
    struct open_call call = {.sp = context->STACK_POINTER,
                             .arguments = {ARGUMENTS(context)},
                             .hook = bpf_get_attach_cookie(context) % (1 << HOOK_BITS)};
    if (call.hook == HOOK_FREE) {
        release(context, HEAP_FREE, call.arguments[0]);
        return 0;
    }
    // What the allocator calls for its own ends, be it mmap() or malloc(), is part of this call.
    __u64 thread = bpf_get_current_pid_tgid();
    const struct open_call *outer = bpf_map_lookup_elem(&heap_calls, &thread);
    if (outer && outer->sp >= call.sp)
        return 0;
    if (call.hook == HOOK_MUNMAP) {
        report(context, HEAP_UNMAP, call.arguments[0], call.arguments[1]);
        return 0;
    }
    if (call.hook == HOOK_REALLOC)
        call.has_released = release(context, HEAP_RESIZE, call.arguments[0]);
    else if (call.hook == HOOK_MREMAP)
        report(context, HEAP_RESIZE_MAP, call.arguments[0], call.arguments[1]);
    bpf_map_update_elem(&heap_calls, &thread, &call, BPF_ANY);
    return 0;
}

// There is no logarithm here, so each block is drawn by itself, with a chance of its size and one
// more byte over the interval.
static __always_inline bool choose_block(bpf_user_pt_regs_t *context, struct heap_call *call)
{
    struct heap_board *board = element(&heap_board, 0);
    if (!board || !call->address)
        return false;
    call->interval = board->pace.interval;
    if ((__u64)bpf_get_prandom_u32() * call->interval >> 32 > call->size)
        return false;
    call->caller = heap_caller(context->PROGRAM_COUNTER, call->size);
    __u64 caller = call->caller;
    barrier_var(caller);
    call->thinning = board->pace.thinning[caller % HEAP_CALLERS] % 32;
    if (!heap_survives(bpf_get_prandom_u32(), call->thinning))
        return false;
    if (hold(context, call->address))
        return true;
    __sync_fetch_and_add(&board->losses.lost, 1);
    return false;
}

// Fills in what a call that has returned is to be reported as. False if it is not.
static __always_inline bool conclude_call(bpf_user_pt_regs_t *context, const struct open_call *open,
                                          struct heap_call *call)
{
    const __u64 *arguments = open->arguments;
    bool has_failed = call->address == ~0ULL;
    switch (open->hook) {
    case HOOK_MMAP:
        if (!has_failed && arguments[3] & FIXED)
            report(context, HEAP_UNMAP, call->address, arguments[1]);
        *call = (struct heap_call){call->address, arguments[1], .kind = HEAP_MAP};
        return !has_failed && arguments[3] & ANONYMOUS && arguments[2] & WRITABLE;
    case HOOK_MREMAP:
        if (has_failed)
            report(context, HEAP_KEEP, arguments[0], 0);
        *call = (struct heap_call){call->address, arguments[2], .kind = HEAP_REMAP};
        return !has_failed;
    case HOOK_POSIX_MEMALIGN:
        call->address = (__u32)call->address ? 0 : user_word(arguments[0]);
        call->size = arguments[2];
        break;
    case HOOK_CALLOC:
        call->size = arguments[0] * arguments[1];
        break;
    default:
        call->size = open->hook == HOOK_MALLOC ? arguments[0] : arguments[1];
    }
    if (open->has_released && !call->address && call->size && hold(context, arguments[0]))
        report(context, HEAP_KEEP, arguments[0], 0);
    return choose_block(context, call);
}

SEC("kprobe")
int on_heap_return(bpf_user_pt_regs_t *context)
{
    __u64 thread = bpf_get_current_pid_tgid();
    const struct open_call *found = bpf_map_lookup_elem(&heap_calls, &thread);
    if (!found || context->STACK_POINTER < found->sp + RETURN_POPS)
        return 0;
    struct open_call open = *found;
    bpf_map_delete_elem(&heap_calls, &thread);
    struct heap_call call = {context->RESULT, .kind = HEAP_ALLOCATE};
    if (conclude_call(context, &open, &call) && !report_with_stack(context, &call))
        bpf_map_delete_elem(&heap_blocks,
                            &(struct probed_block){process_of(context), call.address});
    return 0;
}
