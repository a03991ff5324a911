// How stat and stat report show rounds of counts: the options for it, and the printing.
#pragma once

#include "commands/cli/options.h"
#include "views/counts.h"
#include "views/output.h"

struct display {
    struct count_style style;
    struct count_layout layout;
    int cache_level; // the highest that --per-cache may go by, or 0
    enum choice grouped_digits;
    bool summary, no_csv_summary, clear_screen;
    bool silent;

    struct output out;
    int own_fd; // of a file that is appended to, or 0
    char *title;
    struct count_table total;   // over the runs so far
    struct count_round earlier; // the round before, in this run
    u64 intervals;
};

// For an OPTION_GROUP on a `struct display`.
extern const struct option display_options[];

// Output goes to `fd`, or if there is a `path`, there. Nothing is replaced until there is output.
MUST_CHECK struct error *display_open(struct display *display, const char *path, bool append,
                                      int fd);
// Takes the title. The events and metrics, which may be NULL, must outlive the display.
void display_begin(struct display *display, char *title, const struct event_list *events,
                   const metric_uses *uses);
// A count_listener: prints an interval, and adds the end of a run to the total.
MUST_CHECK struct error *display_round(void *context, const struct count_round *round);
// Prints the total, unless the intervals have said it all.
MUST_CHECK struct error *display_total(struct display *display);
MUST_CHECK struct error *display_comparison(struct display *display,
                                            const struct comparison *comparison);
// Writes what `out` holds, and gives a file its name so that it can be watched. Fails if the reader
// has gone.
MUST_CHECK struct error *publish_counts(struct output *out);
void display_deinit(struct display *display);
