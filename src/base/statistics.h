// Means, their errors and percentiles. Every command gets these here, so that all define them
// alike.
#pragma once

#include "base/vec.h"

// ---- Means

// The mean and variance of repeated measurements, in constant memory. Zero-initialise one.
struct series {
    u64 count;
    double mean;
    double squares; // the sum of squared distances from the mean
};

// Welford's method, which does not lose small differences between large values.
static inline void series_add(struct series *series, double value)
{
    double step = value - series->mean;
    series->mean += step / (double)++series->count;
    series->squares += step * (value - series->mean);
}

// The standard error of the mean; 0 for fewer than two values.
double series_error(const struct series *series);
// The same as a percentage of the mean, which perf shows after "+-" and calls stddev.
double series_noise(const struct series *series);

// One mean over another, with its 95% confidence interval. What cannot be known is NaN.
struct ratio {
    double value, low, high;
};

struct ratio series_ratio(const struct series *above, const struct series *below);

// ---- Percentiles
//
// Percentiles are by nearest rank: the result is the smallest value such that at least `share` of
// the values, from 0 to 1, are no greater. It is 0 if there are no values.

void sort_u64s(u64_vec *values);
// Puts values, of which none is NaN, in the ascending order that the next two need.
void sort_doubles(double *values, size_t count);
double sorted_percentile(const double *values, size_t count, double share);
// Unlike the 50th percentile, this is halfway between the middle two of an even count.
double sorted_median(const double *values, size_t count);

enum {
    EXACT_MAX = 10000 // beyond so many, a distribution's percentiles are within 0.4%
};

// Any number of durations, in bounded memory. Zero-initialise one.
struct distribution {
    u64 count, total, least, most;
    u64_vec values;  // all of them, while they are few
    u64_vec buckets; // afterwards: counts by the top eight bits
};

void distribution_add(struct distribution *distribution, u64 value);
u64 distribution_percentile(struct distribution *distribution, double share);
void distribution_deinit(struct distribution *distribution);
