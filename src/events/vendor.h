// The CPU maker's own event names, such as inst_retired.any_p, from libpfm4. The library is large
// and slow to start, so it is loaded only when a name is not found anywhere else.
#pragma once

#include "events/event.h"

// Whether libpfm4 is installed.
bool vendor_events_available(void);

// Sets the type and config, and any privilege levels that the name asks for. False if the name is
// unknown; then `objection`, if libpfm4 knows the event but not the rest, is its static reason.
bool vendor_event_encode(const char *name, struct perf_event_attr *attr, const char **objection);

// Calls `visit` for each event of this CPU, and for each of its unit masks as "event.mask".
typedef void vendor_visitor(void *context, const char *pmu, const char *name,
                            const char *description);
void vendor_events_each(vendor_visitor *visit, void *context);
