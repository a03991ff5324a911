#include "analysis/pooled.h"

#include "events/event.h"

#include <math.h>

// Runs that took turns are compared in pairs, so that a slow spell of the machine cancels out.
static struct ratio paired_ratio(const struct difference *difference, const struct weight *weights,
                                 size_t count, double whole)
{
    struct series grown = {0};
    for (size_t run = 0; run + 1 < count; run += 2) {
        double step = (double)weights[run + 1].period - (double)weights[run].period;
        series_add(&grown, whole + (difference->in_baseline[run] ? step : -step));
    }
    return series_ratio(&grown, &(struct series){grown.count, whole});
}

// Anything is infinitely more than none, unless chance may explain it.
static struct ratio ratio_to_none(const struct series *after)
{
    bool is_sure = series_ratio(after, &(struct series){after->count, 1}).low > 0;
    return after->mean ? (struct ratio){INFINITY, is_sure ? INFINITY : 1, INFINITY}
                       : (struct ratio){1, 1, 1};
}

// `whole` is the baseline's mean, or 0 if these are the weights of the whole.
static struct pooled_change change_in(const struct difference *difference,
                                      const struct weight *weights, size_t count, double whole)
{
    struct series before = {0}, after = {0};
    for (size_t run = 0; run < count; run++)
        series_add(difference->in_baseline[run] ? &before : &after, (double)weights[run].period);
    struct pooled_change change = {NULL, before.mean, after.mean};
    whole = whole ?: before.mean;
    if (!whole) {
        change.ratio = ratio_to_none(&after);
        return change;
    }
    after.mean += whole - before.mean;
    before.mean = whole;
    change.ratio = difference->took_turns ? paired_ratio(difference, weights, count, whole)
                                          : series_ratio(&after, &before);
    return change;
}

struct pooled_change pooled_whole(const struct difference *difference,
                                  const struct compared_table *table, size_t count)
{
    return change_in(difference, table->wholes, count, 0);
}

static int largest_first(const void *left, const void *right)
{
    const struct pooled_change *a = left, *b = right;
    return COMPARE(fabs(b->after - b->before), fabs(a->after - a->before))
               ?: COMPARE(b->before, a->before);
}

void pooled_fill(struct pooled *pooled)
{
    const struct difference *difference = pooled->difference;
    for (size_t run = 0; run < difference->count; run++)
        pooled->runs[!difference->in_baseline[run]]++;
    vec_each (table, &difference->tables) {
        size_t having = 0;
        for (size_t run = 0; run < difference->count; run++)
            having += table->events[run] != NULL;
        if (having < difference->count)
            continue;
        struct pooled_table *own = vec_push(
            &pooled->tables, (struct pooled_table){table->events[0], attr_is_clock(&table->attr),
                                                   pooled_whole(difference, table, having)});
        vec_each (row, &table->rows)
            vec_push(&own->rows, change_in(difference, row->weights, having, own->whole.before))
                ->cells = row->cells;
        vec_sort(&own->rows, largest_first);
    }
}

void pooled_deinit(struct pooled *pooled)
{
    vec_each (table, &pooled->tables)
        vec_free(&table->rows);
    vec_free(&pooled->tables);
}
