#include "views/text/folded.h"

#include "views/escape.h"

void print_folded(struct output *out, const struct folded *folded)
{
    autovec u32_vec order = {0};
    folded_order(folded, &order);
    autofree size_t *ends = xcalloc(folded->nodes.count, sizeof *ends); // of each node's text
    autobuffer struct buffer line = {0};
    vec_each (node, &order) {
        u32 caller = folded->stacks.nodes.items[*node].caller;
        line.size = caller == EMPTY_STACK ? 0 : ends[caller];
        put_text(&line, caller == EMPTY_STACK ? "" : ";");
        size_t start = line.size;
        put_printable(&line, folded_name(folded, *node));
        for (char *at = buffer_string(&line) + start; (at = strchr(at, ';'));)
            *at = ':';
        ends[*node] = line.size;

        const struct weight *self = &folded->nodes.items[*node].self;
        if (self->samples == 0)
            continue;
        put_bytes(&out->text, line.data, line.size);
        put_char(&out->text, ' ');
        put_decimal(&out->text, self->period, 0, ' ');
        put_char(&out->text, '\n');
        output_drain(out);
    }
}
