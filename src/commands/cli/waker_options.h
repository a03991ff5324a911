// --wakers and --critical-path, which look beyond the waits of a recording.
#pragma once

#include "commands/cli/command.h"
#include "stream/filter.h"
#include "stream/recording.h"

extern const struct option waker_options[]; // for an OPTION_GROUP on a `struct filter`

#define OPTION_WAKERS(filter) OPTION_GROUP(waker_options, filter, "What threads were waiting for")

// The one that was given, or NULL.
static inline const char *waker_option(const struct filter *filter)
{
    return filter->critical_path ? "--critical-path" : filter->wakers ? "--wakers" : NULL;
}

// Makes a recording that has just been opened from `path` ready for them, or says why it cannot be.
MUST_CHECK struct error *prepare_wakers(const struct filter *filter, struct recording *recording,
                                        const char *path, struct notes *notes);
