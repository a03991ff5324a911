#include "views/text/query.h"

#include "views/escape.h"
#include "views/json.h"
#include "views/separated.h"

enum {
    ALIGNED_ROWS_MAX = 10000, // later rows are not waited for, and keep the widths of these
    ALIGNED_WIDTH_MAX = 100,  // one longer text does not widen its column
};

struct query_column {
    const char *name;
    size_t width;
    bool has_text;
};

struct query_printer {
    struct output *out;
    sqlite3_stmt *statement;
    VEC(struct query_column) columns;
    string_vec held; // the cells of a table that are not printed yet
    struct json json;
    u64 rows;
};

static void printer_deinit(struct query_printer *printer)
{
    vec_free(&printer->columns);
    string_vec_free(&printer->held);
}

static const char *cell_text(const struct query_printer *printer, int column)
{
    return (const char *)sqlite.sqlite3_column_text(printer->statement, column) ?: "";
}

static bool is_text(const struct query_printer *printer, int column)
{
    int type = sqlite.sqlite3_column_type(printer->statement, column);
    return type == SQLITE_TEXT || type == SQLITE_BLOB;
}

// ---- Tables

static void release_cells(struct query_printer *printer)
{
    struct buffer *text = &printer->out->text;
    for (size_t i = 0; i < printer->held.count; i++) {
        const struct query_column *column = &printer->columns.items[i % printer->columns.count];
        bool is_last = column == vec_last(&printer->columns);
        int width = (int)column->width;
        put_padded(text, printer->held.items[i], !column->has_text ? width : is_last ? 0 : -width);
        put_text(text, is_last ? "\n" : "  ");
    }
    string_vec_free(&printer->held);
}

static void hold_cell(struct query_printer *printer, struct query_column *column, const char *text)
{
    vec_push(&printer->held, xstrdup(text));
    size_t width = printable_width(text);
    if (printer->rows < ALIGNED_ROWS_MAX && width <= ALIGNED_WIDTH_MAX)
        column->width = MAX(column->width, width);
}

static void put_table_cells(struct query_printer *printer)
{
    for (int i = 0; i < (int)printer->columns.count; i++) {
        printer->columns.items[i].has_text |= is_text(printer, i);
        hold_cell(printer, &printer->columns.items[i], cell_text(printer, i));
    }
    if (printer->rows >= ALIGNED_ROWS_MAX)
        release_cells(printer);
}

// ---- CSV and JSON

static void put_csv_text(struct buffer *out, const char *text)
{
    autobuffer struct buffer cell = {0};
    put_formula_guard(&cell, text);
    put_printable(&cell, text);
    if (!*text || strpbrk(text, ",\""))
        put_sql_name(out, buffer_string(&cell)); // CSV quotes as SQL does
    else
        put_bytes(out, cell.data, cell.size);
}

static void put_csv_cells(struct query_printer *printer, bool is_heading)
{
    struct buffer *text = &printer->out->text;
    for (int i = 0; i < (int)printer->columns.count; i++) {
        if (is_heading)
            put_csv_text(text, printer->columns.items[i].name);
        else
            (is_text(printer, i) ? put_csv_text : put_text)(text, cell_text(printer, i));
        put_char(text, i + 1 == (int)printer->columns.count ? '\n' : ',');
    }
}

static void put_json_cells(struct query_printer *printer)
{
    struct json *json = &printer->json;
    sqlite3_stmt *statement = printer->statement;
    json_open(json, NULL, '{');
    for (int i = 0; i < (int)printer->columns.count; i++) {
        const char *key = printer->columns.items[i].name;
        int type = sqlite.sqlite3_column_type(statement, i);
        if (type == SQLITE_INTEGER)
            json_i64(json, key, sqlite.sqlite3_column_int64(statement, i));
        else if (type == SQLITE_FLOAT)
            json_exact_double(json, key, sqlite.sqlite3_column_double(statement, i));
        else
            json_string(json, key, type == SQLITE_NULL ? NULL : cell_text(printer, i));
    }
    json_close(json, '}');
}

struct error *print_query(struct output *out, sqlite3 *database, sqlite3_stmt *statement,
                          enum query_form form)
{
    int status = sqlite.sqlite3_step(statement);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        return database_error(database);
    scoped(printer_deinit) struct query_printer printer = {out, statement, .json = {&out->text}};
    for (int i = 0; i < sqlite.sqlite3_column_count(statement); i++)
        vec_push(&printer.columns, (struct query_column){sqlite.sqlite3_column_name(statement, i)});
    if (!printer.columns.count)
        return NULL;

    if (form == QUERY_JSON)
        json_open(&printer.json, NULL, '[');
    else if (form == QUERY_CSV)
        put_csv_cells(&printer, true);
    else
        vec_each (column, &printer.columns)
            hold_cell(&printer, column, column->name);
    for (; status == SQLITE_ROW && !out->failure; status = sqlite.sqlite3_step(statement)) {
        if (form == QUERY_JSON)
            put_json_cells(&printer);
        else if (form == QUERY_CSV)
            put_csv_cells(&printer, false);
        else
            put_table_cells(&printer);
        printer.rows++;
        output_drain(out);
    }
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        return database_error(database);
    release_cells(&printer);
    if (form == QUERY_JSON)
        json_close(&printer.json, ']');
    return NULL;
}

void print_schema(struct output *out, const relation_vec *relations)
{
    vec_each (relation, relations) {
        put_printable(&out->text, (*relation)->name);
        put_char(&out->text, '\n');
        vec_each (column, &(*relation)->columns) {
            put_text(&out->text, "  ");
            put_padded(&out->text, column->name, -20);
            put_text(&out->text, column->type == SQL_TEXT ? " TEXT\n" : " INTEGER\n");
        }
    }
}
