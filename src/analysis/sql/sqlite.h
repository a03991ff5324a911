// SQLite, which is opened only by the commands that need it.
#pragma once

#include "analysis/sql/relation.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/library.h"

#include <sqlite3.h>

// clang-format off
#define SQLITE_SYMBOLS(each)                                                                      \
    each(sqlite3_open) each(sqlite3_close) each(sqlite3_exec) each(sqlite3_errmsg)                \
    each(sqlite3_error_offset) each(sqlite3_prepare_v2) each(sqlite3_step) each(sqlite3_reset)    \
    each(sqlite3_finalize) each(sqlite3_bind_int64) each(sqlite3_bind_text)                       \
    each(sqlite3_column_count) each(sqlite3_column_name) each(sqlite3_column_type)                \
    each(sqlite3_column_text) each(sqlite3_column_bytes) each(sqlite3_column_int64)               \
    each(sqlite3_column_double) each(sqlite3_create_module) each(sqlite3_declare_vtab)            \
    each(sqlite3_vtab_collation) each(sqlite3_value_type) each(sqlite3_value_int64)               \
    each(sqlite3_value_double) each(sqlite3_value_text) each(sqlite3_result_int64)                \
    each(sqlite3_result_double) each(sqlite3_result_text) each(sqlite3_result_error)              \
    each(sqlite3_create_function) each(sqlite3_aggregate_context) each(sqlite3_serialize)         \
    each(sqlite3_free) each(sqlite3_config)
// clang-format on

extern struct sqlite_library {
    SQLITE_SYMBOLS(LIBRARY_MEMBER)
} sqlite;

// Opens an empty database in memory. Call database_close() whether or not this works.
MUST_CHECK struct error *database_open(sqlite3 **database);
void database_close(sqlite3 **database);
void statement_close(sqlite3_stmt **statement);

// Lets queries read the relations where they lie, and adds percentile(). They must outlive it.
MUST_CHECK struct error *database_attach(sqlite3 *database, const relation_vec *relations);
// Copies them into ordinary tables.
MUST_CHECK struct error *database_store(sqlite3 *database, const relation_vec *relations);

// Compiles the statement at `*rest`, a part of `query`, and moves on. `statement` is NULL if there
// was only a comment. The error points at the fault, and suggests the relations' names.
MUST_CHECK struct error *database_prepare(sqlite3 *database, const relation_vec *relations,
                                          const char *query, const char **rest,
                                          sqlite3_stmt **statement);
// The error for a call that has just failed.
MAKES_ERROR struct error *database_error(sqlite3 *database);

// A name in double quotes, as SQL takes any.
void put_sql_name(struct buffer *out, const char *name);
// CREATE TABLE "name" ("column" TYPE, …)
void put_create_table(struct buffer *out, const struct relation *relation);
