// The list of events: for people, as JSON with perf's keys, or as bare names.
#pragma once

#include "events/catalogue.h"
#include "views/output.h"

struct catalogue_style {
    bool json, names_only;
    bool no_descriptions, encodings;
};

void show_catalogue(struct output *out, const struct catalogue *catalogue,
                    const struct catalogue_style *style);
