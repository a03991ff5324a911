// The JSON of `perf data convert --to-json`: one object with the headers and every sample.
#pragma once

#include "stream/filter.h"
#include "stream/recording.h"
#include "views/output.h"

// Runs the recording's stream, and counts the samples that it wrote.
MUST_CHECK struct error *export_perf_json(struct output *out, struct recording *recording,
                                          const struct filter *filter, u64 *samples);
