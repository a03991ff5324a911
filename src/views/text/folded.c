#include "views/text/folded.h"

#include "views/escape.h"

static char *label_of(const struct interned *name)
{
    struct buffer label = {0};
    put_printable_bytes(&label, name->data, name->size);
    for (char *at = buffer_string(&label); (at = strchr(at, ';'));)
        *at = ':';
    char *fitted = xstrdup(label.data);
    buffer_free(&label);
    return fitted;
}

static void put_counts(struct buffer *out, const struct folded *folded,
                       const struct folded_node *node)
{
    if (folded->has_base) {
        put_char(out, ' ');
        put_folded_count(out, folded, node->base, false);
    }
    put_char(out, ' ');
    put_folded_count(out, folded, node->self.period, false);
    put_char(out, '\n');
}

void print_folded(struct output *out, const struct folded *folded)
{
    scoped(string_vec_free) string_vec labels = {0};
    vec_each (name, &folded->names.entries)
        vec_push(&labels, label_of(name));
    autovec u32_vec places = {0};
    folded_order_as_text(folded, labels.items, &places);

    autobuffer struct buffer callers = {0};
    autofree size_t *ends = xcalloc(folded->nodes.count, sizeof *ends); // of each node, in that
    vec_each (place, &places) {
        const struct stack_node *link = &folded->stacks.nodes.items[*place / 2];
        const struct folded_node *node = &folded->nodes.items[*place / 2];
        callers.size = link->caller == EMPTY_STACK ? 0 : ends[link->caller];
        if (*place & PLACE_OF_CALLEES) {
            put_text(&callers, labels.items[link->top]);
            put_char(&callers, ';');
            ends[*place / 2] = callers.size;
        } else if (node->self.samples || node->base) {
            put_bytes(&out->text, callers.data, callers.size);
            put_text(&out->text, labels.items[link->top]);
            put_counts(&out->text, folded, node);
            output_drain(out);
        }
    }
}
