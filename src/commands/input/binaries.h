// The binaries that a recording needs, with their build ids.
#pragma once

#include "perfdata/features.h"
#include "stream/recording.h"

typedef VEC(struct build_id_entry) build_id_vec; // the paths belong to the recording

// With `only_hit`, those that samples were taken in. That, or a file without a list, takes reading
// the recording to its end.
MUST_CHECK struct error *list_binaries(build_id_vec *binaries, struct recording *recording,
                                       bool only_hit);
