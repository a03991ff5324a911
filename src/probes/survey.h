// What there is to probe: the answers to -F, -L, -V and -l.
#pragma once

#include "probes/lines.h"
#include "probes/points.h"
#include "probes/probe.h"

// Appends names in order, each once. A filter that starts with '%' is about markers.
void survey_functions(struct program *program, const char *filter, bool mangled, string_vec *names);

// Zero-initialise it.
struct line_survey {
    const char *function;    // or NULL
    int origin;              // the line that is numbered 0
    int first, last;         // to show
    int_vec probeable;       // in order
    struct source_text text; // has no lines if the file was not found
};

MUST_CHECK struct error *survey_lines(struct program *program, const struct probe_request *request,
                                      struct line_survey *survey);
void line_survey_deinit(struct line_survey *survey);

struct variable_listing_entry {
    const char *point;       // "parse+41"; the same pointer for the same point
    const char *type, *name; // NULL at a point that has none
    bool is_readable;
    const char *ranges; // "parse+[0-45,50-120]", if asked for
};

typedef VEC(struct variable_listing_entry) listing_entry_vec;

struct variable_query {
    const char *filter;
    bool with_globals, with_ranges, no_inlines;
};

MUST_CHECK struct error *survey_variables(struct program *program,
                                          const struct probe_request *request,
                                          const struct variable_query *query,
                                          listing_entry_vec *found);

// Fills in `about` for probes that were read from the kernel.
void survey_probes(struct probes *probes, const struct program_request *kernel);
