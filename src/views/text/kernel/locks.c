#include "views/text/kernel/locks.h"

#include "views/escape.h"

enum {
    NAME_WIDTH = 20,
    IN_SEPARATED = 1 << 0, // a column that only text with a separator has
};

#define ROW struct lock_row
const struct table_column lock_figures[] = {
    {CELL(COUNT, acquired), "acquired", "acquired", 10, .sort = "acquired"},
    {CELL(COUNT, contended), "contended", "contended", 10, .sort = "contended"},
    {CELL(DURATION, average), "avg_wait_ns", "avg wait", 12, .sort = "avg_wait"},
    {CELL(DURATION, total), "total_wait_ns", "total wait", 12, .sort = "wait_total"},
    {CELL(DURATION, most), "max_wait_ns", "max wait", 12, .sort = "wait_max"},
    {CELL(DURATION, least), "min_wait_ns", "min wait", 12, .sort = "wait_min"},
    {0},
};

// A lock that has no name goes by its address.
static void put_lock(struct buffer *out, const void *item)
{
    const struct lock_row *row = item;
    if (row->name)
        put_padded(out, row->name, NAME_WIDTH);
    else
        put_format(out, "%#*" PRIx64, NAME_WIDTH, row->address);
}

static void put_class(struct buffer *out, const void *item)
{
    const struct lock_row *row = item;
    put_padded(out, row->name ?: row->type, NAME_WIDTH);
}

static void put_symbol(struct buffer *out, const void *item)
{
    const struct lock_row *row = item;
    put_printable(out, row->name ?: "");
    put_format(out, " (%.*s)", (int)strcspn(row->type, ":"), row->type);
}

// What stands before the figures in a report, and after them.
static const struct table_column lock_name[] = {
    {CELL(TEXT, name), "name", "Name", NAME_WIDTH, .put = put_lock},
    {CELL(ADDRESS, address), "address", .needs = JSON_ONLY},
    {0},
};
static const struct table_column class_name[] = {
    {CELL(TEXT, name), "name", "Name", NAME_WIDTH, .put = put_class}, {0}};
static const struct table_column thread_name[] = {
    {CELL(TEXT, comm), "comm", "Name", NAME_WIDTH},
    {CELL(ID, tid), "tid", .needs = JSON_ONLY},
    {0},
};
static const struct table_column nothing[] = {{0}};

// What stands after the figures in a table of contention.
static const struct table_column caller_columns[] = {
    {CELL(TEXT, type), "type", "type", 10, "   "},
    {CELL(TEXT, caller), "caller", "caller", 0, "   "},
    {0},
};
static const struct table_column thread_columns[] = {
    {CELL(ID, tid), "tid", "pid", 10, "   "},
    {CELL(TEXT, comm), "comm", "comm", 0, "   "},
    {0},
};
static const struct table_column owner_columns[] = {
    {CELL(ID, tid), "tid", "pid", 10, "   "},
    {CELL(TEXT, comm), "comm", "owner", 0, "   "},
    {0},
};
static const struct table_column cgroup_columns[] = {
    {CELL(TEXT, cgroup), "cgroup", "cgroup", 0, "   "}, {0}};
static const struct table_column address_columns[] = {
    {CELL(ADDRESS, address), "address", "address", 16, "   "},
    {CELL(TEXT, name), "name", "symbol", 0, "   ", .put = put_symbol},
    {CELL(TEXT, type), "type", "type", .needs = IN_SEPARATED},
    {0},
};
static const struct table_column futex_columns[] = {
    {CELL(ID, pid), "pid", "pid", 8, "   "},
    {CELL(ADDRESS, address), "address", "address", 16, "   "},
    {CELL(TEXT, type), "type", "waits in", -22, "   "},
    {CELL(TEXT, caller), "caller", "caller", 0, "   "},
    {0},
};

typedef VEC(struct table_column) column_vec;

static void add_columns(column_vec *columns, const struct table_column *more)
{
    for (; more->kind; more++)
        vec_push(columns, *more);
}

// JSON has every figure; the text has those that were asked for, and those that it is sorted by.
static void add_figures(column_vec *columns, const struct lock_style *style, bool all)
{
    size_t first = columns->count;
    if (all)
        add_columns(columns, lock_figures);
    for (size_t i = 0; !all && i < style->fields.count + style->order.count; i++) {
        bool is_field = i < style->fields.count;
        const char *name =
            is_field ? style->fields.items[i] : style->order.items[i - style->fields.count];
        if (is_field || !string_vec_has(&style->fields, name))
            vec_push(columns, *table_find(lock_figures, name));
    }
    for (size_t i = MAX(first, 1); i < columns->count; i++)
        columns->items[i].before = " ";
}

static void print_stack(struct sheet *sheet, struct locks *locks, const struct lock_row *row,
                        u64 most)
{
    scoped(string_vec_free) string_vec frames = {0};
    locks_stack(locks, row, &frames);
    sheet_begin(sheet, "stack", '[');
    for (size_t i = 0; i < MIN(frames.count, most); i++) {
        if (sheet->is_json) {
            json_string(&sheet->json, NULL, frames.items[i]);
        } else {
            put_text(&sheet->out->text, "\t\t\t");
            put_printable(&sheet->out->text, frames.items[i]);
            put_char(&sheet->out->text, '\n');
        }
    }
    sheet_end(sheet, ']');
}

static void write_rows(struct sheet *sheet, struct locks *locks, const struct table_column *columns,
                       size_t count, u64 frames)
{
    struct json *json = &sheet->json;
    json_open(json, "rows", '[');
    for (size_t i = 0; i < count; i++) {
        json_open(json, NULL, '{');
        write_cells(json, columns, &locks->rows.items[i]);
        if (frames)
            print_stack(sheet, locks, &locks->rows.items[i], frames);
        json_close(json, '}');
        output_drain(sheet->out);
    }
    json_close(json, ']');
    json_open(json, "flaws", '{');
    json_u64(json, "unfinished_waits", locks->flaws.unfinished);
    json_u64(json, "unstarted_waits", locks->flaws.unstarted);
    json_u64(json, "dropped_times", locks->flaws.dropped);
    json_close(json, '}');
}

static void print_table(struct sheet *sheet, struct locks *locks, const struct lock_style *style,
                        const struct table_column *before, const struct table_column *after)
{
    autovec column_vec columns = {0};
    add_columns(&columns, before);
    add_figures(&columns, style, sheet->is_json);
    add_columns(&columns, after);
    vec_push(&columns, (struct table_column){0});

    vec_keep(row, &locks->rows, row->acquired && (row->contended || locks->request->acquisitions));
    table_sort(columns.items, TABLE_ROWS(&locks->rows), &style->order);
    size_t count = MIN(locks->rows.count, style->entries);
    if (sheet->is_json) {
        write_rows(sheet, locks, columns.items, count, style->max_stack);
        return;
    }
    if (!style->quiet) {
        sheet_text(sheet, "%s", sheet->separator ? "# output: " : "");
        sheet_heading(sheet, columns.items);
        sheet_text(sheet, "%s", sheet->separator ? "" : "\n");
    }
    for (size_t i = 0; i < count; i++) {
        sheet_row(sheet, NULL, columns.items, &locks->rows.items[i]);
        if (style->max_stack && !sheet->separator)
            print_stack(sheet, locks, &locks->rows.items[i], style->max_stack);
    }
}

void print_lock_report(struct sheet *sheet, struct locks *locks, const struct lock_style *style)
{
    enum lock_grouping grouping = locks->request->grouping;
    print_table(sheet, locks, style,
                grouping == BY_THREAD  ? thread_name
                : grouping == BY_CLASS ? class_name
                                       : lock_name,
                grouping == BY_THREAD || locks->source == LOCKS_LOCKDEP ? nothing : caller_columns);
}

void print_contention(struct sheet *sheet, struct locks *locks, const struct lock_style *style)
{
    enum lock_grouping grouping = locks->request->grouping;
    sheet->shows = sheet->separator ? IN_SEPARATED : 0;
    print_table(sheet, locks, style, nothing,
                grouping == BY_THREAD          ? thread_columns
                : grouping == BY_OWNER         ? owner_columns
                : grouping == BY_CGROUP        ? cgroup_columns
                : locks->source == LOCKS_FUTEX ? futex_columns
                : grouping == BY_LOCK          ? address_columns
                                               : caller_columns);
}

// ---- info

static void put_description(struct buffer *out, const void *item)
{
    const struct lock_row *row = item;
    autofree char *text =
        row->name ? xstrdup(row->name) : xasprintf("%s in %s", row->type, row->caller);
    put_printable(out, text);
}

void print_lock_map(struct sheet *sheet, struct locks *locks)
{
    static const struct table_column columns[] = {
        {CELL(ADDRESS, address), "address", .before = " 0x"},
        {CELL(TEXT, name), "name", .before = ": ", .sort = "name", .put = put_description},
        {CELL(TEXT, type), "type", .needs = JSON_ONLY},
        {CELL(TEXT, caller), "caller", .needs = JSON_ONLY},
        {0},
    };
    table_sort(columns, TABLE_ROWS(&locks->rows), &(string_vec){(char *[]){"name"}, 1});
    sheet_text(sheet, "Address of instance: name of class\n");
    sheet_rows(sheet, "locks", columns, TABLE_ROWS(&locks->rows));
}

static int compare_threads(const void *a, const void *b)
{
    return COMPARE(((const struct lock_thread *)a)->tid, ((const struct lock_thread *)b)->tid);
}

void print_lock_threads(struct sheet *sheet, struct locks *locks)
{
#undef ROW
#define ROW struct lock_thread
    static const struct table_column columns[] = {
        {CELL(ID, tid), "tid", "Thread ID", 10},
        {CELL(TEXT, comm), "comm", "comm", 0, ": "},
        {0},
    };
    vec_sort(&locks->threads, compare_threads);
    vec_drop_repeats(&locks->threads, tid); // the idle tasks are one
    sheet_heading(sheet, columns);
    sheet_rows(sheet, "threads", columns, TABLE_ROWS(&locks->threads));
}
