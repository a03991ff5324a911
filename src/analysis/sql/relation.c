#include "analysis/sql/relation.h"

#include "base/map.h"

static int compare_values(struct sql_value a, struct sql_value b)
{
    if (a.type != b.type || a.type == SQL_NULL)
        return COMPARE(a.type, b.type);
    return a.type == SQL_TEXT ? strcmp(a.text, b.text) : COMPARE(a.integer, b.integer);
}

struct row_grouping {
    const struct relation *relation;
    const struct order_keys *by;
    u32_vec group_of;  // each row
    u32_vec first_row; // of each group
};

static void grouping_deinit(struct row_grouping *grouping)
{
    vec_free(&grouping->group_of);
    vec_free(&grouping->first_row);
}

// Splits each group by the values of one more column.
static void split_groups(struct row_grouping *grouping, u32 column, bool is_first)
{
    const struct relation *relation = grouping->relation;
    scoped(map_deinit) struct map values = {0}, pairs = {0};
    u32 distinct = 0, null = NO_ID;
    grouping->first_row.count = 0;
    for (size_t row = 0; row < relation->rows; row++) {
        struct sql_value value = relation->value(relation, row, column);
        u32 id = value.type != SQL_NULL ? map_intern(&values, value.integer, distinct)
                 : null != NO_ID        ? null
                                        : (null = distinct);
        distinct += id == distinct;
        u32 *group = &grouping->group_of.items[row];
        *group = is_first ? id : map_intern(&pairs, pair_key(*group, id), pairs.count);
        if (*group == grouping->first_row.count)
            vec_push(&grouping->first_row, row);
    }
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct row_grouping *grouping = context;
    const struct relation *relation = grouping->relation;
    for (u32 i = 0; i < grouping->by->count; i++) {
        u32 column = grouping->by->keys[i].column;
        int order = compare_values(relation->value(relation, *(const u32 *)left, column),
                                   relation->value(relation, *(const u32 *)right, column));
        if (order)
            return grouping->by->keys[i].is_descending ? -order : order;
    }
    return 0;
}

void row_order_init(struct row_order *order, const struct relation *relation,
                    const struct order_keys *by)
{
    *order = (struct row_order){*by};
    scoped(grouping_deinit) struct row_grouping grouping = {relation, by};
    vec_extend(&grouping.group_of, relation->rows, 0);
    for (u32 i = 0; i < by->count; i++)
        split_groups(&grouping, by->keys[i].column, i == 0);
    vec_sort_with(&grouping.first_row, compare_rows, &grouping);

    autovec u32_vec next = {0}; // for each group: its size, and then the place of its next row
    vec_extend(&next, grouping.first_row.count, 0);
    vec_each (group, &grouping.group_of)
        next.items[*group]++;
    vec_push(&order->starts, 0);
    vec_each (row, &grouping.first_row) {
        u32 *place = &next.items[grouping.group_of.items[*row]], start = *vec_last(&order->starts);
        vec_push(&order->starts, start + *place);
        *place = start;
    }
    vec_extend(&order->rows, relation->rows, 0);
    for (size_t row = 0; row < relation->rows; row++)
        order->rows.items[next.items[grouping.group_of.items[row]]++] = row;
}

u32 row_order_find(const struct row_order *order, const struct relation *relation,
                   struct sql_value value)
{
    for (size_t low = 0, high = order->starts.count - 1; low < high;) {
        size_t middle = (low + high) / 2, row = order->rows.items[order->starts.items[middle]];
        int side = compare_values(value, relation->value(relation, row, order->by.keys[0].column));
        if (side == 0)
            return middle;
        if (side < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NO_ID;
}

void row_order_deinit(struct row_order *order)
{
    vec_free(&order->rows);
    vec_free(&order->starts);
}
