// What perf calls its build options. Programs that call perf look for these lines, so each says
// whether what perf does with that library can be had here.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct perf_feature {
    const char *name, *macro;
    bool present;
};

// By its name or its macro, in any case; or NULL.
const struct perf_feature *perf_feature_named(const char *name);
void put_perf_feature(struct buffer *text, const struct perf_feature *feature);
MUST_CHECK struct error *print_perf_features(void);
