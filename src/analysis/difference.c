#include "analysis/difference.h"

#include "events/event.h"
#include "profile/foreign/foreign.h"
#include "stream/heap_history.h"

#include <math.h>

// Standard errors. Fewer would raise false alarms in every long table.
#define NOISE_WIDTH 3.0

// ---- Events

// The numbers of tracepoints and of most PMUs change from boot to boot; their names do not.
static bool is_same_event(const struct compared_table *table, const struct measure *measure)
{
    const struct perf_event_attr *a = &table->attr, *b = &measure->first->attr;
    bool is_numbered = a->type < PERF_TYPE_MAX && a->type != PERF_TYPE_TRACEPOINT;
    return streq(table->events[0], measure->name) ||
           (is_numbered && a->type == b->type && a->config == b->config &&
            a->config1 == b->config1);
}

static bool has_same_levels(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    return a->exclude_kernel == b->exclude_kernel && a->exclude_user == b->exclude_user;
}

// The baseline's table that another recording's measure belongs in, or NULL.
static struct compared_table *find_table(struct difference *difference, size_t side,
                                         const struct measure *measure)
{
    struct compared_table *found = NULL;
    vec_each (table, &difference->tables) {
        if (table->events[side] || !(difference->any_events || is_same_event(table, measure)))
            continue;
        if (difference->any_events || has_same_levels(&table->attr, &measure->first->attr))
            return table;
        found = found ?: table;
    }
    if (found)
        note_warning(
            difference->notes, "%s in %s and %s in %s do not both cover user and kernel code alike",
            found->events[0], difference->paths[0], measure->name, difference->paths[side]);
    return found;
}

static struct error *nothing_in_common(const struct difference *difference, size_t side,
                                       const char *event)
{
    return error_remedy(error_new("%s has samples of %s and %s of %s, which do not compare",
                                  difference->paths[0], difference->tables.items->events[0],
                                  difference->paths[side], event),
                        "Record both with the same -e, or add --any-events to compare them all the "
                        "same.");
}

// ---- Rows

static const char *portable_text(struct difference *difference, const struct column *column,
                                 struct cell cell, struct buffer *room)
{
    const char *text = cell_text(column, cell, room) ?: "";
    bool has_pid = starts_with(column->name, "dso") && starts_with(text, "[JIT] tid ");
    return intern_text(&difference->texts, has_pid ? "[JIT]" : text);
}

static struct compared_row *find_row(struct difference *difference, struct compared_table *table,
                                     const char *const *cells)
{
    u32 id = intern_bytes(&table->row_keys, cells, difference->keys.count * sizeof *cells);
    if (id == table->rows.count) {
        size_t size = difference->count * sizeof(struct weight);
        vec_push(&table->rows,
                 (struct compared_row){(const char *const *)interned(&table->row_keys, id),
                                       memset(arena_alloc(&difference->arena, size), 0, size)});
    }
    return &table->rows.items[id];
}

static void add_rows(struct difference *difference, size_t side, struct compared_table *compared,
                     const struct histogram *histogram, const struct table *table)
{
    autobuffer struct buffer room = {0};
    vec_each (row, &table->sweep) {
        const char *cells[COLUMNS_MAX];
        size_t count = 0;
        vec_each (column, &histogram->options.columns->list)
            cells[count++] =
                portable_text(difference, column, histogram_cell(histogram, *row, column), &room);
        const struct share *share = row_shares(histogram, *row);
        weight_add(&find_row(difference, compared, cells)->weights[side],
                   histogram->options.children ? share->total : share->self);
    }
}

bool difference_takes_none(const struct difference *difference, const struct recorded_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    bool counts_in_kernel = attr->type == PERF_TYPE_SOFTWARE && !attr_is_clock(attr) &&
                            !event_is_dummy(event) && attr->config != PERF_COUNT_SW_BPF_OUTPUT;
    return difference->in_baseline && (attr_samples_each(attr) || counts_in_kernel);
}

struct error *difference_add(struct difference *difference, size_t side,
                             const struct histogram *histogram, bool is_thorough)
{
    vec_each (column, &histogram->options.columns->list)
        if (side == 0)
            vec_push(&difference->keys,
                     (struct compared_key){intern_text(&difference->texts, column->name),
                                           intern_text(&difference->texts, column->heading),
                                           column->type->has_level});
    size_t build = difference->in_baseline ? !difference->in_baseline[side] : side;
    builds_add_profile(&difference->builds, build, histogram->profile, NULL);
    const char *stranger = NULL;
    bool has_match = false;
    vec_each (table, &histogram->tables) {
        const struct measure *measure = &histogram->measures.list.items[table->first_measure];
        if (table->whole.samples == 0 &&
            !(is_thorough && difference_takes_none(difference, measure->first)))
            continue;
        struct compared_table *compared =
            side ? find_table(difference, side, measure)
                 : vec_push(&difference->tables, (struct compared_table){measure->first->attr});
        if (!compared) {
            stranger = measure->name;
            continue;
        }
        has_match = true;
        compared->events[side] = intern_text(&difference->texts, measure->name);
        compared->wholes[side] = table->whole;
        struct heap_history heap;
        const struct perf_event_attr *attr = &measure->first->attr;
        compared->is_complete[side] =
            heap_history_of(histogram->profile->header, &heap)
                ? heap.is_exact
                : attr_samples_each(attr) && !attr->freq && attr->sample_period == 1;
        add_rows(difference, side, compared, histogram, table);
    }
    if (stranger && !has_match)
        return nothing_in_common(difference, side, stranger);
    if (stranger)
        note_warning(difference->notes, "%s has no samples of %s, so those of %s are left out",
                     difference->paths[0], stranger, difference->paths[side]);
    vec_each (table, &difference->tables)
        if (!table->events[side])
            note_warning(difference->notes, "%s has no samples of %s to compare",
                         difference->paths[side], table->events[0]);
    return NULL;
}

// A cell with the names that all the builds have in common.
static const char *common_text(struct difference *difference, const struct compared_key *key,
                               const char *text)
{
    static const char inlined[] = " (inlined)";
    const struct builds *builds = &difference->builds;
    if (streq(key->name, "dso"))
        return intern_text(&difference->texts, builds_program(builds, text));
    if (streq(key->name, "comm"))
        return intern_text(&difference->texts, builds_thread(builds, text));
    if (!key->has_level || strlen(text) <= LEVEL_LENGTH)
        return text;
    const char *start = text + LEVEL_LENGTH, *mark = ends_with(start, inlined) ? inlined : "";
    autofree char *name = xstrndup(start, strlen(start) - strlen(mark));
    autofree char *common =
        xasprintf("%.*s%s%s", LEVEL_LENGTH, text, builds_function(builds, name), mark);
    return intern_text(&difference->texts, common);
}

static void table_deinit(struct compared_table *table)
{
    vec_free(&table->rows);
    interner_deinit(&table->row_keys);
}

void difference_match(struct difference *difference, bool children)
{
    builds_match(&difference->builds, !children);
    if (!difference->builds.commons.entries.count)
        return;
    vec_each (table, &difference->tables) {
        scoped(table_deinit) struct compared_table apart = *table;
        memset(&table->rows, 0, sizeof table->rows);
        table->row_keys = (struct interner){0};
        vec_each (row, &apart.rows) {
            const char *cells[COLUMNS_MAX];
            for (size_t i = 0; i < difference->keys.count; i++)
                cells[i] = common_text(difference, &difference->keys.items[i], row->cells[i]);
            struct compared_row *joined = find_row(difference, table, cells);
            for (size_t side = 0; side < difference->count; side++)
                weight_add(&joined->weights[side], row->weights[side]);
        }
    }
}

void difference_deinit(struct difference *difference)
{
    vec_each (table, &difference->tables)
        table_deinit(table);
    builds_deinit(&difference->builds);
    vec_free(&difference->tables);
    vec_free(&difference->keys);
    interner_deinit(&difference->texts);
    arena_deinit(&difference->arena);
}

// ---- Changes

// Of the difference of two shares, if both recordings drew their samples from one profile.
static double share_variance(const struct weight *wholes, double before, double after)
{
    double first = (double)wholes[0].samples, second = (double)wholes[1].samples;
    double pooled = (before * first + after * second) / (first + second);
    return pooled * (100 - pooled) * (1 / first + 1 / second);
}

// Of a period, whose samples arrive as in a Poisson process.
static double period_variance(struct weight weight, double factor)
{
    return weight.samples ? pow(factor * (double)weight.period, 2) / (double)weight.samples : 0;
}

struct change change_of(const struct formula *formula, const struct compared_table *table,
                        const struct weight *weights, size_t side)
{
    struct weight wholes[] = {table->wholes[0], table->wholes[side]};
    struct weight before = weights[0], after = weights[side];
    struct change change;
    double gap, variance;
    if (formula->kind <= FORMULA_DELTA) {
        double first = percent(before.period, wholes[0].period);
        double second = percent(after.period, wholes[1].period);
        change.value = change.growth = gap = second - first;
        variance = share_variance(wholes, first, second);
    } else {
        bool is_ratio = formula->kind == FORMULA_RATIO;
        double first = is_ratio ? 1 : formula->weights[0],
               second = is_ratio ? 1 : formula->weights[1];
        gap = second * (double)after.period - first * (double)before.period;
        change.value = is_ratio ? (double)after.period / (double)before.period : gap;
        change.growth = 100 * gap / (first * (double)wholes[0].period);
        variance = period_variance(before, first) + period_variance(after, second);
    }
    bool is_exact = wholes[0].period == wholes[0].samples && wholes[1].period == wholes[1].samples;
    is_exact &= table->attr.type != FOREIGN_EVENT_TYPE; // whose counts are mostly of samples
    is_exact |= table->is_complete[0] && table->is_complete[side];
    change.is_noise = !is_exact && fabs(gap) <= NOISE_WIDTH * sqrt(variance);
    return change;
}

struct ranked_row {
    double rank;
    struct compared_row row;
};

static int highest_first(const void *left, const void *right, void *context)
{
    const struct ranked_row *a = left, *b = right;
    const struct difference *difference = context;
    int order =
        COMPARE(b->rank, a->rank) ?: COMPARE(b->row.weights->period, a->row.weights->period);
    for (size_t i = 0; !order && i < difference->keys.count; i++)
        order = strcmp(a->row.cells[i], b->row.cells[i]);
    return order;
}

void difference_sort(struct difference *difference, const struct formula *formula, size_t side)
{
    vec_each (table, &difference->tables) {
        autovec VEC(struct ranked_row) ranked = {0};
        vec_each (row, &table->rows) {
            double value = side && table->events[side]
                               ? change_of(formula, table, row->weights, side).value
                               : 0;
            value = formula->kind == FORMULA_DELTA_ABS ? fabs(value) : value;
            vec_push(&ranked, (struct ranked_row){isfinite(value) ? value : -1, *row});
        }
        vec_sort_with(&ranked, highest_first, difference);
        for (size_t i = 0; i < ranked.count; i++)
            table->rows.items[i] = ranked.items[i].row;
    }
}
