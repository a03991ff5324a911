// The BPF programs that are loaded, which only the privileged may list.
#pragma once

#include "base/base.h"

// Calls `visit` for each compiled function, with the name that the kernel gives it.
void host_each_bpf_function(void (*visit)(const void *context, const char *name, u64 start,
                                          u32 size),
                            const void *context);
