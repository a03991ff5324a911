// The source of system calls: two events, named raw_syscalls:sys_enter and raw_syscalls:sys_exit.
//
// With BPF, a program chooses the calls and makes their samples, with clips (perfdata/clips.h).
// Without it they are the tracepoints themselves, which know only registers.
//
//     TRY(tap_open(&tap, &wanted, &request.sampling, &request.events, notes));
//     request.bpf_source = tap_bpf_source(&tap);
#pragma once

#include "arch/syscalls/choice.h"
#include "capture/bpf_object.h"
#include "capture/bpf_source.h"
#include "capture/sampling.h"

#define ENTRY_EVENT "raw_syscalls:sys_enter"
#define EXIT_EVENT "raw_syscalls:sys_exit"

struct tap_request {
    const struct syscall_choice *choice;
    const int_vec *excluded; // processes and threads
    u64 buffer_max;          // bytes to copy of each buffer
    bool times_only;         // only the results and durations matter
    bool for_file;           // the events must pass for the tracepoints
    bool no_bpf;
};

// Zero-initialise it.
struct tap {
    struct bpf_source bpf_source;
    struct tap_request request;
    bool inherits;
    struct bpf bpf;
    size_t first_event;
    u64 ids[2]; // of the tracepoints, if that matters
};

// Appends the events. Without BPF a warning says what will be missing.
MUST_CHECK struct error *tap_open(struct tap *tap, const struct tap_request *request,
                                  const struct sampling_request *sampling,
                                  struct event_list *events, struct notes *notes);
void tap_close(struct tap *tap);

// NULL without BPF.
static inline struct bpf_source *tap_bpf_source(struct tap *tap)
{
    return tap->bpf.object ? &tap->bpf_source : NULL;
}
