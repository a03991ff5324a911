// Compared recordings as perf's text, or as JSON.
#pragma once

#include "analysis/difference.h"
#include "views/output.h"

struct difference_style {
    struct formula formula;
    bool baseline_only; // leave out the rows that it lacks
    bool show_period, show_formula;
    bool quiet;            // rows only
    const char *separator; // between columns, or NULL
};

void print_difference(struct output *out, const struct difference *difference,
                      const struct difference_style *style);
void print_difference_json(struct output *out, const struct difference *difference,
                           const struct difference_style *style);

static inline bool difference_shows(const struct difference_style *style,
                                    const struct compared_row *row)
{
    return !style->baseline_only || row->weights[0].samples;
}
