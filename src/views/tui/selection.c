#include "views/tui/selection.h"

const struct column *histogram_column(const struct histogram *histogram, const char *names)
{
    scoped(string_vec_free) string_vec list = {0};
    string_vec_split(&list, names, " ");
    vec_each (name, &list)
        vec_each (column, &histogram->options.columns->list)
            if (streq(column->name, *name))
                return column;
    return NULL;
}

static bool is_of_context(const struct zoom *zoom)
{
    return zoom->column && zoom->column->type->kind == COLUMN_OF_CONTEXT;
}

bool selection_has_context(const struct selection *selection, u32 context_key)
{
    const struct cell *cells =
        histogram_keys_cells(&selection->histogram->histogram_keys, context_key);
    vec_each (zoom, &selection->zooms)
        if (is_of_context(zoom) && cells[zoom->column->place].text != zoom->interned)
            return false;
    return true;
}

static bool has_code(const struct selection *selection, const struct row *row)
{
    const struct histogram *histogram = selection->histogram;
    vec_each (zoom, &selection->zooms)
        if (zoom->column ? histogram_cell(histogram, row, zoom->column).text != zoom->interned
                         : !image_is_in_kernel(row_frame(histogram, row)->image))
            return false;
    return true;
}

// A search is of the functions' names, or without those, of every column.
static bool is_found(const struct selection *selection, const struct row *row,
                     const struct column *symbol, struct buffer *room)
{
    vec_each (column, &selection->histogram->options.columns->list) {
        if (symbol ? column != symbol : column->type->kind < COLUMN_OF_CONTEXT)
            continue;
        const char *text =
            cell_text(column, histogram_cell(selection->histogram, row, column), room);
        if (text && strcasestr(text + (symbol ? LEVEL_LENGTH : 0), selection->search))
            return true;
    }
    return false;
}

// Returns a flag for each row of the histogram, for the caller to free. A row's Children are also
// in rows that zooms of code leave out, so those still count towards a relative whole.
static bool *sift(struct selection *selection)
{
    const struct histogram *histogram = selection->histogram;
    const struct table *table = selected_table(selection);
    const struct column *symbol = histogram_column(histogram, "symbol");
    autobuffer struct buffer room = {0};
    bool *kept = xcalloc(histogram->rows.count, sizeof *kept);
    vec_each (each, &table->sweep) {
        const struct row *row = *each;
        if (!selection_has_context(selection, row->context_key))
            continue;
        bool keep = kept[row - histogram->rows.items] =
            has_code(selection, row) &&
            (!selection->search || is_found(selection, row, symbol, &room));
        if (selection->relative && (keep || histogram->options.children))
            for (u32 i = 0; i < table->member_count; i++) {
                selection->wholes.items[i] += row_shares(histogram, row)[i].self.period;
                if (histogram->latencies.count)
                    selection->latencies.items[i] += row_latencies(histogram, row)[i].self;
            }
    }
    return kept;
}

// Such a chain, as of a runtime that starts the program, would fill the first screen. Its innermost
// row stays.
static void fold_callers(struct selection *selection)
{
    enum {
        CHAIN_MIN = 6,
        TOTAL_MIN = 90, // per cent
        SELF_MAX = 1,
    };
    size_t length = 0;
    vec_each (row, &selection->rows) {
        const struct share *share = row_shares(selection->histogram, *row);
        if (percent(share->total.period, *selection->wholes.items) < TOTAL_MIN ||
            percent(share->self.period, *selection->wholes.items) >= SELF_MAX)
            break;
        length++;
    }
    // An inlined call has no samples of its own, even if it is where they are all taken.
    const struct column *symbol = histogram_column(selection->histogram, "symbol");
    for (; symbol && length; length--) {
        const struct row *last = selection->rows.items[length - 1];
        if (!ends_with(histogram_cell(selection->histogram, last, symbol).text, " (inlined)"))
            break;
    }
    if (length < CHAIN_MIN)
        return;
    selection->folded = length - 1;
    selection->rows.count -= selection->folded;
    memmove(selection->rows.items, selection->rows.items + selection->folded,
            selection->rows.count * sizeof(const struct row *));
}

static double ranked_percent(const struct selection *selection, const struct row *row)
{
    const struct histogram *histogram = selection->histogram;
    enum column_kind kind = histogram->options.children ? COLUMN_CHILDREN : COLUMN_OVERHEAD;
    return histogram->ranks_by_latency
               ? selection_latency_percent(selection, row, kind, 0)
               : percent(row_period(histogram, row), *selection->wholes.items);
}

void selection_update(struct selection *selection)
{
    const struct histogram *histogram = selection->histogram;
    const struct table *table = selected_table(selection);
    const struct interner *texts = &histogram->histogram_keys.texts;
    vec_each (zoom, &selection->zooms) {
        u32 id = interner_find(texts, zoom->text, strlen(zoom->text));
        zoom->interned = id == NO_ID ? NULL : interned(texts, id);
    }
    bool narrows = selection->zooms.count || selection->search;
    selection->wholes.count = selection->latencies.count = selection->rows.count = 0;
    for (u32 i = 0; i < table->member_count; i++) {
        vec_push(&selection->wholes, narrows && selection->relative ? 0 : table->wholes[i].period);
        vec_push(&selection->latencies, narrows && selection->relative ? 0 : table->latencies[i]);
    }
    autofree bool *kept = narrows ? sift(selection) : NULL;
    vec_each (row, &table->rows) {
        if (selection->limit > 0 && ranked_percent(selection, *row) < selection->limit)
            break;
        if (!kept || kept[*row - histogram->rows.items])
            vec_push(&selection->rows, *row);
    }
    selection->folded = 0;
    if (histogram->options.children && !selection->lists_callers && !selection->search)
        fold_callers(selection);
}

void put_selection(struct buffer *text, const struct selection *selection, bool of_code)
{
    vec_each (zoom, &selection->zooms) {
        bool is_thread = is_of_context(zoom) && !starts_with(zoom->column->name, "dso");
        if (of_code || is_of_context(zoom))
            put_format(text, ", %s: %s", is_thread ? "Thread" : "DSO",
                       zoom->text + strspn(zoom->text, " "));
    }
    if (!of_code)
        return;
    if (selection->search)
        put_format(text, ", Search: %s", selection->search);
    if (selection->limit > 0)
        put_format(text, ", Limit: %g%%", selection->limit);
    put_text(text, selection->relative ? ", Relative" : "");
}

void selection_deinit(struct selection *selection)
{
    vec_each (zoom, &selection->zooms)
        free(zoom->text);
    vec_free(&selection->zooms);
    free(take(selection->search));
    vec_free(&selection->rows);
    vec_free(&selection->wholes);
    vec_free(&selection->latencies);
}
