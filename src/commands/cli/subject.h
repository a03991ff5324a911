// For the commands that draw either files or something that they record first.
#pragma once

#include "commands/cli/merging.h"
#include "commands/cli/record_options.h"

// Fill in the first two and zero the rest.
struct drawn_subject {
    struct input_settings *input;
    struct record_request *request;
    bool records;

    // The rest is private.
    int fd;
    char *path;
};

// invocation_parse(), with each operand taken for a file to read or for the command to run.
MUST_CHECK struct error *subject_parse(struct drawn_subject *subject, struct invocation *call,
                                       void *settings);
// Records stacks into a file without a name, which becomes the input. `events` may be NULL.
MUST_CHECK struct error *subject_record(struct drawn_subject *subject, struct invocation *call,
                                        const char *events);
void subject_deinit(struct drawn_subject *subject);
