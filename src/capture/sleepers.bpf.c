// Lists the followed threads as they stopped, and reports their wake-ups.
#include "capture/bpf_task_ids.h"
#include "capture/sleepers_shared.h"

#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <linux/perf_event.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#ifdef OLD_KERNEL
#include "capture/bpf_old_kernel.h"
#define CURRENT_TASK ((const struct task_struct *)bpf_get_current_task())
#define READ BPF_CORE_READ
#else
#define CURRENT_TASK bpf_get_current_task_btf()
#define READ(task, field) (task)->field
#define saved_registers(task) ((const void *)bpf_task_pt_regs(task))
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    KERNEL_THREAD = 0x200000, // PF_KTHREAD
    BUDGETS = 8192,
};

// Copying a waker's stack costs as much as all else that is done for a switch. So each sleeper
// earns a copy every millisecond, and may save up so many. No sleep that long goes without.
#define COPY_EVERY 1000000ULL
#define COPIES_SAVED_MAX 64

struct iteration {
    void **output;
    struct task_struct *task;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sleeper));
} scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sleepers_settings));
} settings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} outlets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u8));
} followed SEC(".maps");

// By the low bits of a sleeper's id: the time up to which its earnings have been spent.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, BUDGETS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u64));
} budgets SEC(".maps");

// A wake-up runs with interrupts off, so a CPU has one at a time.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct wakeup));
} wakeups SEC(".maps");

// The sampler's program for a waker's stack, if there is one. It goes on to send_wakeup().
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} copier SEC(".maps");

// As the loader knows it; 0 if it cannot see the task.
static __always_inline __u32 id_of(const struct task_struct *task)
{
    const struct sleepers_settings *wanted = bpf_map_lookup_elem(&settings, &(__u32){0});
    return task_id_in(task, wanted ? wanted->namespace : 0);
}

static __always_inline bool is_followed(__u32 tid)
{
    const struct sleepers_settings *wanted = bpf_map_lookup_elem(&settings, &(__u32){0});
    return tid && wanted && (wanted->all_tasks || bpf_map_lookup_elem(&followed, &tid));
}

SEC("raw_tracepoint")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
    __u32 child = id_of((const void *)context->args[1]);
    __u8 yes = 1;
    if (is_followed(id_of((const void *)context->args[0])))
        bpf_map_update_elem(&followed, &child, &yes, BPF_ANY);
    else
        bpf_map_delete_elem(&followed, &child); // its id may have been a followed task's
    return 0;
}

static __always_inline bool affords_copy(__u32 sleeper)
{
    __u64 *spent = bpf_map_lookup_elem(&budgets, &(__u32){sleeper % BUDGETS});
    __u64 now = bpf_ktime_get_ns(), oldest = now - COPIES_SAVED_MAX * COPY_EVERY;
    if (!spent || *spent + COPY_EVERY > now)
        return false;
    *spent = (*spent > oldest ? *spent : oldest) + COPY_EVERY;
    return true;
}

static __always_inline int send(void *context, struct wakeup *wakeup, __u64 size)
{
    if (wakeup)
        bpf_perf_event_output(context, &outlets, BPF_F_CURRENT_CPU, wakeup, size);
    return 0;
}

SEC("raw_tracepoint")
int send_wakeup(struct bpf_raw_tracepoint_args *context)
{
    return send(context, bpf_map_lookup_elem(&wakeups, &(__u32){0}), sizeof(struct wakeup));
}

SEC("raw_tracepoint")
int on_waking(struct bpf_raw_tracepoint_args *context)
{
    const struct task_struct *sleeper = (const void *)context->args[0];
    const struct sleepers_settings *wanted = bpf_map_lookup_elem(&settings, &(__u32){0});
    struct wakeup *wakeup = bpf_map_lookup_elem(&wakeups, &(__u32){0});
    if (!wanted || !wakeup || !is_followed(wakeup->tid = id_of(sleeper)))
        return 0;
    if (!wanted->has_wakers)
        return send(context, wakeup, sizeof wakeup->tid);

    const struct task_struct *current = CURRENT_TASK;
    __u32 waker = wanted->namespace ? id_of(current) : (__u32)READ(current, pid);
    wakeup->waker = is_followed(waker) ? waker : 0;
    bpf_get_current_comm(wakeup->comm, sizeof wakeup->comm);
    wakeup->in_iowait = BPF_CORE_READ_BITFIELD_PROBED(sleeper, in_iowait);
    wakeup->is_idle = !READ(current, pid);
    wakeup->is_kernels = (READ(current, flags) & KERNEL_THREAD) != 0;
    wakeup->is_copied = wakeup->waker && affords_copy(wakeup->tid);
    if (wakeup->is_copied)
        bpf_tail_call(context, &copier, 0);
    return send(context, wakeup, sizeof *wakeup);
}

static __always_inline void take_registers(struct sleeper *sleeper, const void *saved)
{
    sleeper->abi = PERF_SAMPLE_REGS_ABI_64;
#ifdef __TARGET_ARCH_x86
    struct pt_regs copy, *from = &copy;
    bpf_probe_read_kernel(&copy, sizeof copy, saved);
    __u64 *to = sleeper->registers;
    // Of the others, a caller's frame can depend on none.
    to[1] = from->rbx;
    to[6] = from->rbp;
    to[7] = from->rsp;
    to[8] = from->rip;
    to[20] = from->r12;
    to[21] = from->r13;
    to[22] = from->r14;
    to[23] = from->r15;
    if (from->cs << 48 == (__u64)0x23 << 48) {
        sleeper->abi = PERF_SAMPLE_REGS_ABI_32;
        to[4] = from->rsi;
        to[5] = from->rdi;
    }
#else
    bpf_probe_read_kernel(sleeper->registers, sizeof sleeper->registers, saved);
#endif
}

SEC("iter/task")
int list_thread(struct iteration *iteration)
{
    struct task_struct *task = iteration->task;
    struct sleeper *sleeper = bpf_map_lookup_elem(&scratch, &(__u32){0});
    if (!task || !sleeper || !is_followed(sleeper->tid = id_of(task)))
        return 0;
    sleeper->abi = PERF_SAMPLE_REGS_ABI_NONE;
    if (task->mm)
        take_registers(sleeper, saved_registers(task));
    long size = bpf_get_task_stack(task, sleeper->kernel, sizeof sleeper->kernel, 0);
    sleeper->kernel_size = size > 0 ? size : 0;
    bpf_seq_write(*iteration->output, sleeper, sizeof *sleeper);
    return 0;
}
