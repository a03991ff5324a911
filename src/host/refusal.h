// Turns a failed perf_event_open, of which the kernel gives only an errno, into a cause and the
// smallest fix.
#pragma once

#include "host/permissions.h"

struct refusal {
    int number; // the errno
    const struct perf_event_attr *attr;
    pid_t tid; // -1 for a whole CPU
    bool in_group;
};

MAKES_ERROR struct error *refusal_explain(const struct refusal *refusal);
// Whether the errno means that the machine lacks the event, and not that we may not have it.
bool refusal_means_unsupported(int number);
