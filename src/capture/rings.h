// The kernel's ring buffers. Each CPU has one for samples, and if memory allows, a small one for
// the records that track tasks and mappings. A full ring drops whatever comes next, and so a flood
// of samples cannot cost any of those.
//
// Each belongs to a dummy event of our own, and the real events are sent into it. So a ring exists
// before them, which lets them be fitted to its size, and stays when the tasks they follow exit.
#pragma once

#include "base/block.h"
#include "capture/capacity.h"
#include "capture/counters.h"

struct ring {
    int fd;
    int cpu;
    struct perf_event_mmap_page *control;
    const u8 *data;
    size_t size;
    u64 piece_id;  // of the event that BPF sends copies of stacks through, or 0
    u64 rescue_id; // likewise for the samples that it rescues: see capture/sampler/tickers.h
};

typedef VEC(struct ring) ring_vec;

struct rings {
    ring_vec list;     // by CPU
    ring_vec tracking; // as many, or none
    size_t size;       // of the data of those in `list` where the target may run
};

struct ring_request {
    struct ring_sizes sizes;
    const int_vec *target_cpus; // which get the usual size; NULL for all
    bool exact;                 // fail instead of settling for less
    int clock;                  // the same as the events'
};

// Zero-initialise `rings`, and close them whether or not this works.
MUST_CHECK struct error *rings_open(struct rings *rings, const int_vec *cpus,
                                    struct ring_request request);
MUST_CHECK struct error *rings_connect(const struct rings *rings, const struct counters *counters);
void rings_close(struct rings *rings);

// Calls `accept` with each record that is in a ring, then gives its room back to the kernel.
// `spare` has room for one record, and is where one that wraps around is put together.
void ring_consume(const struct ring *ring, u8 *spare,
                  void (*accept)(void *context, const u8 *record, size_t size), void *context);
