// What `probe` prints, in perf's layout.
#pragma once

#include "probes/survey.h"
#include "views/output.h"

void print_added_probes(struct output *out, const struct probes *probes, bool is_dry_run);
void print_probe(struct output *out, const struct probe *probe);
void print_line_survey(struct output *out, const struct line_survey *survey);
void print_listing_entries(struct output *out, const char *where,
                           const listing_entry_vec *listing_entries);
