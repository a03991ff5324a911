#include "views/table.h"

#include "base/clock.h"
#include "views/escape.h"
#include "views/separated.h"
#include "views/words.h"

#define each_column(column, columns) \
    for (const struct table_column *column = (columns); (column)->kind; (column)++)

static const void *cell_of(const struct table_column *column, const void *row)
{
    return (const char *)row + column->offset;
}

// ---- Sorting

const struct table_column *table_find(const struct table_column *columns, const char *sort)
{
    each_column (column, columns)
        if (column->sort && streq(column->sort, sort))
            return column;
    return NULL;
}

struct error *table_check_keys(const struct table_column *columns, const string_vec *keys)
{
    vec_each (key, keys) {
        if (table_find(columns, *key))
            continue;
        autobuffer struct buffer known = {0};
        each_column (column, columns)
            if (column->sort)
                put_format(&known, "%s%s", known.size ? ", " : "", column->sort);
        return error_remedy(error_new("there is no key '%s'", *key), "Choose from: %s.",
                            buffer_string(&known));
    }
    return NULL;
}

static int compare_cells(enum cell_kind kind, const void *a, const void *b)
{
    switch (kind) {
    case CELL_NONE:
        return 0;
    case CELL_TEXT:
        return strcmp(*(const char *const *)a ?: "", *(const char *const *)b ?: "");
    case CELL_ID:
        return COMPARE(*(const i32 *)b, *(const i32 *)a);
    case CELL_SHARE:
        return COMPARE(*(const double *)b, *(const double *)a);
    default:
        return COMPARE(*(const u64 *)b, *(const u64 *)a);
    }
}

typedef VEC(const struct table_column *) column_order;

static int compare_rows(const void *a, const void *b, void *context)
{
    const column_order *order = context;
    int result = 0;
    for (size_t i = 0; !result && i < order->count; i++) {
        const struct table_column *column = order->items[i];
        result = compare_cells(column->kind, cell_of(column, a), cell_of(column, b));
        result = column->ascends ? -result : result;
    }
    return result;
}

void table_sort(const struct table_column *columns, struct table_rows rows, const string_vec *keys)
{
    autovec column_order order = {0};
    vec_each (key, keys)
        if (table_find(columns, *key))
            vec_push(&order, table_find(columns, *key));
    each_column (column, columns)
        vec_push(&order, column);
    if (rows.count)
        qsort_r(rows.items, rows.count, rows.size, compare_rows, &order);
}

// ---- Cells

// `value` in units of which `whole`, a power of ten with so many zeros, makes one.
// A history has millions of these, so the digits are written in one go.
static inline void put_fixed(struct buffer *out, u64 value, u64 whole, int zeros, int width)
{
    enum {
        USUAL = 32
    };
    u64 units = value / whole;
    int length = zeros + 2;
    for (u64 rest = units; rest >= 10; rest /= 10)
        length++;
    size_t size = MAX(length, width);
    char *field = buffer_reserve(out, size + USUAL), *at = field + size;
    memset(field, ' ', USUAL); // a fixed size needs no call
    if (unlikely(size > USUAL))
        memset(field, ' ', size);
    out->size += size;
    for (u32 rest = value % whole; zeros--; rest /= 10)
        *--at = (char)('0' + rest % 10);
    *--at = '.';
    do
        *--at = (char)('0' + units % 10);
    while (units /= 10);
}

static void put_number(struct buffer *out, enum cell_kind kind, u64 value, int width)
{
    if (kind >= CELL_SECONDS && value == CELL_UNKNOWN)
        value = 0;
    switch (kind) {
    case CELL_ADDRESS:
        put_hex(out, value, width, '0');
        break;
    case CELL_SECONDS:
        put_fixed(out, value / MICROSECOND, 1000000, 6, width);
        break;
    case CELL_ROUNDED_MS:
        put_format(out, "%*.3f", width, (double)value / MILLISECOND);
        break;
    case CELL_MILLISECONDS:
        put_fixed(out, value / MICROSECOND, 1000, 3, width);
        break;
    case CELL_DURATION:
        put_duration(out, value, width);
        break;
    default:
        put_decimal(out, kind == CELL_KILOBYTES ? value / KIB : value, width, ' ');
    }
}

void put_cell(struct buffer *out, enum cell_kind kind, const void *value, int width)
{
    size_t start = out->size;
    if (kind == CELL_TEXT) {
        put_padded(out, *(const char *const *)value ?: "", width);
        return;
    }
    if (kind == CELL_ID)
        put_signed(out, *(const i32 *)value, width);
    else if (kind == CELL_SHARE)
        put_format(out, "%*.3f%%", MAX(width - 1, 0), *(const double *)value);
    else if (kind != CELL_NONE)
        put_number(out, kind, *(const u64 *)value, width);
    put_repeated(out, ' ', -width - (ptrdiff_t)(out->size - start));
}

void write_cells(struct json *json, const struct table_column *columns, const void *row)
{
    each_column (column, columns) {
        const void *value = cell_of(column, row);
        enum cell_kind kind = column->kind;
        if (!column->key)
            continue;
        if (kind == CELL_TEXT)
            json_string(json, column->key, *(const char *const *)value);
        else if (kind == CELL_SHARE)
            json_double(json, column->key, *(const double *)value);
        else if (kind == CELL_ADDRESS)
            json_address(json, column->key, *(const u64 *)value);
        else if (kind == CELL_ID ? *(const i32 *)value < 0 : *(const u64 *)value == CELL_UNKNOWN)
            json_string(json, column->key, NULL);
        else
            json_u64(json, column->key,
                     kind == CELL_ID ? *(const u32 *)value : *(const u64 *)value);
    }
}

// ---- Sheets

void sheet_open(struct sheet *sheet, struct output *out, bool is_json)
{
    *sheet = (struct sheet){out, is_json, .json.out = &out->text};
    if (is_json)
        json_open(&sheet->json, NULL, '{');
}

void sheet_close(struct sheet *sheet)
{
    sheet_end(sheet, '}');
}

void sheet_begin(struct sheet *sheet, const char *key, char bracket)
{
    if (sheet->is_json)
        json_open(&sheet->json, key, bracket);
}

void sheet_end(struct sheet *sheet, char bracket)
{
    if (sheet->is_json)
        json_close(&sheet->json, bracket);
}

void sheet_text(struct sheet *sheet, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!sheet->is_json)
        put_vformat(&sheet->out->text, format, arguments);
    va_end(arguments);
}

void sheet_rule(struct sheet *sheet, int width)
{
    put_repeated(&sheet->out->text, '-', sheet->is_json ? 0 : width);
    sheet_text(sheet, "\n");
}

static inline void put_value(struct buffer *out, const struct sheet *sheet,
                             const struct table_column *column, const void *row)
{
    if (sheet->separator && column->kind == CELL_TEXT)
        put_separated_name(out, *(const char *const *)cell_of(column, row) ?: "", sheet->separator,
                           0);
    else if (sheet->separator)
        put_cell(out, column->kind >= CELL_KILOBYTES ? CELL_COUNT : column->kind,
                 cell_of(column, row), 0);
    else if (column->put)
        column->put(out, row);
    else
        put_cell(out, column->kind, cell_of(column, row), column->width);
}

// The heading if `row` is NULL.
static void put_line(struct buffer *out, const struct sheet *sheet,
                     const struct table_column *columns, const void *row)
{
    bool first = true;
    each_column (column, columns) {
        if (column->needs & ~sheet->shows || (sheet->separator && !column->heading))
            continue;
        if (sheet->separator && !first)
            put_format(out, "%s ", sheet->separator);
        else if (!sheet->separator && column->before)
            put_text(out, column->before);
        first = false;
        if (row)
            put_value(out, sheet, column, row);
        else
            put_padded(out, column->heading ?: "", sheet->separator ? 0 : column->width);
    }
    put_char(out, '\n');
}

void put_table_heading(struct buffer *out, const struct table_column *columns)
{
    put_line(out, &(struct sheet){0}, columns, NULL);
}

void put_table_row(struct buffer *out, const struct table_column *columns, const void *row)
{
    put_line(out, &(struct sheet){0}, columns, row);
}

void sheet_heading(struct sheet *sheet, const struct table_column *columns)
{
    if (!sheet->is_json)
        put_line(&sheet->out->text, sheet, columns, NULL);
}

void sheet_row(struct sheet *sheet, const char *key, const struct table_column *columns,
               const void *row)
{
    if (sheet->is_json) {
        json_open(&sheet->json, key, '{');
        write_cells(&sheet->json, columns, row);
        json_close(&sheet->json, '}');
    } else {
        put_line(&sheet->out->text, sheet, columns, row);
    }
    output_drain(sheet->out);
}

void sheet_rows(struct sheet *sheet, const char *key, const struct table_column *columns,
                struct table_rows rows)
{
    sheet_begin(sheet, key, '[');
    for (size_t i = 0; i < rows.count && !sheet->out->failure; i++)
        sheet_row(sheet, NULL, columns, (const char *)rows.items + i * rows.size);
    sheet_end(sheet, ']');
}
