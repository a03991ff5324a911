// Probes for one run. They are removed when the program exits; if it is killed, by a child that
// waits for just that; and if both are, by the next run that has to do with probes.
#pragma once

#include "events/event.h"
#include "probes/define.h"

// Checks that probes of that kind can be added, and starts that child. It keeps a copy of our
// memory, so call this before opening the program.
MUST_CHECK struct error *temporary_probes_prepare(bool in_kernel);

// After that, defines and adds the probes of a request, and appends them to `probes` and their
// events to `events`, which are named as --add would have named them. `options` needs no group.
MUST_CHECK struct error *temporary_probes_add(struct probes *probes, struct program *program,
                                              const struct probe_request *request,
                                              struct probe_options options,
                                              struct event_list *events);

// Whether an event is one of uprobe:PATH:PROBE, kprobe:PROBE and their kin.
bool names_probe(const char *text);
// event_list_parse(), which also takes those.
MUST_CHECK struct error *event_list_parse_with_probes(struct event_list *list, const char *text,
                                                      struct notes *notes);
