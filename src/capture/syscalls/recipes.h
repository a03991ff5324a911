// From the tables of system calls to what the BPF program copies for each.
#pragma once

#include "arch/syscalls/choice.h"
#include "capture/syscalls/tap_shared.h"

// `recipes` must be zeroed.
void write_recipes(struct tap_recipes *recipes, const struct syscall_choice *choice);
