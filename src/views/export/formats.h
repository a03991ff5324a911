// A finished timeline in the formats of other tools. docs/export.md says what goes where.
#pragma once

#include "profile/timeline.h"
#include "views/output.h"

// profile.proto, for pprof, Pyroscope and Parca. The caller compresses it.
void export_pprof(struct output *out, const struct timeline *timeline);
void export_speedscope(struct output *out, const struct timeline *timeline);
// The Firefox Profiler's processed format.
void export_firefox(struct output *out, const struct timeline *timeline);
// Trace events, for Perfetto and chrome://tracing.
void export_chrome(struct output *out, const struct timeline *timeline);
