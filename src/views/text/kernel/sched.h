// The tables of `stethos sched`, in perf's layout or as JSON.
#pragma once

#include "analysis/sched/history.h"
#include "analysis/sched/latency.h"
#include "stream/recording.h"
#include "views/table.h"

extern const struct table_column latency_columns[];
struct delay_style {
    string_vec order;
    bool histogram;      // of all the delays
    bool row_histograms; // and of each row's
};

void print_latencies(struct sheet *sheet, struct latencies *latencies,
                     const struct delay_style *style);

void write_sched_flaws(struct json *json, const struct sched_flaws *flaws);

struct timehist_style {
    bool summary_only, with_summary;
    bool wakeups, migrations, next, cpu_visual, state, priority, pre_migrations;
    bool stacks;
    u64 max_stack;
};

// These read the recording, and print as they go. JSON is an object on each line.
MUST_CHECK struct error *print_timehist(struct output *out, bool as_json,
                                        const struct timehist_style *style, struct history *history,
                                        struct recording *recording);

struct map_style {
    bool compact, fuzzy;
    int_vec cpus, coloured_cpus, coloured_tids;
    string_vec names;
};

MUST_CHECK struct error *print_sched_map(struct output *out, bool as_json,
                                         const struct map_style *style, struct scheduler *scheduler,
                                         struct recording *recording);

// How many CPUs the recorded machine had; at least one.
int recorded_cpu_count(const struct recording *recording);
