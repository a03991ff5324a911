// Lists the followed threads as they stopped, and reports their wake-ups.
#include "capture/bpf_task_types.h"
#include "capture/sleepers_shared.h"

#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <linux/perf_event.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    NAMESPACE_LEVELS = 33
};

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
    __uint(max_entries, 65536);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u8));
} followed SEC(".maps");

// As the loader knows it; 0 if it cannot see the task.
static __always_inline __u32 id_of(const struct task_struct *task)
{
    const struct sleepers_settings *wanted = bpf_map_lookup_elem(&settings, &(__u32){0});
    if (!wanted || !wanted->namespace)
        return BPF_CORE_READ(task, pid);
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const struct upid *id = pid->numbers;
    unsigned deepest = BPF_CORE_READ(pid, level);
    for (unsigned level = 0; level < NAMESPACE_LEVELS && level <= deepest; level++) {
        if (BPF_CORE_READ(id, ns, ns.inum) == wanted->namespace)
            return BPF_CORE_READ(id, nr);
        id = (const void *)id + bpf_core_type_size(struct upid);
    }
    return 0;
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

SEC("raw_tracepoint")
int on_wakeup(struct bpf_raw_tracepoint_args *context)
{
    __u32 tid = id_of((const void *)context->args[0]);
    if (is_followed(tid))
        bpf_perf_event_output(context, &outlets, BPF_F_CURRENT_CPU, &tid, sizeof tid);
    return 0;
}

static __always_inline void take_registers(struct sleeper *sleeper, const void *saved)
{
    sleeper->abi = PERF_SAMPLE_REGS_ABI_64;
#ifdef __TARGET_ARCH_x86
    const struct pt_regs *from = saved;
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
        take_registers(sleeper, (const void *)bpf_task_pt_regs(task));
    long size = bpf_get_task_stack(task, sleeper->kernel, sizeof sleeper->kernel, 0);
    sleeper->kernel_size = size > 0 ? size : 0;
    bpf_seq_write(*iteration->output, sleeper, sizeof *sleeper);
    return 0;
}
