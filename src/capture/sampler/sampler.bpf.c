// The programs that run just before the kernel takes a sample. Returning 0 drops it.
//
// They read only fields whose place is fixed, so loading them needs no parsing of the kernel's
// types.
#include "capture/sampler/bpf_copying.h"
#include "capture/sampler/bpf_following.h"
#include "capture/sampler/python/bpf_frames.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// So that the verifier, which knows their values, passes over what is not needed.
const volatile bool ticks_have_stacks = false;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct ticker_state));
} tickers SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} rescue_outlets SEC(".maps");

// ---- Python's frames
//
// Verifying their reader would make every start slower. So the usual programs go on to it by a tail
// call, and it is loaded only once there is a Python: see sampler_load_sequel().

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} sequel SEC(".maps");

SEC("perf_event")
int on_stack_sent(void *context)
{
    struct sampler_state *shared = element(&state, 0);
    return !shared || send_python_frames(context, shared, SCRATCH_USUAL);
}

// Ends a program of that type, and says whether to keep its sample.
static __always_inline bool conclude(void *context, enum copy_result result)
{
    if (result == COPY_SENT)
        bpf_tail_call(context, &sequel, 0);
    return result == COPY_SENT || result == COPY_NEEDLESS;
}

// ---- Timers and counters

SEC("perf_event")
int on_bare_sample(void *context)
{
    return is_followed();
}

static __always_inline int copy_for_sample(void *context, bool may_skip)
{
    struct sampler_state *shared = element(&state, 0);
    if (shared && shared->filters && !is_followed())
        return false;
    return !shared || conclude(context, copy_stack(context, shared, SCRATCH_USUAL, may_skip));
}

SEC("perf_event")
int on_sample(void *context)
{
    return copy_for_sample(context, true);
}

SEC("perf_event")
int on_each_sample(void *context)
{
    return copy_for_sample(context, false);
}

// ---- Tracepoints and probes. These run for every task, and 0 would hide the event from all
// tracers.

static __always_inline int copy_for_tracing(void *context, enum scratch room)
{
    struct sampler_state *shared = element(&state, 0);
    struct ticker_state *ticker = element(&tickers, 0);
    if (!shared || !ticker || !is_followed())
        return 1;
    ticker->is_copying = true;
    if (copy_stack(context, shared, room, false) == COPY_SENT)
        send_python_frames(context, shared, room);
    ticker->is_copying = false;
    return 1;
}

SEC("tracepoint")
int on_tracepoint(void *context)
{
    return copy_for_tracing(context, SCRATCH_USUAL);
}

SEC("kprobe")
int on_probe(void *context)
{
    return copy_for_tracing(context, SCRATCH_PROBE);
}

static __always_inline bool call_needs_stack(__u64 number)
{
    struct sampler_state *shared = element(&state, 0);
    barrier_var(number);
    return shared && (number >= CALL_NUMBERS || !shared->passed_calls[number]);
}

// The kernel applies an event's filter only after its program has run.
SEC("tracepoint")
int on_call_entry(const __u64 *fields)
{
    return !call_needs_stack(fields[1]) || copy_for_tracing((void *)fields, SCRATCH_USUAL);
}

// Where the kernel's struct pt_regs has the number of the system call.
#ifdef __TARGET_ARCH_x86
#define CALL_NUMBER_AT 120
#else
#define CALL_NUMBER_AT 280
#endif

// The samples of capture/syscalls/ are made by a program of their own, which runs after this one.
SEC("raw_tracepoint")
int on_call_exit(struct bpf_raw_tracepoint_args *context)
{
    __u32 number = CALL_NUMBERS;
    bpf_probe_read_kernel(&number, sizeof number, (const char *)context->args[0] + CALL_NUMBER_AT);
    if (call_needs_stack(number))
        copy_for_tracing(context, SCRATCH_PROBE);
    return 0;
}

// ---- Wakers: capture/sleepers.bpf.c comes here by a tail call, and takes the sample afterwards

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, WAKER_SEQUEL_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} waker_sequels SEC(".maps");

SEC("raw_tracepoint")
int on_waker(void *context)
{
    struct sampler_state *shared = element(&state, 0);
    struct ticker_state *ticker = element(&tickers, 0);
    if (shared && ticker && !ticker->is_copying &&
        copy_stack(context, shared, SCRATCH_PROBE, false) == COPY_SENT)
        bpf_tail_call(context, &waker_sequels, WAKER_SEQUEL_PYTHON);
    bpf_tail_call(context, &waker_sequels, WAKER_SEQUEL_SEND);
    return 0;
}

SEC("raw_tracepoint")
int on_waker_sent(void *context)
{
    struct sampler_state *shared = element(&state, 0);
    if (shared)
        send_python_frames(context, shared, SCRATCH_PROBE);
    bpf_tail_call(context, &waker_sequels, WAKER_SEQUEL_SEND);
    return 0;
}

// ---- Tickers: see capture/sampler/tickers.h

#ifdef __TARGET_ARCH_x86
#define INSTRUCTION_POINTER rip
#else
#define INSTRUCTION_POINTER pc
#endif

static __always_inline enum copy_result copy_for_tick(void *context, struct sampler_state *shared,
                                                      struct ticker_state *ticker)
{
    if (!is_followed())
        return COPY_SKIPPED;
    enum copy_result result =
        ticks_have_stacks ? copy_stack(context, shared, SCRATCH_USUAL, true) : COPY_NEEDLESS;
    ticker->due += result != COPY_SKIPPED;
    return result;
}

static __always_inline bool rescues_tick(void *context, struct sampler_state *shared,
                                         struct ticker_state *ticker)
{
    enum copy_result result = copy_for_tick(context, shared, ticker);
    return result == COPY_SENT ? send_python_frames(context, shared, SCRATCH_USUAL)
                               : result == COPY_NEEDLESS;
}

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *context)
{
    struct sampler_state *shared = element(&state, 0);
    struct ticker_state *ticker = element(&tickers, 0);
    if (!shared || !ticker)
        return 0;
    ticker->interrupted = context->regs.INSTRUCTION_POINTER;
    return conclude(context, copy_for_tick(context, shared, ticker));
}

// Seen from the timer's tracepoint, the kernel's stack begins with the interrupt's own frames. The
// outermost of those is the one before the instruction that the tick interrupted.
static __always_inline void find_interrupt_entry(void *context, struct sampler_state *shared,
                                                 __u64 interrupted)
{
    __u64 chain[INTERRUPT_FRAMES_MAX] = {0};
    bpf_get_stack(context, chain, sizeof chain, 0);
#pragma unroll
    for (int i = 1; i < INTERRUPT_FRAMES_MAX; i++)
        if (chain[i] == interrupted)
            shared->interrupt_entry = chain[i - 1];
}

// Runs after each of the kernel's timers. If that was a ticker's and on_tick() has not run, the
// kernel has dropped the sample because other BPF was active, and it is taken here instead.
SEC("raw_tracepoint")
int on_timer_end(struct bpf_raw_tracepoint_args *context)
{
    struct sampler_state *shared = element(&state, 0);
    struct ticker_state *ticker = element(&tickers, 0);
    if (!shared || !ticker)
        return 0;
    __u64 timer = context->args[0], interrupted = ticker->interrupted;
    if (interrupted) {
        ticker->interrupted = 0;
        ticker->timer = timer;
        if (!shared->interrupt_entry && (__s64)interrupted < 0)
            find_interrupt_entry(context, shared, interrupted);
    } else if (timer == ticker->timer && !ticker->is_copying &&
               rescues_tick(context, shared, ticker)) {
        bpf_perf_event_output(context, &rescue_outlets, BPF_F_CURRENT_CPU, &(__u32){0},
                              sizeof(__u32));
    }
    return 0;
}
