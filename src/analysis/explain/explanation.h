// Why a program took the time that it did: an account of all of it, and the few findings that
// matter. Each cost belongs to at most one finding, so their shares never add up to more than all.
//
//     stream ─ episodes.h ─ costs.h ─┬─ the account
//                                    └─ rules.h ─ findings
#pragma once

#include "analysis/explain/costs.h"

enum {
    FINDING_PERCENT_MIN = 10,
    FINDING_SITES_MAX = 2,
};

// A function's part in a finding, told by its heaviest line and what that mostly did.
struct finding_site {
    u64 time;
    enum activity activity;
    struct code_place place;
    const char *program;
    const char *callee; // or NULL
};

struct explained_finding {
    const struct finding_rule *rule;
    u64 time;
    u64 waking;    // of that, spent waiting for a CPU just after a wake-up
    char *summary; // a sentence without its full stop
    struct finding_site sites[FINDING_SITES_MAX]; // heaviest first
    size_t site_count;
    struct finding_site peer; // the thread at the other end, if `program` is set
};

struct explanation {
    struct costs costs;
    u64 account[ACTIVITY_COUNT];
    VEC(struct explained_finding) findings; // largest first
    bool is_too_brief;                      // to have any
    struct finding_site largest;            // of all functions, if its `time` is set
};

// See costs_build() for the arguments.
void explanation_build(struct explanation *explanation, const struct episodes *episodes,
                       const struct gauges *gauges, const struct cost_request *request);
void explanation_deinit(struct explanation *explanation);

// The name of its function, or NULL.
const char *explanation_function(const struct explanation *explanation, struct code_place place);
