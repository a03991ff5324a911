// The options of record, which flame shares when it runs a command.
#pragma once

#include "commands/cli/command.h"
#include "record/recorder.h"

// For an OPTION_GROUP on a `struct record_request`: the rate and the stacks.
extern const struct option sampling_options[];
// --off-cpu and --wall.
extern const struct option waiting_options[];
// For the same: those, waiting, and the target.
extern const struct option rate_options[];
// For the same: what else a sample holds.
extern const struct option sample_field_options[];
// For the same: where the recording goes.
extern const struct option record_output_options[];
option_parser option_realtime;
#define OPTION_REALTIME(field)                        \
    OPTION_PARSED('r', "realtime", field, "PRIORITY", \
                  "Empty the kernel's buffers at this real-time priority", option_realtime)
option_parser option_ring_size;    // u64: bytes
option_parser option_milliseconds; // u64, in nanoseconds

option_parser option_call_graph; // struct sampling_request
option_parser option_stacks;     // the same, for -g

// invocation_parse(), which also takes perf's old "-g dwarf", and checks the request.
MUST_CHECK struct error *record_parse(struct invocation *call, void *settings,
                                      struct record_request *request);
// Adds a command's own events to a request whose options have been parsed into `settings`.
typedef struct error *record_preset(struct record_request *request, void *settings);
// record_parse(), with a preset or NULL.
MUST_CHECK struct error *record_parse_preset(struct invocation *call, void *settings,
                                             struct record_request *request, record_preset *preset);
// Prints the quality line of a recorder that has run.
void say_quality(struct invocation *call, const struct quality *quality);
