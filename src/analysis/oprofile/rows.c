#include "analysis/oprofile/rows.h"

static struct op_place reduce(struct op_place place, unsigned parts)
{
    return (struct op_place){
        parts & BY_APPLICATION ? place.application : 0,
        parts & BY_IMAGE ? place.image : 0,
        parts & BY_SYMBOL ? place.symbol : 0,
        parts & BY_ADDRESS ? place.address : 0,
        parts & BY_FILE ? place.file : 0,
        parts & BY_LINE ? place.line : 0,
    };
}

static int compare_places(const void *left, const void *right)
{
    const struct op_place *a = left, *b = right;
    return COMPARE(pair_key(a->application, a->image), pair_key(b->application, b->image))
               ?: COMPARE(a->symbol, b->symbol)
               ?: COMPARE(a->address, b->address)
               ?: COMPARE(pair_key(a->file, a->line), pair_key(b->file, b->line));
}

void op_rows_build(struct op_rows *rows, const struct op_samples *op_samples,
                   const op_count_vec *counts, unsigned grouping)
{
    *rows = (struct op_rows){.op_samples = op_samples, .grouping = grouping};
    autovec op_count_vec reduced = {0};
    vec_each (count, counts)
        vec_push(&reduced, *count)->place = reduce(count->place, grouping);
    vec_sort(&reduced, compare_places);
    size_t size = op_samples->columns.count * sizeof(u64);
    u32 first_event = NO_ID;
    vec_each (column, &op_samples->columns)
        first_event = MIN(first_event, column->event);
    vec_each (count, &reduced) {
        if (!rows->count || compare_places(&vec_last(rows)->place, &count->place) != 0)
            vec_push(rows, (struct op_row){count->place,
                                           memset(arena_alloc(&rows->arena, size), 0, size)});
        vec_last(rows)->samples[count->column] += count->samples;
        if (op_samples->columns.items[count->column].event == first_event)
            vec_last(rows)->weight += count->samples;
    }
}

void op_rows_with_callers(struct op_rows *rows, const struct op_samples *op_samples,
                          unsigned grouping)
{
    autovec op_count_vec counts = {0};
    vec_each (count, &op_samples->counts)
        vec_push(&counts, *count);
    vec_each (arc, &op_samples->callees)
        vec_push(&counts, *arc)->samples = 0;
    op_rows_build(rows, op_samples, &counts, grouping);
}

void op_rows_deinit(struct op_rows *rows)
{
    vec_free(rows);
    arena_deinit(&rows->arena);
}

static size_t first_from(const struct op_rows *rows, struct op_place place)
{
    size_t low = 0, high = rows->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_places(&rows->items[middle].place, &place) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

op_row_list op_rows_within(const struct op_rows *rows, struct op_place place, unsigned parts)
{
    op_row_list list = {0};
    place = reduce(place, parts);
    for (size_t at = first_from(rows, place); at < rows->count; at++) {
        struct op_place its = reduce(rows->items[at].place, parts);
        if (compare_places(&its, &place) != 0)
            break;
        vec_push(&list, &rows->items[at]);
    }
    return list;
}

const struct op_row *op_rows_find(const struct op_rows *rows, struct op_place place)
{
    place = reduce(place, rows->grouping);
    size_t at = first_from(rows, place);
    return at < rows->count && compare_places(&rows->items[at].place, &place) == 0
               ? &rows->items[at]
               : NULL;
}

// ---- Order

struct sorter {
    const struct op_samples *op_samples;
    const struct op_order *order;
};

static int compare_texts(const struct op_samples *op_samples, u32 a, u32 b)
{
    return a == b ? 0 : strcmp(op_samples_text(op_samples, a), op_samples_text(op_samples, b));
}

static int compare_by(const struct op_samples *op_samples, enum op_sort_key key,
                      const struct op_row *a, const struct op_row *b)
{
    const struct op_symbol *first = &op_samples->symbols.items[a->place.symbol];
    const struct op_symbol *second = &op_samples->symbols.items[b->place.symbol];
    switch (key) {
    case SORT_SAMPLES:
        return COMPARE(b->weight, a->weight);
    case SORT_ADDRESS:
        return COMPARE(first->address, second->address);
    case SORT_SYMBOL:
        return strcmp(first->name, second->name);
    case SORT_LINE:
        return compare_texts(op_samples, first->file, second->file)
                   ?: COMPARE(first->line, second->line);
    case SORT_IMAGE:
        return compare_texts(op_samples, a->place.image, b->place.image);
    default:
        return compare_texts(op_samples, a->place.application, b->place.application);
    }
}

static int compare_rows(const void *left, const void *right, void *context)
{
    static const enum op_sort_key usual[] = {SORT_SAMPLES, SORT_APPLICATION, SORT_IMAGE,
                                             SORT_SYMBOL};
    const struct op_row *a = *(const struct op_row *const *)left;
    const struct op_row *b = *(const struct op_row *const *)right;
    const struct sorter *sorter = context;
    int order = 0;
    for (size_t i = 0; !order && i < sorter->order->count; i++)
        order = compare_by(sorter->op_samples, sorter->order->keys[i], a, b);
    for (size_t i = 0; !order && i < ARRAY_SIZE(usual); i++)
        order = compare_by(sorter->op_samples, usual[i], a, b);
    order = order ?: compare_places(&a->place, &b->place);
    return sorter->order->reversed ? -order : order;
}

void op_sort(op_row_list *list, const struct op_samples *op_samples, const struct op_order *order)
{
    vec_sort_with(list, compare_rows, (&(struct sorter){op_samples, order}));
}

bool op_row_reaches(const struct op_row *row, const struct op_samples *op_samples,
                    const u64 *wholes, double threshold)
{
    for (size_t i = 0; i < op_samples->columns.count; i++)
        if (percent(row->samples[i], wholes[i]) >= threshold)
            return true;
    return false;
}

// ---- Differential profiles

static struct error *check_columns(const struct op_samples *before, const struct op_samples *after)
{
    if (before->columns.count != after->columns.count)
        return error_remedy(error_new("the profiles have %zu and %zu columns, which do not compare",
                                      before->columns.count, after->columns.count),
                            "Add --merge all, and choose one event with event:NAME.");
    for (size_t i = 0; i < before->columns.count; i++) {
        const struct op_event *first = &before->events.items[before->columns.items[i].event];
        const struct op_event *second = &after->events.items[after->columns.items[i].event];
        if (!streq(first->name, second->name) || !streq(first->mask, second->mask))
            return error_remedy(error_new("the profiles are of %s and of %s, which do not compare",
                                          first->name, second->name),
                                "Run operf with the same --events for both.");
    }
    return NULL;
}

// Where each profile is of one application, it may go by another name or path in the other.
static u32 key_of(struct interner *keys, const struct op_rows *rows, const struct op_row *row,
                  bool by_application)
{
    const struct op_samples *op_samples = rows->op_samples;
    const struct op_place *place = &row->place;
    autobuffer struct buffer key = {0};
    put_cstring(&key,
                path_base(op_samples_text(op_samples, by_application ? place->application : 0)));
    put_cstring(&key, path_base(op_samples_text(
                          op_samples, place->image == place->application ? 0 : place->image)));
    put_cstring(&key, op_samples->symbols.items[place->symbol].name);
    // Symbols that share all that are matched in turn.
    while (interner_find(keys, key.data, key.size) != NO_ID)
        put_char(&key, '+');
    return intern_bytes(keys, key.data, key.size);
}

static bool has_several_applications(const struct op_rows *rows)
{
    return rows->items[0].place.application != vec_last(rows)->place.application;
}

struct error *op_pair_up(const struct op_rows *before, const struct op_rows *after,
                         const struct op_order *order, op_pair_vec *pairs)
{
    TRY(check_columns(before->op_samples, after->op_samples));
    bool by_application = has_several_applications(before) || has_several_applications(after);
    scoped(interner_deinit) struct interner old_keys = {0}, new_keys = {0};
    autovec op_row_list old = op_rows_within(before, (struct op_place){0}, 0);
    autovec op_row_list new = op_rows_within(after, (struct op_place){0}, 0);
    op_sort(&old, before->op_samples, order);
    op_sort(&new, after->op_samples, order);
    vec_each (row, &old)
        key_of(&old_keys, before, *row, by_application);
    vec_each (row, &new) {
        u32 id = key_of(&new_keys, after, *row, by_application);
        struct interned key = new_keys.entries.items[id];
        u32 match = interner_find(&old_keys, key.data, key.size);
        vec_push(pairs, (struct op_pair){match == NO_ID ? NULL : take(old.items[match]), *row});
    }
    vec_each (row, &old)
        if (*row)
            vec_push(pairs, (struct op_pair){*row});
    return NULL;
}
