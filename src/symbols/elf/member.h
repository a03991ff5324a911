// An ELF file that is mapped straight from inside another file, as Android does from a zip archive.
#pragma once

#include "symbols/elf/binary.h"

// The member whose code is mapped from `offset`, with its `base` set. Fails as binary_open() does.
struct binary *binary_open_member(const char *path, u64 offset);
