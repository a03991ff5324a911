// The table of what explain can find. To add a finding, add a row to it in rules.c.
//
// The rules are tried in order. Each gathers the costs that it matches into groups, and a group
// that is large enough becomes a finding. The costs of smaller groups are left to later rules.
#pragma once

#include "analysis/explain/explanation.h"

enum cost_grouping {
    GROUP_ALL,
    GROUP_BY_FUNCTION,
    GROUP_BY_PROGRAM,
    GROUP_UNDER_CALLER, // one group: those below the innermost function that has enough below it
};

// What a rule has gathered, for it to put into words.
struct cost_group {
    const struct explanation *explanation;
    const struct explained_finding *finding; // all but its summary
    const struct cost *heaviest;
    const char *program; // with the most time
    const char *syscall; // likewise, or NULL
    u64 episodes, whole; // as in a cost, of those that are not WAKING_UP
    u64 wake_ups;
};

// What the command that shows more is given.
enum more_input {
    MORE_OF_RECORDING,  // the recording if there is one, or else --wall and the target
    MORE_OF_TARGET,     // the command or the processes, to measure them again; this takes root
    MORE_OF_OWN_TARGET, // the same, for a command that any user may run
    MORE_OF_MACHINE,    // nothing; this takes root
};

struct finding_rule {
    const char *name; // in JSON; NULL after the last rule
    bool (*matches)(const struct costs *costs, const struct cost *cost);
    enum cost_grouping grouping;
    void (*summarise)(struct buffer *out, const struct cost_group *group);
    const char *peer; // how the thread at the other end is introduced, or NULL to leave it out
    const char *more; // the stethos command that shows more; NULL for the flame graph
    enum more_input more_input;
    unsigned percent_min; // if more than FINDING_PERCENT_MIN
};

extern const struct finding_rule finding_rules[];

// "disk", for JSON.
const char *activity_key(enum activity activity);
// "waiting for a CPU", for the account.
const char *activity_heading(enum activity activity);
// "Waiting for the disk in", to go before a function.
const char *activity_phrase(enum activity activity);
