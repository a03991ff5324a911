// Tells the sampler's BPF program which processes run CPython.
#pragma once

#include "capture/sampler/sampler.h"
#include "symbols/elf/binary.h"

// Covers every process that runs this program, from its first instruction. `target` has link
// addresses. Returns false if the file is a library.
bool python_enlist_program(struct sampler *sampler, const struct binary *program,
                           const struct python_target *target);
// Covers one process and the children that it forks. `target` has that process's addresses. Returns
// the key for python_discharge(), or 0 if it did not work.
u64 python_enlist_family(struct sampler *sampler, i32 pid, const struct python_target *target);
void python_discharge(struct sampler *sampler, u64 key);
