// Tells binaries apart by their contents. Some have no build id, and some share one: BOLT gives its
// output that of its input, and a linker can be told which to write.
#pragma once

#include "symbols/elf/binary.h"

// A hash of its code, which stripping does not change; 0 for a file that has only debug data.
// Without a build id all that is loaded counts, and with one a sample of the code.
u64 binary_fingerprint(const struct binary *binary);
// The name that the cache keeps a binary under if its build id will not do.
struct build_id fingerprint_as_id(u64 fingerprint);

// Whether `debug`, a whole binary or only its debug data, agrees with all that `binary` says of
// itself: its code, where that lies, and the functions in its symbol table.
bool binary_is_described_by(const struct binary *binary, const struct binary *debug);
