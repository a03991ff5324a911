// What the subcommands that read tracepoints and print tables share.
#pragma once

#include "commands/cli/presets.h"
#include "views/table.h"

// Zero-initialise it.
struct table_settings {
    struct input_settings input;
    bool json;
    const char *output; // a file to write instead of standard output, or NULL
    bool to_stderr;     // if there is no such file
};

// For an OPTION_GROUP on a `struct table_settings`: -i, -f, --json, -q and -v.
extern const struct option table_options[];

// A recording and where its tables go.
struct table_job {
    struct recording recording;
    struct stream *stream; // of that, or a live one that the caller has put here instead
    struct output out;
    struct sheet sheet;
};

// Zero-initialise it, and deinitialise it in any case. `event` and `recorder` are as for
// need_tracepoint(), unless `event` is NULL.
MUST_CHECK struct error *table_job_open(struct table_job *table_job, struct invocation *call,
                                        struct table_settings *settings, const char *event,
                                        const char *recorder);
// Once the recording has been read, or before printing as it is read.
MUST_CHECK struct error *table_job_begin(struct table_job *table_job,
                                         const struct table_settings *settings);
// Ends the sheet, if there is one, with the recording's quality; flushes; and warns of what is in
// doubt.
MUST_CHECK struct error *table_job_end(struct table_job *table_job, struct invocation *call);
void table_job_deinit(struct table_job *table_job);

// Splits sort keys as typed, or else the `usual` ones, into `keys`.
void split_keys(string_vec *keys, const char *typed, const char *usual);
