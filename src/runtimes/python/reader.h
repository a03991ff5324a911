// CPython, 3.8 to 3.15. Its frames are not on the C stack, so they must be read at the sample.
#pragma once

#include "runtimes/reader.h"

extern const struct runtime_reader python_reader;

// These are for a process that scans its own frames, and take NULL or any other runtime too.

// What a scan needs to know; NULL unless it is a Python that can be read.
const struct python_target *python_target_of(const struct runtime_process *process);
// Call it before each walk, with the notes that the process made.
void python_give_notes(struct runtime_process *process, struct bytes notes);
