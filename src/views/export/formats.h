// The formats of other tools. docs/export.md says what goes where.
#pragma once

#include "analysis/execution.h"
#include "profile/timeline.h"
#include "views/output.h"

// profile.proto, for pprof, Pyroscope and Parca. The caller compresses it.
void export_pprof(struct output *out, const struct timeline *timeline);
void export_speedscope(struct output *out, const struct timeline *timeline);
// The Firefox Profiler's processed format.
void export_firefox(struct output *out, const struct timeline *timeline);
// Trace events, for Perfetto and chrome://tracing.
void export_chrome(struct output *out, const struct timeline *timeline);

// ---- For compilers

// LLVM's sample profile, as text. It fails if the binary's debug data is not enough.
MUST_CHECK struct error *export_llvm(struct output *out, const struct execution *execution);
// BOLT's .fdata. It fails if the binary is stripped.
MUST_CHECK struct error *export_bolt(struct output *out, const struct execution *execution);
