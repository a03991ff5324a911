#pragma once

#include "symbols/binary.h"

#include <elfutils/libdw.h>

// A libdw handle on a binary, or NULL if it has no usable DWARF. Each thread needs a handle of its
// own, and only one may be opening a handle on a binary at a time.
//
// libdw would inflate every compressed section, and cannot inflate zstd; so those that naming and
// unwinding read are inflated here, once, and the others are hidden from it.
Dwarf *dwarf_open(struct binary *binary);
