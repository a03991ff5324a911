// From what the user wants timed to the events that start and end it.
#pragma once

#include "analysis/latency/latency.h"
#include "probes/program.h"
#include "record/recorder.h"

// Exactly one of the first four is given.
struct timing_request {
    const char *functions; // "parse,ns::f(int, int) len"
    string_vec syscalls;
    bool blocks;
    const char *from, *to;
    struct program_request program;
    string_vec key, by;
    u64 slowest, above;
    const char *flame;
    bool return_probes, no_split, lists_only;
};

// Adds the probes and events that it needs to `live`.
MUST_CHECK struct error *plan_live(struct latency_plan *plan, const struct timing_request *timing,
                                   struct record_request *live, struct notes *notes);
// For a recording that was made on that kind of machine.
MUST_CHECK struct error *plan_recorded(struct latency_plan *plan,
                                       const struct timing_request *timing, const char *machine);
// "parse", "block I/O"
const char *plan_subject(struct latency_plan *plan, const struct timing_request *timing);
