// The results of SQL.
#pragma once

#include "analysis/sql/sqlite.h"
#include "views/output.h"

enum query_form {
    QUERY_TABLE,
    QUERY_CSV,
    QUERY_JSON, // an array with an object for each row
};

// Runs a statement to its end, and prints its rows if it is of a kind that has any.
MUST_CHECK struct error *print_query(struct output *out, sqlite3 *database, sqlite3_stmt *statement,
                                     enum query_form form);
// Each table with its columns.
void print_schema(struct output *out, const relation_vec *relations);
