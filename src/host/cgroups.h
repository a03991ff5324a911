#pragma once

#include "base/error.h"

// Opens the directory of a cgroup, named by its path within the hierarchy that has the perf_event
// controller, as /proc/PID/cgroup shows it.
MUST_CHECK struct error *cgroup_open(const char *name, int *fd);
