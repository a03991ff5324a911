// For BPF programs: a task's id as their loader knows it.
#pragma once

#include "capture/bpf_task_types.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

enum {
    NAMESPACE_LEVELS = 33
};

// `namespace` is the inode of a PID namespace, or 0 for the initial one. A task outside it gets 0.
static __always_inline __u32 task_id_in(const struct task_struct *task, __u32 namespace)
{
    if (!namespace)
        return BPF_CORE_READ(task, pid);
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const struct upid *id = pid->numbers;
    unsigned deepest = BPF_CORE_READ(pid, level);
    for (unsigned level = 0; level < NAMESPACE_LEVELS && level <= deepest; level++) {
        if (BPF_CORE_READ(id, ns, ns.inum) == namespace)
            return BPF_CORE_READ(id, nr);
        id = (const void *)id + bpf_core_type_size(struct upid);
    }
    return 0;
}
