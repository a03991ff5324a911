// What the user has asked to be measured, and where a recording of it is to go.
#pragma once

#include "arch/syscalls/choice.h"
#include "capture/bpf_source.h"
#include "capture/control.h"
#include "capture/sampling.h"
#include "record/spool.h"
#include "stream/waits.h"

// When to finish one file and start the next.
struct switch_request {
    bool on_signal; // SIGUSR2
    u64 size, interval;
};

// Zero-initialise it; commands/cli/record_options.h fills it in.
struct record_request {
    struct event_list events;
    struct target_request target;
    struct sampling_request sampling;
    struct wait_request waiting;
    struct control_request control;
    struct switch_request switching;
    struct spool_options output;
    struct bpf_source *bpf_source;               // or NULL
    const struct syscall_choice *filtered_calls; // see `chooses_calls` in sampler.h; or NULL
    u64 maps_timeout; // for reading the mappings of one running process; 0 for none
    bool for_latency; // --latency
    int realtime;     // the SCHED_FIFO priority of the threads that empty the rings; 0 for none
    bool no_inherit, overwrite, dry_run, no_buffering;
    bool owns_stdout; // so the command's goes to standard error
    u64 size_max;     // stop at this size; 0 for never
};
