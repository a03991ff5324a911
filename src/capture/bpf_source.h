// A BPF program that makes the samples of some events itself.
#pragma once

#include "capture/counters.h"

struct bpf_source {
    // Called when the events are open and connected to the rings, and not yet on. It may change
    // their attrs to what a recording should say of them.
    struct error *(*attach)(struct bpf_source *bpf_source, const struct counters *counters);
    // Samples that never reached a ring, so that the kernel has not counted them as lost.
    u64 (*missed)(struct bpf_source *bpf_source);
    // Whether it makes samples of the system call of that number.
    bool (*reports_call)(const struct bpf_source *bpf_source, size_t number);
};
