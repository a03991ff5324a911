// The CPU quotas of cgroups, in either version of the hierarchy.
#pragma once

#include "base/base.h"

#include <sys/types.h>

struct cpu_hierarchy {
    char *root; // where the cpu controller is mounted, or NULL
    bool is_unified;
};

// In nanoseconds.
struct cpu_quota {
    u64 quota, period;
    u64 throttled; // so far, added up over the CPUs
};

// The caller frees its `root`.
struct cpu_hierarchy cpu_hierarchy_find(void);
// The path of a task's cgroup below the root, for the caller to free; or NULL.
char *cpu_cgroup_of(const struct cpu_hierarchy *hierarchy, pid_t tid);
// False if the cgroup is gone or has no quota of its own. Its ancestors' quotas bind it too.
MUST_CHECK bool cpu_quota_read(const struct cpu_hierarchy *hierarchy, const char *cgroup,
                               struct cpu_quota *quota);
