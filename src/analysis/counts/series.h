// The statistics of repeated measurements.
#pragma once

#include "base/base.h"

// Zero-initialise one.
struct series {
    u64 count;
    double mean;
    double squares; // the sum of squared distances from the mean
};

void series_add(struct series *series, double value);
// The standard error of the mean; 0 for fewer than two values.
double series_error(const struct series *series);
// The same as a percentage of the mean, which perf shows after "+-".
double series_noise(const struct series *series);

// One mean over another, with its 95% confidence interval. What cannot be known is NaN.
struct ratio {
    double value, low, high;
};

struct ratio series_ratio(const struct series *above, const struct series *below);
