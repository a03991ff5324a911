#include "analysis/counts/series.h"

#include <math.h>

// Welford's method, which does not lose small differences between large counts.
void series_add(struct series *series, double value)
{
    double step = value - series->mean;
    series->mean += step / (double)++series->count;
    series->squares += step * (value - series->mean);
}

static double variance_of_mean(const struct series *series)
{
    double count = (double)series->count;
    return count > 1 ? series->squares / (count - 1) / count : 0;
}

double series_error(const struct series *series)
{
    return sqrt(variance_of_mean(series));
}

double series_noise(const struct series *series)
{
    return series->mean != 0 ? 100 * series_error(series) / series->mean : 0;
}

// The 97.5th percentile of Student's t: a table, then the Cornish-Fisher expansion about the
// normal.
static double student(double freedom)
{
    static const double few[] = {12.706, 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365};
    size_t whole = (size_t)(freedom + 1e-9);
    if (whole < ARRAY_SIZE(few))
        return few[whole];
    return 1.959964 + (2.372272 + (2.822499 + 2.555850 / freedom) / freedom) / freedom;
}

// Fieller's interval, with Welch's degrees of freedom, as the two need not be equally noisy.
struct ratio series_ratio(const struct series *above, const struct series *below)
{
    struct ratio ratio = {NAN, NAN, NAN};
    if (!above->count || !below->count || below->mean == 0)
        return ratio;
    ratio.value = above->mean / below->mean;
    if (above->count < 2 || below->count < 2)
        return ratio;
    double top = variance_of_mean(above),
           bottom = ratio.value * ratio.value * variance_of_mean(below);
    double freedom = top + bottom == 0 ? (double)(below->count - 1)
                                       : (top + bottom) * (top + bottom) /
                                             (top * top / (double)(above->count - 1) +
                                              bottom * bottom / (double)(below->count - 1));
    double t = student(freedom);
    double certainty = 1 - t * t * variance_of_mean(below) / (below->mean * below->mean);
    if (certainty <= 0) // the divisor might be zero
        return ratio;
    double reach = t / below->mean * sqrt(top * certainty + bottom);
    ratio.low = (ratio.value - reach) / certainty;
    ratio.high = (ratio.value + reach) / certainty;
    return ratio;
}
