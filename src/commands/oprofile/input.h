// What opreport and opannotate share: from a profile specification to a set of samples.
#pragma once

#include "analysis/oprofile/samples.h"
#include "commands/oprofile/common.h"

// Zero-initialise it.
struct op_input {
    struct op_common common;
    struct op_request request;
    const char *session_directory, *root;
    string_vec image_paths;
};

// For an OPTION_GROUP on a `struct op_input`.
extern const struct option op_input_options[];
// double: a percentage.
option_parser option_op_threshold;
void op_input_deinit(struct op_input *input);

// Zero-initialise it, add words to its specification, and load it.
struct op_profile {
    struct op_spec spec;
    struct op_samples op_samples;
    bool keeps_recordings; // open, for their code
    string_vec paths;
    VEC(struct recording *) recordings;
};

// Fails if no sample is selected.
MUST_CHECK struct error *op_profile_load(struct op_profile *profile, const struct op_input *input,
                                         struct invocation *call);
void op_profile_deinit(struct op_profile *profile);

// What followed the command's name, with a space before each word. For the caller to free.
char *op_command_line(const struct invocation *call);
