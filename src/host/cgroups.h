#pragma once

#include "base/error.h"

// Opens the directory of a cgroup, named by its path within the hierarchy that has the perf_event
// controller, as /proc/PID/cgroup shows it.
MUST_CHECK struct error *cgroup_open(const char *name, int *fd);
// The error for a cgroup that the kernel does not count by.
MAKES_ERROR struct error *cgroup_lacks_controller(const char *name);
