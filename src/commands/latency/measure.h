// What `latency` does, for a command that shows the times in its own way.
#pragma once

#include "commands/cli/record_options.h"

// Gives `on_time` the length of each call, in nanoseconds. It warns if there is none.
MUST_CHECK struct error *time_kernel_function(struct invocation *call, const char *function,
                                              const struct record_request *request,
                                              void (*on_time)(void *context, u64 nanoseconds),
                                              void *context);
