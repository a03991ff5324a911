#pragma once

#include "base/error.h"

// Opens the directory of a cgroup, named by its path within the hierarchy that has the perf_event
// controller, as /proc/PID/cgroup shows it.
MUST_CHECK struct error *cgroup_open(const char *name, int *fd);
// Visits every cgroup of that hierarchy, with the id that samples have for it and its path there.
typedef void cgroup_visitor(const void *context, u64 id, const char *path);
void cgroups_visit(cgroup_visitor *visit, const void *context);
// The error for a cgroup that the kernel does not count by.
MAKES_ERROR struct error *cgroup_lacks_controller(const char *name);
