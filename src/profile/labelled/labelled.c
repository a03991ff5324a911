#include "profile/labelled/labelled.h"

#include <assert.h>
#include <ctype.h>

void labelled_deinit(struct labelled_profile *profile)
{
    interner_deinit(&profile->texts);
    interner_deinit(&profile->frames);
    interner_deinit(&profile->events);
    interner_deinit(&profile->label_sets);
    stacks_deinit(&profile->stacks);
    vec_free(&profile->intervals);
    vec_free(&profile->rows);
    *profile = (struct labelled_profile){0};
}

// ---- Labels. A set is the ids of its texts: a key, its value, the next key and so on.

bool is_label_key(const char *text)
{
    size_t size = 0;
    while (isalnum((unsigned char)text[size]) || text[size] == '_')
        size++;
    return isalpha((unsigned char)*text) && !text[size] && size <= LABEL_KEY_MAX;
}

// How much of a value is kept: no character is cut in two.
static size_t kept_size(const char *value)
{
    size_t size = strnlen(value, LABEL_VALUE_MAX);
    while (size && (value[size] & 0xc0) == 0x80)
        size--;
    return size;
}

u32 labelled_add_labels(struct labelled_profile *profile, const struct profile_label *labels,
                        size_t count)
{
    assert(count <= LABELS_MAX);
    u32 set[2 * LABELS_MAX] = {0};
    size_t size = 0;
    for (const char *last = "";;) {
        const struct profile_label *next = NULL;
        for (const struct profile_label *each = labels; each < labels + count; each++)
            if (strcmp(each->key, last) > 0 && (!next || strcmp(each->key, next->key) <= 0))
                next = each;
        if (!next)
            return intern_bytes(&profile->label_sets, set, size * sizeof *set);
        last = next->key;
        if (next->value && kept_size(next->value)) {
            set[size++] = labelled_add_text(profile, next->key);
            set[size++] = intern_bytes(&profile->texts, next->value, kept_size(next->value));
        }
    }
}

size_t labelled_labels(const struct labelled_profile *profile, u32 set,
                       struct profile_label labels[LABELS_MAX])
{
    const struct interned *entry = &profile->label_sets.entries.items[set];
    const u32 *texts = (const u32 *)entry->data;
    size_t count = entry->size / (2 * sizeof *texts);
    for (size_t i = 0; i < count; i++)
        labels[i] = (struct profile_label){labelled_text(profile, texts[2 * i]),
                                           labelled_text(profile, texts[2 * i + 1])};
    return count;
}

const char *labelled_value(const struct labelled_profile *profile, u32 set, const char *key)
{
    struct profile_label labels[LABELS_MAX];
    for (size_t i = labelled_labels(profile, set, labels); i--;)
        if (streq(labels[i].key, key))
            return labels[i].value;
    return "";
}

// ---- Sums

struct weight labelled_total(const struct labelled_profile *profile)
{
    struct weight total = {0};
    vec_each (row, &profile->rows)
        weight_add(&total, row->weight);
    return total;
}

void labelled_losses_add(struct labelled_losses *sum, struct labelled_losses more)
{
    sum->samples += more.samples;
    sum->profiles += more.profiles;
    weight_add(&sum->dropped, more.dropped);
}

static int compare_rows(const void *left, const void *right)
{
    const struct labelled_row *a = left, *b = right;
    return COMPARE(pair_key(a->interval, a->event), pair_key(b->interval, b->event))
               ?: COMPARE(pair_key(a->labels, a->thread), pair_key(b->labels, b->thread))
               ?: COMPARE(pair_key(a->pid, a->stack), pair_key(b->pid, b->stack));
}

void labelled_compact(struct labelled_profile *profile)
{
    vec_sort(&profile->rows, compare_rows);
    struct labelled_row *rows = profile->rows.items;
    size_t kept = 0;
    vec_each (row, &profile->rows) {
        if (kept && compare_rows(&rows[kept - 1], row) == 0)
            weight_add(&rows[kept - 1].weight, row->weight);
        else
            rows[kept++] = *row;
    }
    profile->rows.count = kept;
}

// ---- Copying

// Where the new id for an old one is remembered; NO_ID is there at first.
static u32 *copy_of(u32_vec *copies, u32 id)
{
    vec_extend(copies, (size_t)id + 1, 0xff);
    return &copies->items[id];
}

static u32 copy_text(struct labelled_copier *copier, u32 id)
{
    u32 *copy = copy_of(&copier->texts, id);
    if (*copy == NO_ID)
        *copy = labelled_add_text(copier->to, labelled_text(copier->from, id));
    return *copy;
}

static u32 copy_frame(struct labelled_copier *copier, u32 id)
{
    u32 *copy = copy_of(&copier->frames, id);
    if (*copy != NO_ID)
        return *copy;
    struct labelled_frame frame = *labelled_frame(copier->from, id);
    frame.function = copy_text(copier, frame.function);
    frame.file = copy_text(copier, frame.file);
    frame.binary = copy_text(copier, frame.binary);
    frame.build_id = copy_text(copier, frame.build_id);
    return *copy = labelled_add_frame(copier->to, frame);
}

static stack_id copy_stack(struct labelled_copier *copier, stack_id stack)
{
    const struct stack_node *nodes = copier->from->stacks.nodes.items;
    for (; stack != EMPTY_STACK && *copy_of(&copier->stacks, stack) == NO_ID;
         stack = nodes[stack].caller)
        vec_push(&copier->pending, stack);
    u32 copy = stack == EMPTY_STACK ? EMPTY_STACK : copier->stacks.items[stack];
    while (copier->pending.count) {
        u32 node = vec_pop(&copier->pending);
        copy = stacks_push(&copier->to->stacks, copy, copy_frame(copier, nodes[node].top));
        copier->stacks.items[node] = copy;
    }
    return copy;
}

static u32 copy_labels(struct labelled_copier *copier, u32 set)
{
    u32 *copy = copy_of(&copier->label_sets, set);
    struct profile_label labels[LABELS_MAX];
    if (*copy == NO_ID)
        *copy = labelled_add_labels(copier->to, labels, labelled_labels(copier->from, set, labels));
    return *copy;
}

struct labelled_row labelled_copy_row(struct labelled_copier *copier, struct labelled_row row)
{
    struct labelled_event event = *labelled_event(copier->from, row.event);
    event.name = copy_text(copier, event.name);
    row.event = labelled_add_event(copier->to, event);
    row.labels = copy_labels(copier, row.labels);
    row.thread = copy_text(copier, row.thread);
    row.stack = copy_stack(copier, row.stack);
    return row;
}

void labelled_copier_deinit(struct labelled_copier *copier)
{
    vec_free(&copier->texts);
    vec_free(&copier->frames);
    vec_free(&copier->stacks);
    vec_free(&copier->label_sets);
    vec_free(&copier->pending);
}

void labelled_append(struct labelled_profile *to, const struct labelled_profile *from)
{
    assert(to != from);
    scoped(labelled_copier_deinit) struct labelled_copier copier = {to, from};
    u32 first = to->intervals.count;
    vec_each (interval, &from->intervals)
        vec_push(&to->intervals, *interval);
    vec_each (row, &from->rows)
        vec_push(&to->rows, labelled_copy_row(&copier, *row))->interval += first;
}
