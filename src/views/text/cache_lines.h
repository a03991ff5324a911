// The tables of `c2c report`, in perf's layout or as JSON.
#pragma once

#include "analysis/cache_lines.h"
#include "views/table.h"

struct cache_line_style {
    const char *coalescing; // as it was typed
    bool only_totals, no_source;
};

void print_cache_lines(struct sheet *sheet, const struct cache_lines *lines, struct stream *stream,
                       const struct cache_line_style *style);
