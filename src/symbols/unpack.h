// Whole files packed with xz, zstd or gzip: kernel modules, and the symbols in .gnu_debugdata.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

#define UNPACKED_MOST GIB

// Fills an empty buffer. False if the bytes are none of those, damaged, or unpack to too much.
MUST_CHECK bool unpack(struct bytes packed, struct buffer *plain);
