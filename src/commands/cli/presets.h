// A `record` subcommand is `stethos record` with events chosen for it.
//
//     static struct error *choose(struct record_request *request, void *settings)
//     {
//         return preset_add(request, "sched:sched_switch", PRESET_NEEDED);
//     }
//
//     static struct error *run(struct invocation *call) // its options are `record_options`
//     {
//         return record_with_preset(call, &(struct record_settings){0}, choose);
//     }
#pragma once

#include "commands/cli/input_options.h"
#include "commands/cli/record_options.h"

// A subcommand that has options of its own makes this the first member of its settings.
struct record_settings {
    struct record_request request;
};

extern const struct option record_options[];
// Those of them that set nothing: what they ask for is always so, or they are refused.
extern const struct option record_settled_options[];

// Parses the words, lets `preset` add to the request, and records.
MUST_CHECK struct error *record_with_preset(struct invocation *call,
                                            struct record_settings *settings,
                                            record_preset *preset);
// Records into a file that has no name, and gives the path by which it can be read.
MUST_CHECK struct error *record_unnamed(struct invocation *call, struct record_request *request,
                                        int *fd, char **path);

enum preset_wish {
    PRESET_NEEDED = 1 << 0,        // a kernel that lacks it is an error; otherwise it is left out
    PRESET_NO_STACKS = 1 << 1,     // whatever -g says
    PRESET_KERNEL_STACKS = 1 << 2, // unless -g or --call-graph says otherwise
};

// Adds a tracepoint, unless the user has. `wishes` are of enum preset_wish.
MUST_CHECK struct error *preset_add(struct record_request *request, const char *name,
                                    unsigned wishes);
bool kernel_has_tracepoint(const char *name);
// Adds what analysis/activity/activity.h needs: waits, and a clock. It adds nothing for -C and -G,
// where a thread that ran elsewhere would seem to wait.
MUST_CHECK struct error *preset_add_activity(struct record_request *request);

// For a preset whose `all_cpus` is on from the start: lets -p, -t and -u take its place.
void preset_narrow_target(struct target_request *target);

// Fails unless the recording has this tracepoint, naming the command, such as "sched record", that
// records it. A pipe that has not been read yet passes, since its events are not known.
MUST_CHECK struct error *need_tracepoint(const struct stream *stream, const char *name,
                                         const char *recorder);
