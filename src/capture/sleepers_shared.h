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
};

struct sleeper {
    __u64 tid;
    __u32 abi; // PERF_SAMPLE_REGS_ABI_
    __u32 kernel_size;
    __u64 registers[SLEEPER_REGISTERS]; // by their bits in sample_regs_user
    __u64 kernel[SLEEPER_KERNEL_FRAMES];
};
