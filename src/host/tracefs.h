// tracefs, the directory in which the kernel describes its tracepoints: under
// events/SYSTEM/NAME/ each has an `id` and a `format`. As in perf, TRACEFS_PATH names another tree.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define TRACEFS_HOME "/sys/kernel/tracing"

// Gives its path, for the caller to free. If it is mounted nowhere and we may, mounts it at
// TRACEFS_HOME. An error says what would make it readable.
MUST_CHECK struct error *tracefs_find(char **root);
// The same, but changes nothing. The error's number is ENOENT if it only needs mounting.
MUST_CHECK struct error *tracefs_find_mounted(char **root);

// Adds "system:name" for each tracepoint that matches both shell patterns, in order.
void tracefs_match(const char *root, const char *system, const char *name, string_vec *found);
