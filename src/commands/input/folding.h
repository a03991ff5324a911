// What collapse, flame and heatmap share: from recordings and texts to folded stacks.
#pragma once

#include "base/line_reader.h"
#include "commands/input/merging.h"
#include "profile/folded.h"

// Zero-initialise it.
struct folding_settings {
    struct input_settings input;
    const char *event;
    u64 max_stack;
    bool threads_only; // the rest of the stacks is not needed
    bool find_inlines; // in the binaries that a text names
    bool reversed;

    const char *base;
    u64 trailing_counts; // on each line of folded text, or 0 to tell from the text
    bool normalise; // is only checked here: the command does it, as exactly as its output allows
    bool strip_hex;
};

void folding_settings_deinit(struct folding_settings *settings);

// Each is for an OPTION_GROUP on a `struct folding_settings`.
extern const struct option folding_options[];    // --inline, --max-stack
extern const struct option comparison_options[]; // --diff, -n, -s, --trailing-counts

// One input, of a kind that its contents tell. Do not move it, and close it whether or not it
// opens.
struct stack_source {
    enum {
        SOURCE_RECORDING,
        SOURCE_SCRIPT,
        SOURCE_OTHER_TEXT
    } kind;
    struct recording recording;
    struct line_reader text;
};

MUST_CHECK struct error *stack_source_open(struct stack_source *source,
                                           struct input_settings *input, struct invocation *call);
// Other text is taken for folded stacks. An input without any stacks is an error.
MUST_CHECK struct error *stack_source_fold(struct stack_source *source,
                                           struct folding_settings *settings,
                                           struct invocation *call, struct folded *folded);
void stack_source_close(struct stack_source *source);

// The quality of inputs that are all recordings.
struct fold_quality {
    bool said_later; // so it needs no warning now
    struct buffer brief, remedies;
};

static inline void fold_quality_deinit(struct fold_quality *quality)
{
    buffer_free(&quality->brief);
    buffer_free(&quality->remedies);
}

// Folds the inputs, and compares them with the baseline. `quality` may be NULL.
MUST_CHECK struct error *fold_inputs(struct folding_settings *settings, struct invocation *call,
                                     struct fold_quality *quality, struct folded *folded);

// The first option given that only a recording or script text can serve, or NULL.
const char *option_beyond_text(const struct folding_settings *settings,
                               const struct folded_labels *labels);
