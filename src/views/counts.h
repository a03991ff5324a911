// What stat prints, in perf's three formats: for people (text/counts.c), and with a separator or as
// JSON (export/counts.c).
#pragma once

#include "analysis/counts/comparison.h"

struct count_style {
    const char *separator; // or NULL
    bool json;
    bool grouped_digits;
    bool only_figures; // a line for each place, and a column for each figure
    bool each_run;     // list the time of every run
    bool repeated;     // show the variation, even if only one run came about
    bool label_summary;
    bool as_perf; // -x and -j follow perf 7.3 where it differs from our released formats
};

// One table and its surroundings.
struct count_page {
    const struct count_table *table;
    const char *title; // what was measured: "'ls -l'", "process id '12'"
    bool is_interval;
    u64 time;           // at which the interval ended
    bool wants_heading; // over an interval's columns
    bool is_summary;    // the totals after the intervals
};

void put_counts_text(struct buffer *out, const struct count_page *page,
                     const struct count_style *style);
void put_counts_data(struct buffer *out, const struct count_page *page,
                     const struct count_style *style);
void put_figure_grid(struct buffer *out, const struct count_page *page,
                     const struct count_style *style);
void put_comparison_text(struct buffer *out, const struct comparison *comparison,
                         const struct count_style *style);
void put_comparison_data(struct buffer *out, const struct comparison *comparison,
                         const struct count_style *style);

// What `script` prints of a recording of counts: each counter's totals so far, as they were read.
void put_readings_heading(struct buffer *out);
void put_readings(struct buffer *out, const struct event_list *events,
                  const struct count_round *round);

// A count as text, for the caller to free: the number, "<not counted>" or "<not supported>".
char *count_text(enum count_state state, double value, int decimals, bool grouped_digits);

static inline bool is_for_people(const struct count_style *style)
{
    return !style->separator && !style->json;
}
