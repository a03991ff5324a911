// From a labelled profile to a recording in memory, which every command can read.
#pragma once

#include "profile/labelled/labelled.h"

// A row becomes one record however many samples it has (stream/summary.h), and times count from
// 1970. Threads are known only by name, so they get ids that no kernel gives. Close the recording
// whether or not this works.
MUST_CHECK struct error *labelled_replay(const struct labelled_profile *profile, const char *name,
                                         struct recording *recording,
                                         const struct stream_options *options, struct notes *notes);
