#include "profile/folded.h"

#include <ctype.h>

void folded_deinit(struct folded *folded)
{
    interner_deinit(&folded->names);
    stacks_deinit(&folded->stacks);
    vec_free(&folded->nodes);
    vec_free(&folded->samples);
    free(take(folded->event));
}

// ---- Names

u32 folded_intern_call(struct folded *folded, struct buffer *name, enum code_kind kind)
{
    bool is_jit = kind == CODE_JIT || code_is_language(kind);
    put_text(name, kind == CODE_KERNEL && folded->labels.kernel ? "_[k]"
                   : is_jit && folded->labels.jit               ? "_[j]"
                                                                : "");
    return intern_bytes(&folded->names, buffer_string(name), name->size);
}

static void put_id(struct buffer *name, char before, i32 id)
{
    put_format(name, id < 0 ? "%c?" : "%c%d", before, id);
}

u32 folded_intern_thread(struct folded *folded, struct buffer *name, i32 pid, i32 tid)
{
    if (folded->labels.pid || folded->labels.tid)
        put_id(name, '-', pid);
    if (folded->labels.tid)
        put_id(name, '/', tid);
    return intern_bytes(&folded->names, buffer_string(name), name->size);
}

static enum code_kind kind_of_mark(struct slice name)
{
    static const u8 kinds[256] = {
        ['k'] = CODE_KERNEL, ['j'] = CODE_JIT, ['i'] = CODE_INLINED, ['w'] = CODE_WAKER};
    bool has_form =
        slice_size(name) > 4 && name.end[-1] == ']' && memcmp(name.end - 4, "_[", 2) == 0;
    return has_form ? kinds[(u8)name.end[-2]] : CODE_USER;
}

enum code_kind kind_of_name(struct slice name)
{
    if (likely(!slice_ends(name, "]")))
        return CODE_USER;
    return slice_is(name, state_mark(STATE_SLEEPING))                       ? CODE_SLEEPING
           : slice_is(name, state_mark(STATE_RUNNABLE))                     ? CODE_RUNNABLE
           : slice_is(name, "[unknown]") || slice_is(name, TRUNCATED_LABEL) ? CODE_UNKNOWN
                                                                            : kind_of_mark(name);
}

struct slice without_mark(struct slice name)
{
    name.end -= kind_of_mark(name) == CODE_USER ? 0 : strlen("_[k]");
    return name;
}

struct slice without_java_prefix(struct slice name, enum code_kind kind)
{
    if (!slice_starts(name, "L"))
        return name;
    struct slice class = {name.at, slice_find(name, ";") ?: name.end};
    class.end = slice_find(class, "::") ?: class.end;
    name.at += (kind == CODE_JIT || class.end < name.end) && slice_find(class, "/") &&
               !slice_find(class, " ") && !slice_find(class, ":");
    return name;
}

bool event_is_called(const char *name, const char *wanted)
{
    const char *rest = name + (starts_with(name, wanted) ? strlen(wanted) : 0);
    bool has_modifiers = *rest == ':' && !rest[1 + strspn(rest + 1, "ukhIGHpPSDWeb")];
    return rest > name && (!*rest || *rest == '/' || has_modifiers);
}

void warn_of_other_events(struct notes *notes, const char *shown, const char *others)
{
    note_warning(notes, "showing %s only. Choose another event with -e: %s", shown, others);
}

// ---- Filling

u32 folded_push(struct folded *folded, stack_id stack, u32 name, enum code_kind kind)
{
    u32 node = stacks_push(&folded->stacks, stack, name);
    if (node == folded->nodes.count)
        vec_push(&folded->nodes, (struct folded_node){.kind = kind});
    return node;
}

void folded_add(struct folded *folded, struct folded_sample sample)
{
    weight_add(&folded->nodes.items[sample.node].self, sample.weight);
    weight_add(&folded->whole, sample.weight);
    if (folded->keeps_order)
        vec_push(&folded->samples, sample);
}

void folded_add_base(struct folded *folded, u32 node, u64 weight)
{
    folded->nodes.items[node].base += weight;
    folded->whole_base += weight;
}

// ---- Weights

u64 folded_unit(const struct folded *folded)
{
    u64 unit = 1;
    for (u32 i = 0; i < folded->decimals; i++)
        unit *= 10;
    return unit;
}

void folded_refine(struct folded *folded, u32 decimals, u64 count)
{
    const u64 most = FOLDED_WEIGHT_MAX / 1000; // with room for what is yet to come
    for (; folded->decimals < decimals; folded->decimals++) {
        if (MAX(folded->whole.period, folded->whole_base) > most / 10 ||
            count > most / 10 / folded_unit(folded))
            return;
        vec_each (node, &folded->nodes) {
            node->self.period *= 10;
            node->base *= 10;
        }
        vec_each (sample, &folded->samples)
            sample->weight.period *= 10;
        folded->whole.period *= 10;
        folded->whole_base *= 10;
    }
}

void put_folded_count(struct buffer *out, const struct folded *folded, u64 weight, bool grouped)
{
    u64 unit = folded_unit(folded);
    if (grouped)
        put_grouped(out, weight / unit);
    else
        put_decimal(out, weight / unit, 0, ' ');
    if (weight % unit == 0)
        return;
    put_char(out, '.');
    put_decimal(out, weight % unit, (int)folded->decimals, '0');
    while (out->data[out->size - 1] == '0')
        out->size--;
}

bool folded_may_count_samples(const struct folded *folded)
{
    const u64 mean_max = 100000; // on a line; a single sample of cpu-clock weighs more
    return folded->whole.period / folded_unit(folded) / MAX(folded->whole.samples, 1) < mean_max;
}

void folded_normalise_base(struct folded *folded)
{
    u64 before = MAX(folded->whole_base, 1);
    folded->whole_base = 0;
    vec_each (node, &folded->nodes) {
        node->base = (unsigned __int128)node->base * folded->whole.period / before;
        folded->whole_base += node->base;
    }
}

// ---- Merging

static u32 intern_without_hex(struct folded *folded, const char *name, struct buffer *stripped)
{
    for (stripped->size = 0; *name;) {
        if (starts_with(name, "0x") && isxdigit((u8)name[2])) {
            put_text(stripped, "0x...");
            name += 2 + strspn(name + 2, "0123456789abcdefABCDEF");
        } else {
            put_char(stripped, *name++);
        }
    }
    return intern(&folded->names, buffer_string(stripped));
}

// For each node of `from` that is needed, its like in `to`. For the caller to free.
static u32 *copy_nodes(struct folded *to, const struct folded *from, struct refolding how)
{
    autovec u32_vec names = {0};
    autobuffer struct buffer scratch = {0};
    vec_each (name, &from->names.entries)
        vec_push(&names, how.strip_hex ? intern_without_hex(to, name->data, &scratch)
                                       : intern_bytes(&to->names, name->data, name->size));
    const struct stack_node *links = from->stacks.nodes.items;
    const struct folded_node *nodes = from->nodes.items;
    u32 *copies = xcalloc(from->nodes.count, sizeof *copies);
    for (u32 node = 0; node < from->nodes.count && names.count; node++) {
        u32 caller = links[node].caller, copy = EMPTY_STACK;
        if (!how.reversed)
            copy = folded_push(to, caller == EMPTY_STACK ? caller : copies[caller],
                               names.items[links[node].top], nodes[node].kind);
        else if (nodes[node].self.samples || nodes[node].base)
            for (u32 at = node; at != EMPTY_STACK; at = links[at].caller)
                copy = folded_push(to, copy, names.items[links[at].top], nodes[at].kind);
        copies[node] = copy;
    }
    return copies;
}

struct error *folded_merge(struct folded *to, struct folded *from, struct refolding how)
{
    if (to->nodes.count == 0) {
        to->event = from->event ? xstrdup(from->event) : NULL;
        to->in_nanoseconds = from->in_nanoseconds;
        to->decimals = from->decimals;
    }
    to->had_nanoseconds |= to->in_nanoseconds;
    to->in_nanoseconds &= from->in_nanoseconds;
    to->bare_counts |= from->bare_counts;
    to->has_base |= from->has_base || how.as_base;
    folded_refine(to, from->decimals, 0);
    folded_refine(from, to->decimals, 0);
    if (to->decimals != from->decimals ||
        MAX(to->whole.period, to->whole_base) >
            UINT64_MAX / 2 - MAX(from->whole.period, from->whole_base))
        return error_remedy(error_new("the counts are too large to be added up"),
                            "Use a larger unit.");

    autofree u32 *copies = copy_nodes(to, from, how);
    bool in_order = to->keeps_order && !how.as_base;
    for (u32 id = 0; id < from->nodes.count; id++) {
        const struct folded_node *node = &from->nodes.items[id];
        if (copies[id] == EMPTY_STACK)
            continue;
        folded_add_base(to, copies[id], how.as_base ? node->self.period : node->base);
        if (!how.as_base && !in_order)
            folded_add(to, (struct folded_sample){copies[id], NO_TIME, node->self});
    }
    vec_each (sample, &from->samples)
        if (in_order)
            folded_add(to,
                       (struct folded_sample){copies[sample->node], sample->time, sample->weight});
    return NULL;
}
