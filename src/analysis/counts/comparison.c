#include "analysis/counts/comparison.h"

void comparison_fill(struct comparison *comparison, const struct count_table *before,
                     const struct count_table *after)
{
    comparison->runs = MIN(before->elapsed.count, after->elapsed.count);
    for (size_t i = 0; i < MIN(before->rows.count, after->rows.count); i++) {
        const struct count_row *left = &before->rows.items[i], *right = &after->rows.items[i];
        vec_push(&comparison->rows,
                 (struct compared){
                     .name = left->name,
                     .unit = left->event->unit ?: "",
                     .decimals = count_decimals(left),
                     .is_named = !left->event->is_default,
                     .state = MIN(left->state, right->state),
                     .before = left->value,
                     .after = right->value,
                     .coverage = MIN(count_coverage(left), count_coverage(right)),
                 });
    }
    vec_push(&comparison->rows, (struct compared){
                                    .name = "elapsed",
                                    .unit = "s",
                                    .decimals = 6,
                                    .state = COUNT_KNOWN,
                                    .before = before->elapsed,
                                    .after = after->elapsed,
                                    .coverage = 100,
                                });
    vec_each (row, &comparison->rows)
        row->ratio = series_ratio(&row->after, &row->before);
}
