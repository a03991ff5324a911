// Names as a recording stores them, so that it needs no other file. See docs/format.md.
#pragma once

#include "symbols/frames.h"

// Puts the functions of `frames` from number `first` on.
void stored_put_functions(struct buffer *out, const struct frames *frames, size_t first);
// Puts the fingerprint of each binary that has frames.
void stored_put_fingerprints(struct buffer *out, const struct frames *frames);
// Puts the inlined calls and lines of the frames from number `first` on, in the images that
// `wanted` picks. Reads their debug data, and leaves out what is not done by `deadline`; returns
// false then.
bool stored_put_sources(struct buffer *out, const struct frames *frames, size_t first,
                        bool (*wanted)(struct image *image), u64 deadline);

// These hand what was put to the images it belongs to. They return false if it is damaged.
MUST_CHECK bool stored_get_functions(struct bytes bytes, struct images *images);
MUST_CHECK bool stored_get_fingerprints(struct bytes bytes, struct images *images);
MUST_CHECK bool stored_get_sources(struct bytes bytes, struct images *images);
