// What `explain` prints: at most EXPLANATION_LINES_MAX lines for people, or JSON with everything.
#pragma once

#include "analysis/explain/explanation.h"
#include "views/output.h"

enum {
    EXPLANATION_LINES_MAX = 40
};

// What was explained. The first two are quoted for a shell.
struct explained_subject {
    const char *target;    // to measure it again: "-p 12 -- sleep 5", "-- ./app"; or NULL
    const char *recording; // the file that holds it, or NULL
    i32 chosen_tid;        // whose path the user asked for, or 0
    const struct quality *quality;
};

void show_explanation(struct output *out, const struct explanation *explanation,
                      const struct explained_subject *subject);
void show_explanation_json(struct output *out, const struct explanation *explanation,
                           const struct explained_subject *subject);
