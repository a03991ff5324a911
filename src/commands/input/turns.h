// Records commands one run at a time, each into a file that lasts until the next. Zero-initialise
// all but the first two.
#pragma once

#include "base/error.h"

struct turns {
    const char *events; // as for -e, or NULL
    bool stacks;

    char *directory;
    char *path; // of the latest recording
};

// Fails if the command does, since its time then means nothing. Its output goes to standard error.
MUST_CHECK struct error *turns_record(struct turns *turns, const char *command);
void turns_deinit(struct turns *turns);
