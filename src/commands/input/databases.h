// What sql and export share: from their inputs to tables.
#pragma once

#include "analysis/sql/tables.h"
#include "commands/input/merging.h"
#include "views/output.h"

struct sql_request {
    u64 max_stack; // 0 for no limit
    bool lines;    // of frames, which are slow to find
};

// Opens the recordings, of which `first` stays open, and makes finished tables. To have no samples
// is an error.
MUST_CHECK struct error *load_sql_tables(struct input_settings *input, struct invocation *call,
                                         struct sql_request wanted, struct recording *first,
                                         struct sql_tables *tables);
// Writes them as a database that any SQLite reads.
MUST_CHECK struct error *export_sqlite(struct input_settings *input, struct invocation *call,
                                       u64 max_stack, struct recording *first, struct output *out);
