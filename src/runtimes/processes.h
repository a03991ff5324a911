// Between processes.c and walks.c.
#pragma once

#include "runtimes/runtimes.h"

// Attaches the reader if it had to wait, and renews its budget. False if it is not attached.
bool process_meets_sample(struct runtime_process *process, const struct sample *sample);
