// From what the user asked of a recording to the attr of each event, and the size of the rings.
#pragma once

#include "capture/rings.h"

#include <time.h>

// Zero-initialise it; commands/cli/record_options.h fills it in.
struct sampling_request {
    u64 frequency, period; // 0 if not given
    u64 usual_frequency;   // for when neither is; 0 for that of a recording
    bool strict_frequency;
    enum call_graph call_graph;
    u64 stack_size, max_stack; // 0 if not given
    u64 ring_size;             // bytes; 0 if not given
    u64 locked_max;            // by all rings, if their size is not given; 0 for LOCKED_MAX
    bool has_copier;           // set by the recorder: see capture/copier.h
    bool has_tickers;          // likewise: see capture/sampler/tickers.h

    bool addresses, physical_addresses, data_page_sizes, code_page_sizes, weights;
    bool cpu, raw, periods, identifiers, switches, namespaces, cgroups;
    bool all_user, all_kernel;
    bool only_user_frames, only_kernel_frames;
    u64 branch_type;
    u64 user_registers, interrupt_registers;
    int clock; // for the times, if `clock_given`
    bool clock_given;
};

// What the kernel copies of each stack, unless told otherwise. A record holds 64 KB in all.
enum {
    STACK_COPY_USUAL = 60 * KIB,
    STACK_COPY_MAX = 65528
};

#define FREQUENCY_MAX UINT64_MAX // whatever the kernel allows

// The clock that BPF programs and JIT compilers stamp their own records with, unless told
// otherwise.
static inline int sampling_clock(const struct sampling_request *request)
{
    return request->clock_given ? request->clock : CLOCK_MONOTONIC;
}

// Whether an event wants stacks of whatever size they have, and the rings could carry them.
bool sampling_wants_copier(const struct sampling_request *request, const struct event *event);
// The kernel's limit on the rate, if that has lowered one that the user left to us; or else 0.
u64 sampling_rate_limit(const struct sampling_request *request, const struct event_list *events);

// What this machine and this user allow, for a target that may run on so many of the CPUs.
struct capacity sampling_capacity(const struct sampling_request *request, size_t cpus,
                                  size_t target_cpus);
// Chooses the sizes of the rings for these events.
struct ring_request sampling_rings(const struct sampling_request *request,
                                   const struct event_list *events,
                                   const struct capacity *capacity);
// Lowers the usual rate to one that the recorder can keep up with, and says so if that matters.
void sampling_fit_rate(struct sampling_request *request, const struct event_list *events,
                       const struct capacity *capacity, struct notes *notes);

// Fills in each event's attr. With `apart`, a dummy event is added to report tasks and mappings,
// because the others will not always be on.
MUST_CHECK struct error *sampling_configure(const struct sampling_request *request,
                                            struct event_list *events, const struct target *target,
                                            bool apart, size_t ring_size, struct notes *notes);
// Goes back to the kernel's copies in configured events, for when the copier cannot be attached.
void sampling_do_without_copier(struct event_list *events);
