// Java's frames, from a HotSpot VM.
//
// They all lie on the thread's stack, so they are found by taking part in the native walk. What is
// read from the process is only what describes them: layout.h has where things are, blobs.h the
// compiled code, methods.h the names and lines, and step.h the walk.
#pragma once

#include "runtimes/reader.h"

extern const struct runtime_reader hotspot_reader;
