// What OProfile's four commands share on the command line.
#pragma once

#include "commands/cli/command.h"
#include "events/event.h"

// Zero-initialise it.
struct op_common {
    bool version, usage;
    int verbosity;
};

// For an OPTION_GROUP on a `struct op_common`: -v, and the other names for --help.
extern const struct option op_common_options[];
// For a command's -V, on its `verbosity`. Any level asks for all the details.
option_parser option_op_verbose;

// Acts on those options. Sets `done` if that was all that was asked for.
MUST_CHECK struct error *op_common_apply(struct invocation *call, const struct op_common *common,
                                         bool *done);

// Adds "NAME:COUNT[:UNITMASK[:KERNEL[:USER]]],…", where COUNT is there only for `sampling`.
MUST_CHECK struct error *op_events_parse(struct event_list *events, const char *text,
                                         bool sampling);
