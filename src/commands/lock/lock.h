#pragma once

#include "commands/input/table_job.h"
#include "views/text/kernel/locks.h"

// Zero-initialise it.
struct lock_settings {
    struct table_settings table;
    struct lock_request request;
    struct lock_style style;
    const char *key, *fields;
    bool by_thread;
};

// Each is for an OPTION_GROUP on a `struct lock_settings`.
extern const struct option lock_file_options[];  // -i, --output, --kallsyms, …
extern const struct option lock_table_options[]; // -k, -F, -t, -E
void lock_settings_deinit(struct lock_settings *settings);

extern const struct command lock_contention;

#define NO_HOLDERS_HELP "With --user, leave out who held the locks, which costs less"

// Adds the events that an analysis will need.
MUST_CHECK struct error *add_lock_events(struct record_request *request,
                                         const struct lock_request *wanted);
// Settles the order and the fields, from these usual ones where none were given.
MUST_CHECK struct error *settle_lock_style(struct invocation *call, struct lock_settings *settings,
                                           const char *key, const char *fields);
// Runs the job's stream, or else the recording, and opens the sheet. Zero-initialise the last
// two.
MUST_CHECK struct error *read_locks(struct invocation *call, struct lock_settings *settings,
                                    struct table_job *table_job, struct locks *locks);
MUST_CHECK struct error *finish_locks(struct invocation *call, struct table_job *table_job,
                                      const struct locks *locks);
