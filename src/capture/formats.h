// The formats of those events in a list that are tracepoints.
#pragma once

#include "events/event.h"
#include "events/tracepoint.h"
#include "perfdata/header.h"

MUST_CHECK struct error *load_formats(struct tracepoints *formats, const struct event_list *events);
// Adds them to a recording.
MUST_CHECK struct error *describe_formats(struct header *header, const struct tracepoints *formats);
// Loads the formats and adds them to a recording. A recording of counts has no fields, but perf
// would not open it without them.
MUST_CHECK struct error *describe_tracepoints(struct header *header,
                                              const struct event_list *events);
