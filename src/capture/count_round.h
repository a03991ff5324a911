// What counting yields: the running totals of every counter at one moment. They come from the
// kernel (counting.h) or from a file (record/counts/file.h).
#pragma once

#include "capture/counters.h"
#include "host/cpus.h"
#include "host/tasks.h"

struct count_tally {
    u32 event;
    int cpu;   // or -1
    pid_t tid; // or -1
    char comm[16];
    u64 id;
    struct reading reading;
};

struct count_round {
    VEC(struct count_tally) tallies; // the same ones, in the same order, in each round of a run
    cpu_place_vec topology;          // by CPU number; may stop short
    bool ends_interval, ends_run;
    u64 time;             // since the run began
    u64 elapsed;          // the part of that for which the events were switched on
    bool knows_residence; // an event of one core type is not `enabled` while on another
    bool has_usage;
    struct cpu_time usage; // of the command, once it has ended
};

typedef struct error *count_listener(void *context, const struct count_round *round);

// Keeps in `earlier` what the next round is measured from.
static inline void count_round_keep(struct count_round *earlier, const struct count_round *round)
{
    earlier->elapsed = round->elapsed;
    earlier->tallies.count = earlier->topology.count = 0;
    vec_each (place, &round->topology)
        vec_push(&earlier->topology, *place);
    vec_each (tally, &round->tallies)
        vec_push(&earlier->tallies, *tally);
}

static inline void count_round_free(struct count_round *round)
{
    vec_free(&round->tallies);
    vec_free(&round->topology);
}
