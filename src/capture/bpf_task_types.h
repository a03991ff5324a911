// The parts of the kernel's tasks that BPF programs read. libbpf finds each field by its name in
// the running kernel, so neither order nor completeness matters.
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_info {
#ifdef __TARGET_ARCH_x86
    __u32 status;
#else
    unsigned long flags;
#endif
};

struct ns_common {
    unsigned inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long env_end;
};

struct task_struct {
    struct thread_info thread_info;
    int pid;
    char comm[16];
    unsigned in_iowait : 1;
    unsigned flags;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct files_struct *files;
};

#pragma clang attribute pop
