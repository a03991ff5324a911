// For BPF programs: stand-ins for the helpers that Linux lacks before 5.17.
//
// A program that has a variant for those kernels is compiled a second time, by a file
// NAME_old.bpf.c that defines OLD_KERNEL. bpf_kernel_is_old() chooses between the two.
#pragma once

#include "capture/bpf_task_types.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// libbpf drops the suffix of a name, which here keeps it apart from another declaration's.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___old {
    int unused;
};

struct vm_struct {
    unsigned long size; // with a guard page
    unsigned nr_pages;  // without
};

struct rb_node {
    struct rb_node *rb_right, *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
    struct rb_node vm_rb;
};

struct mm_struct___old {
    struct rb_root mm_rb;
};

struct task_struct___old {
    void *stack;
    struct vm_struct *stack_vm_area;
    struct mm_struct___old *mm;
};

#pragma clang attribute pop

// As bpf_task_pt_regs(), but it has to be read with bpf_probe_read_kernel(). They lie at the top of
// the task's kernel stack.
static __always_inline const void *saved_registers(const void *any_task)
{
    const struct task_struct___old *task = any_task;
    const struct vm_struct *area = BPF_CORE_READ(task, stack_vm_area);
    __u64 size = BPF_CORE_READ(area, size), page = size / (BPF_CORE_READ(area, nr_pages) + 1ULL);
    return BPF_CORE_READ(task, stack) + (size - page - bpf_core_type_size(struct pt_regs___old));
}

// The kernel's address of the current task's mapping that holds an address. The search takes no
// lock, so it may give 0 while the address space is being changed.
__noinline __u64 mapping_at(__u64 address)
{
    enum {
        DEPTH_MAX = 40 // of a red-black tree of a million mappings
    };
    const struct task_struct___old *task = (const void *)bpf_get_current_task();
    const struct rb_node *node = BPF_CORE_READ(task, mm, mm_rb.rb_node);
#pragma nounroll
    for (int depth = 0; node && depth < DEPTH_MAX; depth++) {
        const struct vm_area_struct *mapping =
            (const void *)node - bpf_core_field_offset(((struct vm_area_struct *)0)->vm_rb);
        if (address < BPF_CORE_READ(mapping, vm_start))
            node = BPF_CORE_READ(node, rb_left);
        else if (address >= BPF_CORE_READ(mapping, vm_end))
            node = BPF_CORE_READ(node, rb_right);
        else
            return (__u64)mapping;
    }
    return 0;
}
