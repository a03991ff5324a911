// The probes that the kernel has: tracefs's kprobe_events and uprobe_events. Everyone on the
// machine shares them, so these files are only ever appended to.
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "probes/probe.h"

// A probe of a group "stethos_PID" lasts as long as that process. Nobody else may use such a name.
#define TEMPORARY_GROUP "stethos_"
// The process that a group belongs to, or 0.
int temporary_owner(const char *group);

// Appends them, after removing the temporary ones whose owners are dead.
MUST_CHECK struct error *registry_read(struct probes *probes);
// Adds those that are not `is_added`, or none if that fails. A request for many places in the
// kernel does without those that may not be probed: they leave the list, with a warning.
MUST_CHECK struct error *registry_add(struct probes *probes, struct notes *notes);
// Removes the event that a probe is part of.
MUST_CHECK struct error *registry_remove(const struct probe *probe);
// Fails unless we could add a probe of that kind.
MUST_CHECK struct error *registry_check(bool in_kernel);
