// Counts as they are shown: summed by place, scaled for the time they were not counted, averaged
// over runs, and set against each other.
//
//     struct count_table table = {.events = &events, .layout = {…}};
//     count_table_add(&table, round, NULL);   // once for each run
//     count_table_finish(&table);
#pragma once

#include "base/interner.h"
#include "base/statistics.h"
#include "capture/count_round.h"
#include "events/metrics.h"

// What a row stands for besides its event.
enum count_place {
    PLACE_ALL,
    PLACE_CPU,
    PLACE_THREAD,
    PLACE_CORE, // from here on, several CPUs
    PLACE_CACHE,
    PLACE_CLUSTER,
    PLACE_DIE,
    PLACE_SOCKET,
    PLACE_NODE,
};

struct count_layout {
    enum count_place place;
    bool split_pmus;    // a row for each core type or uncore box
    bool unscaled;      // give what was counted, not the estimate for the whole time
    bool busiest_first; // and leave out the threads that counted nothing
    bool hides_zeros;   // leave out the rows that were counted, and came to nothing
};

enum count_state {
    COUNT_UNSUPPORTED, // the machine does not have the event
    COUNT_NOT_COUNTED, // it never got a counter, or its task never ran
    COUNT_KNOWN,
};

// A figure derived from a row and its neighbours: "1.52 insn per cycle".
struct figure {
    double value;
    int decimals;
    bool is_percentage;
    const char *label;
    bool is_metric; // one that was asked for by name
};

struct count_row {
    const struct event *event; // the first of those that were added up
    const char *name;
    const char *place; // "CPU3", "S0-D0-C1", "nginx-412" or ""
    u64 rank;          // orders the places, and is equal only for the same one
    int cpus;          // how many went into it
    enum count_state state;
    struct series value;     // in the event's unit
    double enabled, running; // nanoseconds a run
    VEC(struct figure) figures;
};

struct count_table {
    const struct event_list *events;
    const metric_uses *metrics; // or NULL
    struct count_layout layout;

    VEC(struct count_row) rows;
    struct series elapsed, user, system; // seconds; the last two only if there was a command
    VEC(double) run_times;

    struct interner places;
    struct map row_at; // by place and event
};

// Adds a run: what was counted between an `earlier` round, or the start, and this one.
void count_table_add(struct count_table *table, const struct count_round *round,
                     const struct count_round *earlier);
// Puts the rows in order and derives their figures. Nothing can be added afterwards.
void count_table_finish(struct count_table *table);
// Empties the table, so that runs can be added again.
void count_table_clear(struct count_table *table);

// The percentage of the time for which a row was really counted.
static inline double count_coverage(const struct count_row *row)
{
    return row->running < row->enabled ? 100 * row->running / row->enabled : 100;
}

// What a place is called in headings and JSON keys: "cpu", "core" and so on.
const char *count_place_name(enum count_place place);

// How many decimals to show: none, unless the event's scale makes its count fractional.
static inline int count_decimals(const struct count_row *row)
{
    return row->event->scale == (double)(i64)row->event->scale ? 0 : 2;
}
