// The figures beside the counts: rates, ratios and metrics.
#pragma once

#include "analysis/counts/table.h"

// Derives them for the rows of one place.
void figures_derive(const struct count_table *table, struct count_row *rows, size_t count);
