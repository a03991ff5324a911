#include "views/text/pooled.h"

#include "views/escape.h"
#include "views/json.h"

#include <math.h>

enum {
    ROWS_SHOWN_MAX = 20
};

#define GROWTH_SHOWN_MIN 0.05 // percent

static double growth(double ratio)
{
    return 100 * (ratio - 1);
}

static bool is_noise(const struct pooled_change *row)
{
    return !isinf(row->ratio.low) && !ratio_is_clear_of(row->ratio, 1);
}

void put_growth(struct buffer *out, struct ratio ratio)
{
    if (isinf(ratio.value)) {
        put_text(out, "up from none");
        return;
    }
    put_format(out, "%+.1f%%", growth(ratio.value));
    if (isnan(ratio.low))
        put_text(out, " (too noisy to bound)");
    else
        put_format(out, " (95%% confidence: %+.1f%% to %+.1f%%)", growth(ratio.low),
                   growth(ratio.high));
}

// ---- For people

// Markdown has the same lines as plain text, with more marks.
struct pooled_pen {
    struct buffer *out;
    const struct pooled *pooled;
    bool is_markdown;
};

// In Markdown it is a code span, where nothing is a link, a mention or HTML. A bar would still end
// a cell.
static void put_name(const struct pooled_pen *pen, const char *name, int width, bool in_cell)
{
    if (!pen->is_markdown) {
        put_padded(pen->out, name, -width);
        return;
    }
    autobuffer struct buffer text = {0};
    put_printable(&text, name);
    ptrdiff_t longest = 0;
    for (const char *at = buffer_string(&text); (at = strchr(at, '`')); at += strspn(at, "`"))
        longest = MAX(longest, (ptrdiff_t)strspn(at, "`"));
    put_repeated(pen->out, '`', longest + 1);
    put_text(pen->out, longest || !*name ? " " : "");
    for (const char *at = text.data; *at; at++) {
        put_text(pen->out, *at == '|' && in_cell ? "\\" : "");
        put_char(pen->out, *at);
    }
    put_text(pen->out, longest ? " " : "");
    put_repeated(pen->out, '`', longest + 1);
}

static void put_mean(struct buffer *out, const struct pooled_table *table, double mean, int width)
{
    if (table->is_time)
        put_format(out, "%*.2f ms", MAX(width - 3, 0), mean / 1e6);
    else
        put_format(out, "%*.0f", width, mean);
}

static void put_summary(const struct pooled_pen *pen, const struct pooled_table *table,
                        double limit)
{
    struct buffer *out = pen->out;
    struct ratio ratio = table->whole.ratio;
    const char *bold = pen->is_markdown ? "**" : "";
    put_name(pen, table->event, 0, false);
    put_text(out, ": ");
    put_mean(out, table, table->whole.before, 0);
    put_text(out, " to ");
    put_mean(out, table, table->whole.after, 0);
    put_text(out, " a run, ");
    put_growth(out, ratio);
    if (isnan(limit))
        put_text(out, ratio.low > 1 || ratio.high < 1 ? "" : ". No clear difference");
    else
        put_format(out, ". %s%s the limit of %g%%%s", bold,
                   gate_fails(ratio, limit)       ? "Over"
                   : gate_is_unsure(ratio, limit) ? "Not shown to be over"
                                                  : "Within",
                   limit, bold);
    put_text(out, ".\n\n");
}

static void put_rows(const struct pooled_pen *pen, const struct pooled_table *table)
{
    struct buffer *out = pen->out;
    const struct difference *difference = pen->pooled->difference;
    size_t shown = 0, keys = difference->keys.count;
    int widths[COLUMNS_MAX] = {0};
    for (; shown < MIN(table->rows.count, ROWS_SHOWN_MAX); shown++) {
        const struct pooled_change *row = &table->rows.items[shown];
        if (fabs(growth(row->ratio.value)) < GROWTH_SHOWN_MIN)
            break;
        for (size_t key = 0; key + 1 < keys; key++)
            widths[key] = MAX(widths[key], (int)MAX(printable_width(row->cells[key]),
                                                    strlen(difference->keys.items[key].heading)));
    }
    if (!shown)
        return;
    const char *start = pen->is_markdown ? "| " : "", *gap = pen->is_markdown ? " | " : "  ";
    const char *end = pen->is_markdown ? " |\n" : "\n";
    put_format(out, "%s%12s%s%12s%s%9s", start, "A", gap, "B", gap, "Of A's all");
    for (size_t key = 0; key < keys; key++) {
        put_text(out, gap);
        put_padded(out, difference->keys.items[key].heading, -widths[key]);
    }
    put_text(out, end);
    for (size_t column = 0; pen->is_markdown && column < 3 + keys; column++)
        put_text(out, column < 3 ? "| ---: " : column + 1 < 3 + keys ? "| --- " : "| --- |\n");
    for (const struct pooled_change *row = table->rows.items; shown--; row++) {
        put_text(out, start);
        put_mean(out, table, row->before, 12);
        put_text(out, gap);
        put_mean(out, table, row->after, 12);
        if (isinf(row->ratio.value))
            put_format(out, "%s%9s", gap, "new");
        else
            put_format(out, "%s%+8.2f%%", gap, growth(row->ratio.value));
        put_char(out, is_noise(row) ? '~' : ' ');
        for (size_t key = 0; key < keys; key++) {
            put_text(out, gap);
            put_name(pen, row->cells[key], widths[key], true);
        }
        put_text(out, end);
    }
    put_text(out, "\nA ~ marks a change within the variation between runs.\n\n");
}

static void put_pooled(const struct pooled_pen *pen, double limit)
{
    for (int side = 0; side < 2; side++) {
        put_format(pen->out, "%s%c: ", pen->is_markdown ? "- " : "", "AB"[side]);
        put_name(pen, pen->pooled->names[side], 0, false);
        put_format(pen->out, " (%zu runs)\n%s", pen->pooled->runs[side], side ? "\n" : "");
    }
    vec_each (table, &pen->pooled->tables) {
        put_summary(pen, table, limit);
        put_rows(pen, table);
    }
    pen->out->size--; // the last blank line
}

void print_pooled(struct output *out, const struct pooled *pooled, double limit)
{
    put_pooled(&(struct pooled_pen){&out->text, pooled}, limit);
}

void print_pooled_markdown(struct output *out, const struct pooled *pooled, double limit)
{
    put_pooled(&(struct pooled_pen){&out->text, pooled, true}, limit);
}

// ---- JSON

static void write_change(struct json *json, const struct pooled_change *change)
{
    json_double(json, "before", change->before);
    json_double(json, "after", change->after);
    json_double(json, "growth_percent", growth(change->ratio.value));
    json_double(json, "low_percent", growth(change->ratio.low));
    json_double(json, "high_percent", growth(change->ratio.high));
}

void print_pooled_json(struct output *out, const struct pooled *pooled, double limit)
{
    struct json json = {&out->text};
    json_open(&json, NULL, '{');
    for (int side = 0; side < 2; side++) {
        json_open(&json, side ? "after" : "before", '{');
        json_string(&json, "name", pooled->names[side]);
        json_u64(&json, "runs", pooled->runs[side]);
        json_close(&json, '}');
    }
    json_open(&json, "events", '[');
    vec_each (table, &pooled->tables) {
        json_open(&json, NULL, '{');
        json_string(&json, "event", table->event);
        write_change(&json, &table->whole);
        if (!isnan(limit))
            json_bool(&json, "fails", gate_fails(table->whole.ratio, limit));
        json_open(&json, "rows", '[');
        vec_each (row, &table->rows) {
            json_open(&json, NULL, '{');
            vec_each (key, &pooled->difference->keys)
                json_string(&json, key->name, row->cells[key - pooled->difference->keys.items]);
            write_change(&json, row);
            json_bool(&json, "noise", is_noise(row));
            json_close(&json, '}');
        }
        json_close(&json, ']');
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}
