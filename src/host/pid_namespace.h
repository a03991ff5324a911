#pragma once

#include "base/base.h"

#include <sys/stat.h>

// Whether our process ids differ from those that tracepoints and BPF programs see. `identity` is
// then our namespace's.
static inline bool in_own_pid_namespace(struct stat *identity)
{
    const ino_t initial = 0xeffffffc;
    return stat("/proc/self/ns/pid", identity) == 0 && identity->st_ino != initial;
}
