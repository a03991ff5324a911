// The BPF program that helps the kernel to take samples, for a recorder with privileges. It copies
// whole stacks (capture/copier.h) and picks the target's samples out of the CPUs' (tickers.h).
//
//     TRY(sampler_open(&sampler, &events, &target, uses));
//     TRY(sampler_load(&sampler, notes));
//     …open the events and connect them to the rings…
//     TRY(sampler_attach(&sampler, &counters, &rings));
//
// A recorder can do without it, so the errors are short reasons with no remedy.
#pragma once

#include "capture/bpf_object.h"
#include "capture/pieces.h"
#include "capture/rings.h"

struct sampler_uses {
    bool copies_stacks;         // of the events that leave that to it
    const struct event *ticker; // see ticker_choose(); or NULL
    bool ticks_have_stacks;     // which it is to copy
    bool filters;               // the events are open on whole CPUs: see sampler_can_filter()
    bool chooses_calls; // the only tracepoint with stacks is sys_enter, filtered by `passed_calls`
};

// See sampler_load_later().
struct late_program {
    const char *name, *tracepoint; // NULL if there is none
    const struct bpf *first;
    struct notes *notes;
    int closing; // an eventfd
    pthread_t thread;
    struct bpf bpf;
};

// Zero-initialise it.
struct sampler {
    struct bpf bpf;
    struct sampler_state *state; // shared with the program; NULL until it is loaded
    struct copier_tables tables; // likewise
    struct late_program late;
    struct bpf sequel, waker_sequel; // see sampler_load_sequel()
    bool copies_stacks, filters;
    bool is_old;     // it is the variant of bpf_old_sending.h
    u32 ticker;      // the index of that event, or NO_ID
    u32 call_exits;  // the index of the event that capture/syscalls/ writes those to, or NO_ID
    u32 wakeups;     // the same for capture/sleepers.h
    u64 tick_period; // of its timers, or 0 if that is the event's own
};

// Whether it can drop the samples of these events that are not the target's, in the kernel.
bool sampler_can_filter(const struct event_list *events, const struct target *target);

MUST_CHECK struct error *sampler_open(struct sampler *sampler, const struct event_list *events,
                                      const struct target *target, struct sampler_uses uses);
MUST_CHECK struct error *sampler_load(struct sampler *sampler, struct notes *notes);
// Call it before the counters start.
MUST_CHECK struct error *sampler_attach(struct sampler *sampler, struct counters *counters,
                                        struct rings *rings);
// Lets timers and counters go on to read Python's frames. It does nothing the second time.
MUST_CHECK struct error *sampler_load_sequel(struct sampler *sampler);
// Releases everything and zeroes the sampler.
void sampler_close(struct sampler *sampler);

// Whether the event at that index is sampled by tickers.
static inline bool sampler_ticks(const struct sampler *sampler, const struct event_list *events,
                                 u32 index)
{
    return sampler->state && sampler->ticker != NO_ID &&
           events->items[index].family == events->items[sampler->ticker].family;
}

// For the sampler's own files. Verifying a program that copies stacks takes as long as the rest of
// a start. This loads one a little later, on a thread, and attaches it to a raw tracepoint. A run
// that is over by then does without.
MUST_CHECK struct error *sampler_load_later(struct sampler *sampler, const char *name,
                                            const char *tracepoint, struct notes *notes);

// Only a program that is loaded has a descriptor.
static inline int sampler_program_fd(const struct sampler *sampler, const char *name)
{
    return bpf_program__fd(bpf_program_named(&sampler->bpf, name));
}

static inline int sampler_map_fd(const struct sampler *sampler, const char *name)
{
    return bpf_map__fd(bpf_map_named(&sampler->bpf, name));
}
