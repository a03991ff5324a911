// What the BPF program for waiting threads and its loader agree on.
#pragma once

#include <linux/types.h>

enum {
    SLEEPER_REGISTERS = 33,
    SLEEPER_KERNEL_FRAMES = 64,
};

struct sleepers_settings {
    __u32 namespace; // the inode of the loader's PID namespace; 0 for the initial one
    __u32 all_tasks; // or only those in the map of followed ones
    __u32 has_wakers;
};

// The raw data of a wake-up's sample. Without wakers, it ends after `tid`.
struct wakeup {
    __u32 tid;
    __u32 waker;     // the task that the CPU had, if that is followed; or else 0
    char comm[16];   // of that task, followed or not
    __u8 in_iowait;  // of the one that is woken
    __u8 is_idle;    // the CPU had no task
    __u8 is_kernels; // or one of the kernel's own
    __u8 is_copied;  // its stack was offered to the copier
};

struct sleeper {
    __u64 tid;
    __u32 abi; // PERF_SAMPLE_REGS_ABI_
    __u32 kernel_size;
    __u64 registers[SLEEPER_REGISTERS]; // by their bits in sample_regs_user
    __u64 kernel[SLEEPER_KERNEL_FRAMES];
};
