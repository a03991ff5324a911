// The header of a new recording: its events, and the machine and command that made it.
#pragma once

#include "base/error.h"
#include "capture/counters.h"
#include "events/tracepoint.h"
#include "perfdata/header.h"

// Adds the events as they were opened.
void describe_events(struct header *header, const struct counters *counters);
// Adds the features that name the machine and the command line.
void describe_host(struct header *header, char *const *command_line);
// Adds the features that the events call for: tracepoint formats, the clock, branch stacks.
MUST_CHECK struct error *describe_sampling(struct header *header, const struct event_list *events,
                                           const struct tracepoints *formats);
