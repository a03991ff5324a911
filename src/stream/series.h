// The files of one run of `record --switch-output`, read as the one recording that they would have
// been. What began in one file and ended in the next is then whole.
#pragma once

#include "stream/recording.h"

// Like recording_open(), for two files or more, oldest first. Files of different runs are refused
// here; one that is missing between two others is an error once the second has been read.
MUST_CHECK struct error *recording_open_series(struct recording *recording, const string_vec *paths,
                                               const struct stream_options *options,
                                               struct notes *notes);

// ---- For stream/recording.c

// Puts the later files after `recording->records`, and their times and build ids in its header.
MUST_CHECK struct error *series_open(struct recording *recording, const string_vec *paths);
// Does nothing if the recording is of one file.
void series_close(struct recording *recording);
