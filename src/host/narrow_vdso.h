#pragma once

#include "base/base.h"

// A copy of the vdso that this kernel gives 32-bit x86 programs, for the caller to free; or NULL.
void *host_narrow_vdso(size_t *size);
