#pragma once

#include "base/base.h"

// Where sysfs is. As in perf, SYSFS_PATH names another tree, which is how events are encoded for
// hardware that is not here.
static inline const char *sysfs_root(void)
{
    const char *path = getenv("SYSFS_PATH");
    return path && *path ? path : "/sys";
}
