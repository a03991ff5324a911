#include "host/quotas.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "host/mounts.h"

struct cpu_hierarchy cpu_hierarchy_find(void)
{
    char *root = mount_point("cgroup", "cpu");
    return (struct cpu_hierarchy){root ?: mount_point("cgroup2", NULL), !root};
}

// Each line is ID:CONTROLLERS:PATH, and that of the unified hierarchy names no controllers.
char *cpu_cgroup_of(const struct cpu_hierarchy *hierarchy, pid_t tid)
{
    autofree char *text = hierarchy->root ? read_text("/proc/%d/cgroup", tid) : NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        for (char *name; line && (name = strsep(&controllers, ","));)
            if (streq(name, hierarchy->is_unified ? "" : "cpu"))
                return xstrdup(line);
    }
    return NULL;
}

bool cpu_quota_read(const struct cpu_hierarchy *hierarchy, const char *cgroup,
                    struct cpu_quota *quota)
{
    const char *root = hierarchy->root;
    i64 allowed, period;
    if (hierarchy->is_unified) {
        autofree char *limit = read_text("%s%s/cpu.max", root, cgroup);
        char *rest;
        allowed = strtoll(limit ?: "", &rest, 10); // "max" gives 0
        period = strtoll(rest, NULL, 10);
    } else {
        allowed = read_number(0, "%s%s/cpu.cfs_quota_us", root, cgroup);
        period = read_number(0, "%s%s/cpu.cfs_period_us", root, cgroup);
    }
    if (allowed <= 0 || period <= 0)
        return false;

    const char *key = hierarchy->is_unified ? "\nthrottled_usec " : "\nthrottled_time ";
    autofree char *counts = read_text("%s%s/cpu.stat", root, cgroup);
    i64 throttled = number_after(counts, key, -1);
    if (throttled >= 0)
        *quota = (struct cpu_quota){allowed * MICROSECOND, period * MICROSECOND,
                                    throttled * (hierarchy->is_unified ? MICROSECOND : 1)};
    return throttled >= 0;
}
