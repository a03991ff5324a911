#include "analysis/sql/sqlite.h"

#include "base/suggest.h"

SQLITE_SYMBOLS(LIBRARY_IMPORT)
struct sqlite_library sqlite;

struct error *database_open(sqlite3 **database)
{
    if (!LIBRARY_LOAD(&sqlite, "libsqlite3.so.0", SQLITE_SYMBOLS))
        return libraries_are_linked_in()
                   ? error_remedy(error_new("the portable binary has no SQLite"),
                                  "Copy the recording to a machine that has the stethos package.")
                   : error_remedy(error_new("SQLite 3.38 or later is not installed"),
                                  "On Debian: sudo apt install libsqlite3-0");
    sqlite.sqlite3_config(SQLITE_CONFIG_SINGLETHREAD); // or it would lock around every value
    return sqlite.sqlite3_open(":memory:", database) ? database_error(*database) : NULL;
}

void database_close(sqlite3 **database)
{
    if (*database)
        sqlite.sqlite3_close(take(*database));
}

void statement_close(sqlite3_stmt **statement)
{
    if (*statement)
        sqlite.sqlite3_finalize(take(*statement));
}

struct error *database_error(sqlite3 *database)
{
    return error_new("SQL: %s", sqlite.sqlite3_errmsg(database));
}

// ---- Queries

// Quotes the line that has the fault, with a caret under it.
static struct error *point_at(struct error *error, const char *query, const char *fault)
{
    const char *line = fault;
    int column = 0;
    for (; line > query && line[-1] != '\n'; line--)
        column += (line[-1] & 0xc0) != 0x80;
    autofree char *text = xstrndup(line, strcspn(line, "\r\n"));
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return error_remedy(error, "  %s\n  %*s^", text, column, "");
}

static struct error *suggest_names(struct error *error, const char *message,
                                   const relation_vec *relations)
{
    bool is_table = starts_with(message, "no such table: ");
    if (!is_table && !starts_with(message, "no such column: "))
        return error;
    const char *name = strchr(message, ':') + 2, *dot = strrchr(name, '.');
    struct suggestions near = {.typed = dot ? dot + 1 : name};
    vec_each (relation, relations) {
        if (is_table)
            suggest(&near, (*relation)->name);
        else
            vec_each (column, &(*relation)->columns)
                if (!streq(column->name, near.typed) &&
                    !string_vec_has(&near.nearest, column->name))
                    suggest(&near, column->name);
    }
    return error_remedy(error_suggest(error, &near, ""),
                        "'stethos sql --schema' lists the tables and their columns.");
}

struct error *database_prepare(sqlite3 *database, const relation_vec *relations, const char *query,
                               const char **rest, sqlite3_stmt **statement)
{
    const char *start = *rest;
    if (sqlite.sqlite3_prepare_v2(database, start, -1, statement, rest) == SQLITE_OK)
        return NULL;
    struct error *error = database_error(database);
    const char *message = sqlite.sqlite3_errmsg(database);
    int offset = sqlite.sqlite3_error_offset(database);
    if (streq(message, "incomplete input"))
        offset = (int)strlen(start);
    if (offset >= 0 && (size_t)offset <= strlen(start))
        error = point_at(error, query, start + offset);
    return error_status(suggest_names(error, message, relations), STATUS_USAGE);
}

// ---- Tables

void put_sql_name(struct buffer *out, const char *name)
{
    put_char(out, '"');
    for (; *name; name++)
        put_repeated(out, *name, 1 + (*name == '"'));
    put_char(out, '"');
}

void put_create_table(struct buffer *out, const struct relation *relation)
{
    put_text(out, "CREATE TABLE ");
    put_sql_name(out, relation->name);
    vec_each (column, &relation->columns) {
        put_text(out, column == relation->columns.items ? " (" : ", ");
        put_sql_name(out, column->name);
        put_text(out, column->type == SQL_TEXT ? " TEXT" : " INTEGER");
    }
    put_char(out, ')');
}

// Runs the text, and empties it.
static struct error *execute(sqlite3 *database, struct buffer *text)
{
    int failure = sqlite.sqlite3_exec(database, buffer_string(text), NULL, NULL, NULL);
    text->size = 0;
    return failure ? database_error(database) : NULL;
}

static struct error *insert_rows(sqlite3 *database, const struct relation *relation)
{
    autobuffer struct buffer text = {0};
    put_text(&text, "INSERT INTO ");
    put_sql_name(&text, relation->name);
    for (size_t column = 0; column < relation->columns.count; column++)
        put_text(&text, column ? ", ?" : " VALUES (?");
    put_char(&text, ')');
    scoped(statement_close) sqlite3_stmt *insert = NULL;
    if (sqlite.sqlite3_prepare_v2(database, buffer_string(&text), -1, &insert, NULL))
        return database_error(database);
    for (size_t row = 0; row < relation->rows; row++) {
        for (int column = 0; column < (int)relation->columns.count; column++) {
            struct sql_value value = relation->value(relation, row, column);
            if (value.type == SQL_INTEGER)
                sqlite.sqlite3_bind_int64(insert, column + 1, value.integer);
            else
                sqlite.sqlite3_bind_text(insert, column + 1, value.text, -1, SQLITE_STATIC);
        }
        if (sqlite.sqlite3_step(insert) != SQLITE_DONE)
            return database_error(database);
        sqlite.sqlite3_reset(insert);
    }
    return NULL;
}

struct error *database_store(sqlite3 *database, const relation_vec *relations)
{
    autobuffer struct buffer text = {0};
    vec_each (each, relations) {
        struct relation *relation = *each;
        relation_fill(relation);
        put_text(&text, "BEGIN; ");
        put_create_table(&text, relation);
        TRY(execute(database, &text));
        TRY(insert_rows(database, relation));
        vec_each (column, &relation->columns) {
            if (!column->is_key)
                continue;
            autofree char *index = xasprintf("%s by %s", relation->name, column->name);
            put_text(&text, "CREATE INDEX ");
            put_sql_name(&text, index);
            put_text(&text, " ON ");
            put_sql_name(&text, relation->name);
            put_format(&text, " (%s); ", column->name);
        }
        put_text(&text, "COMMIT");
        TRY(execute(database, &text));
    }
    return NULL;
}
