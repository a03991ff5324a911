// Sorts stacks without comparing them: only the names are sorted, and the tree is then walked.
#include "profile/folded.h"

struct collation {
    char *const *labels;
    u8 separator; // what follows a name in the lines of its callees
};

// A key is twice a name, plus PLACE_OF_CALLEES or not.
static int compare_keys(const void *a, const void *b, void *context)
{
    const struct collation *collation = context;
    u32 left = *(const u32 *)a, right = *(const u32 *)b;
    const u8 *x = (const u8 *)collation->labels[left / 2];
    const u8 *y = (const u8 *)collation->labels[right / 2];
    for (; *x && *x == *y; x++)
        y++;
    int next_x = *x ?: left % 2 * collation->separator;
    int next_y = *y ?: right % 2 * collation->separator;
    return COMPARE(next_x, next_y) ?: COMPARE(left, right);
}

// Every place in order of its key: the keys are sorted, and the places counted into position.
static u32 *places_by_key(const struct folded *folded, struct collation *collation)
{
    autovec u32_vec keys = {0};
    while (keys.count < 2 * folded->names.entries.count)
        vec_push(&keys, keys.count);
    vec_sort_with(&keys, compare_keys, collation);
    const struct stack_node *nodes = folded->stacks.nodes.items;
    size_t count = 2 * folded->nodes.count;
    autofree u32 *next = xcalloc(keys.count, sizeof *next);
    for (u32 place = 0; place < count; place++)
        next[2 * nodes[place / 2].top + place % 2]++;
    u32 start = 0;
    vec_each (key, &keys) {
        start += next[*key];
        next[*key] = start - next[*key];
    }
    u32 *sorted = xcalloc(count, sizeof *sorted);
    for (u32 place = 0; place < count; place++)
        sorted[next[2 * nodes[place / 2].top + place % 2]++] = place;
    return sorted;
}

static void walk(const struct folded *folded, struct collation collation, u32_vec *places)
{
    const struct stack_node *nodes = folded->stacks.nodes.items;
    size_t count = folded->nodes.count;
    autofree u32 *sorted = places_by_key(folded, &collation);
    autofree u32 *next_sibling = xcalloc(2 * count, sizeof *next_sibling);
    autovec u32_vec first_within = {0};
    vec_extend(&first_within, count, 0xff);
    u32 place = NO_ID;
    for (size_t i = 2 * count; i-- > 0;) {
        u32 caller = nodes[sorted[i] / 2].caller;
        u32 *first = caller == EMPTY_STACK ? &place : &first_within.items[caller];
        next_sibling[sorted[i]] = *first;
        *first = sorted[i];
    }
    while (place != NO_ID) {
        vec_push(places, place);
        u32 next = place & PLACE_OF_CALLEES ? first_within.items[place / 2] : NO_ID;
        // The caller of a root wraps round to NO_ID.
        for (; next == NO_ID && place != NO_ID; place = 2 * nodes[place / 2].caller + 1)
            next = next_sibling[place];
        place = next;
    }
}

void folded_order_as_text(const struct folded *folded, char *const *labels, u32_vec *places)
{
    walk(folded, (struct collation){labels, ';'}, places);
}

void folded_order(const struct folded *folded, u32_vec *order)
{
    autovec VEC(char *) names = {0};
    vec_each (name, &folded->names.entries)
        vec_push(&names, (char *)name->data);
    autovec u32_vec places = {0};
    walk(folded, (struct collation){names.items}, &places);
    vec_each (place, &places)
        if (*place & PLACE_OF_CALLEES)
            vec_push(order, *place / 2);
}
