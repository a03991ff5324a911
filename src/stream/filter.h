// Which samples a report is about. Zero-initialise it; commands/cli/input_options.h fills it in.
#pragma once

#include "stream/shape.h"
#include "stream/stream.h"
#include "stream/time_span.h"

struct filter {
    string_vec comms, dsos, symbols;
    int_vec pids, tids, cpus;
    time_span_vec spans;
    const char *time_text;
    const char *switch_on, *switch_off; // events between which samples count; either may be NULL
    bool shows_switches;                // those events' own samples count too
    bool hides_unresolved;
    string_vec where;   // conditions on labels, which only a source of sums has, and applies itself
    bool wakers;        // sleeps come whole, and their stacks go on into their wakers'
    bool critical_path; // the same, cut to the stream's `path`; `pids` and `tids` only chose that
    struct shape shape; // for the samples that pass all that: see stream/shaping.h
    // Of all recordings that it has been fitted to, by the first one's clock.
    struct time_range range;
};

static inline bool filter_shows_wakers(const struct filter *filter)
{
    return filter->wakers || filter->critical_path;
}

// Whether it has criteria that need every sample in turn, or its name: see filter_admits().
static inline bool filter_has_gates(const struct filter *filter)
{
    return filter->switch_on || filter->switch_off || filter->hides_unresolved;
}

// A sample that this keeps out is as if never taken. `is_flipped` starts false, and belongs to it.
bool filter_admits(const struct filter *filter, struct frames *frames, const struct moment *moment,
                   bool *is_flipped);

// Whether it lets every sample through.
bool filter_is_empty(const struct filter *filter);
void filter_deinit(struct filter *filter);

// See time_spans_parse().
MUST_CHECK struct error *filter_parse_time(struct filter *filter, const char *text);
// Fits the filter to a recording, or says why it cannot apply. In one that `continues` those before
// it, offsets count from the start of the first.
MUST_CHECK struct error *filter_prepare(struct filter *filter, const struct header *header,
                                        bool continues);
// Whether the recording that it was last fitted to is known to have nothing within its times.
bool filter_misses(const struct filter *filter, const struct header *header);

// A sample outside the chosen times and CPUs is as if never taken. One that the other criteria
// leave out still counts towards the total that percentages refer to.
bool filter_covers(const struct filter *filter, const struct sample *sample);
// The same, but a wait is covered as far as it lies within the times: its period is cut to that,
// and it ends where its last such part does.
bool filter_clip(const struct filter *filter, struct sample *sample);
// Clips any stretch of time in the same way, given by its end and its length.
bool filter_clip_wait(const struct filter *filter, u64 *end, u64 *length);
bool filter_selects_task(const struct filter *filter, const char *comm, i32 pid, i32 tid);
bool filter_selects(const struct filter *filter, struct frames *frames,
                    const struct moment *moment);
