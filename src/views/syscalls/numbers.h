// The types that are not followed: plain numbers, flags, signals and the like.
#pragma once

#include "views/syscalls/pen.h"

// `value` may have stray bits above the type's size.
void write_number(struct value_writer *pen, const char *name, const struct type *type, enum abi abi,
                  u64 value);
