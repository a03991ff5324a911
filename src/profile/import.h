// Folds stacks that come as text.
#pragma once

#include "base/line_reader.h"
#include "profile/folded.h"

struct import_request {
    u64 max_stack; // 0 for no limit
    struct notes *notes;

    u64 counts; // on each line of folded text: 1, 2, or 0 to tell from the text

    // These are for `perf script` text.
    const char *event; // or NULL for the first
    const struct filter *filter;
    bool no_inline;
    struct images *images; // to find inlined calls in the binaries, or NULL
};

bool text_is_script(struct line_reader *reader);

// Either fails if the text has no stacks.
MUST_CHECK struct error *import_script(struct folded *folded, struct line_reader *reader,
                                       const struct import_request *request);
// "root;caller;callee COUNT", or with two counts, the baseline's first.
MUST_CHECK struct error *import_folded(struct folded *folded, struct line_reader *reader,
                                       const struct import_request *request);

// The error for weights whose sum does not fit.
MAKES_ERROR struct error *error_too_heavy(const struct line_reader *reader);
