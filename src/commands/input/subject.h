// For the commands that draw either files or something that they record first.
#pragma once

#include "commands/cli/record_options.h"
#include "commands/input/merging.h"

// Fill in the first two fields and zero the rest.
struct drawn_subject {
    struct input_settings *input;
    struct record_request *request;
    bool records;

    // The rest is private.
    int fd;
    char *path;
};

// For an OPTION_GROUP on a `struct record_request`: `rate_options`, and --keep.
extern const struct option subject_options[];

// With a file, -p, -t and -C choose among what was recorded: this moves them to the filter.
MUST_CHECK struct error *filter_by_target(struct filter *filter, struct target_request *target);
// invocation_parse(), with each operand taken for a file to read or for the command to run.
MUST_CHECK struct error *subject_parse(struct drawn_subject *subject, struct invocation *call,
                                       void *settings);
// Fails if the recording to keep would replace the picture or the baseline, which may be NULL.
MUST_CHECK struct error *subject_spare(const struct drawn_subject *subject, const char *output,
                                       const char *base);
// Records stacks into a file, which becomes the input and has no name unless it is to be kept.
// `events` may be NULL.
MUST_CHECK struct error *subject_record(struct drawn_subject *subject, struct invocation *call,
                                        const char *events);
void subject_deinit(struct drawn_subject *subject);
