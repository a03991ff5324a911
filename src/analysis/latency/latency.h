// Pairs the events that start something with those that end it, and sums up the time between.
// It is fed in time order, by a live recorder or from a file alike.
#pragma once

#include "analysis/latency/bands.h"
#include "analysis/latency/insides.h"
#include "arch/syscalls/choice.h"
#include "base/statistics.h"
#include "events/tracepoint.h"
#include "stream/stream.h"

enum {
    LATENCY_FIELDS_MAX = 8,
    LATENCY_GROUPS_MAX = 10000, // the rest are lumped together
    LATENCY_PENDING_MAX = 1 << 20,
    LATENCY_SLOWEST_MAX = 1000,
};

enum latency_kind {
    LATENCY_OF_EVENTS,
    LATENCY_OF_CALLS,
    LATENCY_OF_SYSCALLS,
    LATENCY_OF_BLOCKS
};

struct latency_edge {
    const char *event;    // a glob, with or without the system
    const char *function; // for calls: which; an end goes only with a start of the same
    bool is_end;
};

// A field of the tracepoint; or else tid, pid, cpu, comm, function or syscall.
struct latency_field {
    const char *shown;
    const char *names[2]; // at the start and at the end
};

typedef VEC(struct latency_field) latency_field_vec;

struct latency_plan {
    enum latency_kind kind;
    VEC(struct latency_edge) edges;
    latency_field_vec key, by;
    struct syscall_choice syscalls;
    bool has_own_key;      // the user's, so a start and its end need not be in one thread
    bool is_of_goroutines; // known beforehand, as it is for a live function
    size_t slowest;
    u64 above;   // what takes longer is slow; 0 for everything
    bool splits; // the time of each, if the events allow that
    bool pools;  // those splits, for the slow ones and for the fast ones
    struct arena arena;
};

struct latency_group {
    const char *values; // for each field of `by`, a string with its NUL
    struct distribution times;
    u64 bands[BANDS]; // how many are in each
};

struct span_of_time {
    struct start start;
    u64 end;
    const char *values; // its group's
    enum pace pace;
};

struct field_text {
    const char *name;
    char *value;
    bool is_string;
};

typedef VEC(struct field_text) field_text_vec;

struct slow_span {
    struct span_of_time span;
    field_text_vec fields[2]; // of its start and of its end, apart from those of --by
    struct time_split split;
};

// Fill in the first four fields and zero the rest. `on_span` is optional.
struct latency {
    const struct latency_plan *plan;
    struct stream *stream;
    void (*on_span)(void *context, const struct span_of_time *span);
    void *context;

    VEC(struct latency_group) groups;
    VEC(struct slow_span) slowest; // in order, slowest first
    u64 spans, unended, unstarted;
    u64 counts[PACE_COUNT], totals[PACE_COUNT];
    bool is_split;           // once bound
    const char *why_unsplit; // if the plan splits, but that cannot be done; else NULL
    struct insides insides;  // its activity has the stacks, split or not

    // The rest is private.
    VEC(struct latency_binding) bindings;
    struct pending pending;
    struct interner start_values, group_values;
    struct buffer scratch;
    bool by_goroutine;
};

// Checks that the stream's events include starts and ends, with the fields that the plan needs.
MUST_CHECK struct error *latency_bind(struct latency *latency);
void latency_see(struct latency *latency, const struct moment *moment);
// Counts what has not ended, and puts the groups in order of their total time.
void latency_finish(struct latency *latency);
void latency_deinit(struct latency *latency);
void latency_plan_deinit(struct latency_plan *plan);

static inline u64 span_length(const struct span_of_time *span)
{
    return span->end - span->start.time;
}
