// Tables of structs. One description gives a table's text, its JSON and its sort keys.
//
//     #define ROW struct row
//     static const struct table_column columns[] = {
//         {CELL(TEXT, name), "name", "Name", -20},
//         {CELL(DURATION, wait), "wait_ns", "total wait", 12, .before = " ", .sort = "wait"},
//         {0},
//     };
//
//     struct sheet sheet;
//     sheet_open(&sheet, &out, as_json);
//     sheet_heading(&sheet, columns);
//     sheet_rows(&sheet, "locks", columns, TABLE_ROWS(&rows));
//     sheet_close(&sheet);
//
// JSON has every column that has a key, exactly: times in nanoseconds and sizes in bytes.
#pragma once

#include "base/vec.h"
#include "views/json.h"
#include "views/output.h"

enum cell_kind {
    CELL_END,
    CELL_NONE,  // has no value: it is only what the column's `before` and `put` write
    CELL_TEXT,  // const char *; NULL is blank
    CELL_ID,    // i32; a negative one is null in JSON
    CELL_SHARE, // double: a percentage
    // These are u64.
    CELL_COUNT,
    CELL_ADDRESS,
    CELL_KILOBYTES,    // from bytes
    CELL_SECONDS,      // from nanoseconds, as 12.345678; digits are dropped
    CELL_MILLISECONDS, // as 12.345; digits are dropped
    CELL_ROUNDED_MS,   // the same, rounded
    CELL_DURATION,     // as 12.34 us
};

// A time that could not be measured. It is null in JSON.
#define CELL_UNKNOWN UINT64_MAX

#define CELL(kind, field) CELL_##kind, offsetof(ROW, field)

struct table_column {
    enum cell_kind kind;
    size_t offset;
    const char *key;     // in JSON; NULL to leave it out
    const char *heading; // or NULL
    int width;           // negative to align on the left. Longer text is not cut.
    const char *before;  // text before the cell, and before the heading
    const char *sort;    // its name as a sort key, or NULL
    unsigned needs;      // the text has it only if the sheet shows all these bits
    void (*put)(struct buffer *out, const void *row); // writes its text instead of `kind`
    bool ascends;                                     // its smallest number is sorted first
};

// For `needs`: never in the text.
#define JSON_ONLY (1U << 31)

struct table_rows {
    void *items;
    size_t count, size;
};

#define TABLE_ROWS(vec) ((struct table_rows){(vec)->items, (vec)->count, vec_item_size(vec)})

// The column with that sort key, or NULL.
const struct table_column *table_find(const struct table_column *columns, const char *sort);
// Fails, naming those there are, unless each of `keys` is a sort key.
MUST_CHECK struct error *table_check_keys(const struct table_column *columns,
                                          const string_vec *keys);
// Largest number or first name first: by those `keys` that it has, and then by every column.
void table_sort(const struct table_column *columns, struct table_rows rows, const string_vec *keys);

// A cell's text, without its `before`, at the end of a buffer.
void put_cell(struct buffer *out, enum cell_kind kind, const void *value, int width);

// Lines of text, for a view that has only a buffer. Columns with `needs` are left out.
void put_table_heading(struct buffer *out, const struct table_column *columns);
void put_table_row(struct buffer *out, const struct table_column *columns, const void *row);

// Some tables with text between them; or one JSON object; or a JSON line for each row.
struct sheet {
    struct output *out;
    bool is_json;
    unsigned shows;        // see `needs`
    const char *separator; // if set, cells are apart by this, and times are in nanoseconds
    struct json json;
};

// For JSON Lines, fill in `out`, `is_json` and `json.out` instead of calling these two.
void sheet_open(struct sheet *sheet, struct output *out, bool is_json);
void sheet_close(struct sheet *sheet);

// json_open() and json_close(), which write nothing in the text.
void sheet_begin(struct sheet *sheet, const char *key, char bracket);
void sheet_end(struct sheet *sheet, char bracket);

// These three write nothing in JSON.
PRINTF(2, 3) void sheet_text(struct sheet *sheet, const char *format, ...);
void sheet_rule(struct sheet *sheet, int width);
void sheet_heading(struct sheet *sheet, const struct table_column *columns);

// A line; or an object, whose `key` is NULL in an array and at the top.
void sheet_row(struct sheet *sheet, const char *key, const struct table_column *columns,
               const void *row);
// A line for each; or an array.
void sheet_rows(struct sheet *sheet, const char *key, const struct table_column *columns,
                struct table_rows rows);
// A row's values, in a JSON object that the caller has opened.
void write_cells(struct json *json, const struct table_column *columns, const void *row);
