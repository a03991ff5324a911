// What a recording says about itself: --header, --stats and evlist.
#pragma once

#include "perfdata/reader.h"
#include "views/output.h"

void print_header(struct output *out, const struct reader *reader, bool with_topology);
// `samples` has a count for each event.
void print_record_counts(struct output *out, const struct reader *reader, const u64 *samples);

struct event_list_style {
    bool frequency, groups, verbose;
};

void print_event_list(struct output *out, const struct header *header,
                      const struct event_list_style *style);
