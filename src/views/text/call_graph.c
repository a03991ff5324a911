#include "views/text/call_graph.h"

#include "analysis/branch_notes.h"
#include "views/escape.h"
#include "views/words.h"

#define MARGIN "            "
#define GAP "          "

struct graph_printer {
    struct output *out;
    const struct histogram *histogram;
    const struct graph_style *style;
    const struct call_tree *tree;
    struct buffer indent;            // the margin, and a bar or a space for each level that is open
    const struct branch_note *notes; // for each of the tree's labels, or NULL
};

void print_percent(struct output *out, double share)
{
    bool marked = out->colour && share > SHARE_WARM;
    if (marked)
        output_colour(out, share >= SHARE_HOT ? COLOUR_RED : COLOUR_GREEN);
    put_percentage(&out->text, share);
    if (marked)
        output_colour(out, COLOUR_PLAIN);
}

static void print_value(const struct graph_printer *printer, struct weight weight, u64 whole)
{
    if (printer->style->value == GRAPH_PERCENT)
        print_percent(printer->out, percent(weight.period, whole));
    else
        put_decimal(&printer->out->text,
                    printer->style->value == GRAPH_COUNT ? weight.samples : weight.period, 0, ' ');
}

// " (predicted:75.0%)" at a branch's target, and " (cycles:4 iter:9 avg_cycles:31)" at its source.
static void put_branch_note(struct buffer *text, const struct branch_note *note)
{
    const struct branch_facts *in = &note->arriving, *out = &note->leaving;
    autobuffer struct buffer words = {0};
    if (in->predicted < in->judged)
        put_format(&words, " predicted:%.1f%%", percent(in->predicted, in->judged));
    if (in->aborted)
        put_format(&words, " abort:%.1f%%", percent(in->aborted, in->taken));
    if (out->taken && out->cycles >= out->taken)
        put_format(&words, " cycles:%" PRIu64, out->cycles / out->taken);
    if (out->loops)
        put_format(&words, " iter:%" PRIu64, out->turns / out->loops);
    if (out->turn_cycles)
        put_format(&words, " avg_cycles:%" PRIu64, out->turn_cycles / out->turns);
    if (!in->taken && !out->taken)
        put_text(&words, " calltrace");
    if (words.size)
        put_format(text, " (%s)", buffer_string(&words) + 1);
}

static void put_label(const struct graph_printer *printer, const struct branch_node *node,
                      u32 index)
{
    u32 label = printer->tree->labels.items[node->first_label + index];
    autobuffer struct buffer room = {0};
    put_printable(&printer->out->text,
                  label_text(&printer->histogram->histogram_keys.labels.items[label], &room));
    if (printer->notes)
        put_branch_note(&printer->out->text, &printer->notes[node->first_label + index]);
}

static void start_line(const struct graph_printer *printer, const char *text)
{
    output_drain(printer->out);
    put_bytes(&printer->out->text, printer->indent.data, printer->indent.size);
    put_text(&printer->out->text, text);
}

// ---- Trees

static void print_children(struct graph_printer *printer, const struct branch_node *parent,
                           u64 whole)
{
    struct buffer *text = &printer->out->text;
    bool fractal = printer->style->layout == GRAPH_FRACTAL;
    u64 limit = printer->style->limit ?: UINT64_MAX;
    struct weight rest = {parent->total.samples - parent->self.samples, whole};
    for (u32 i = 0; i < MIN(parent->child_count, limit); i++) {
        const struct branch_node *node = &printer->tree->nodes.items[parent->first_child + i];
        rest.samples -= node->total.samples;
        rest.period -= node->total.period;
        bool is_last = i + 1 == parent->child_count && !(fractal && rest.period);
        start_line(printer, "|" GAP "\n");
        start_line(printer, is_last ? " --" : "|--");
        print_value(printer, node->total, whole);
        put_text(text, "--");
        put_text(&printer->indent, is_last ? " " GAP : "|" GAP);
        for (u32 at = 0; at < node->label_count; at++) {
            if (at)
                start_line(printer, "");
            put_label(printer, node, at);
            put_char(text, '\n');
        }
        print_children(printer, node, fractal ? node->total.period - node->self.period : whole);
        printer->indent.size -= strlen("|" GAP);
    }
    if (fractal && rest.period && rest.period != whole) {
        start_line(printer, " --");
        print_value(printer, rest, whole);
        put_text(text, "--[...]\n");
    }
}

// Calls that all of a row's weight goes through need no percentage, and no level of their own.
static void print_tree(struct graph_printer *printer, u64 row_whole, u64 table_whole)
{
    const struct branch_node *top = printer->tree->nodes.items;
    bool printed = false;
    put_text(&printer->indent, MARGIN);
    if (top->child_count == 1 && top[1].total.period == row_whole) {
        top++;
        u64 limit = printer->style->limit ?: UINT64_MAX;
        for (u32 at = printer->style->omit_first; at < top->label_count && limit; at++, limit--) {
            start_line(printer, printed ? "" : "|\n" MARGIN "---");
            put_text(&printer->indent, printed ? "" : "   ");
            put_label(printer, top, at);
            put_char(&printer->out->text, '\n');
            printed = true;
        }
    }
    print_children(printer, top, printer->style->layout == GRAPH_FRACTAL ? row_whole : table_whole);
    if (printed || top->child_count)
        put_char(&printer->out->text, '\n');
}

// ---- Whole chains

static void print_path(const struct graph_printer *printer, const struct branch_node *node)
{
    struct buffer *text = &printer->out->text;
    bool flat = printer->style->layout == GRAPH_FLAT;
    if (node->parent)
        print_path(printer, &printer->tree->nodes.items[node->parent]);
    for (u32 at = 0; at < node->label_count; at++) {
        put_text(text, flat ? MARGIN "    " : at || node->parent ? printer->style->separator : "");
        put_label(printer, node, at);
        put_text(text, flat ? "\n" : "");
    }
}

static int heaviest_end_first(const void *left, const void *right)
{
    const struct branch_node *a = *(const struct branch_node *const *)left;
    const struct branch_node *b = *(const struct branch_node *const *)right;
    return COMPARE(b->self.period, a->self.period) ?: COMPARE(a, b);
}

static u64 least_weight(const struct graph_style *style, u64 whole)
{
    return (u64)((double)whole * style->threshold / 100);
}

static void print_chains(const struct graph_printer *printer, u64 whole)
{
    struct buffer *text = &printer->out->text;
    bool flat = printer->style->layout == GRAPH_FLAT;
    autovec VEC(const struct branch_node *) ends = {0};
    vec_each (node, &printer->tree->nodes)
        if (node->self.period && node->self.period >= least_weight(printer->style, whole))
            vec_push(&ends, node);
    vec_sort(&ends, heaviest_end_first);
    if (printer->style->limit)
        ends.count = MIN(ends.count, printer->style->limit);
    vec_each (end, &ends) {
        put_text(text, flat ? " " GAP : "");
        print_value(printer, (*end)->self, whole);
        put_char(text, flat ? '\n' : ' ');
        print_path(printer, *end);
        put_char(text, '\n');
        output_drain(printer->out);
    }
}

void call_graph_build(const struct histogram *histogram, const struct row *row,
                      const struct graph_style *style, struct call_tree *tree)
{
    bool fractal = style->layout == GRAPH_FRACTAL;
    struct call_tree_options options = {
        .callers_first = style->callers_first,
        .least =
            fractal ? 0 : least_weight(style, histogram->tables.items[row->table].wholes->period),
        .least_share = fractal ? style->threshold : 0,
    };
    histogram_call_tree(histogram, row, &options, tree);
}

void print_call_graph(struct output *out, const struct histogram *histogram, const struct row *row,
                      const struct graph_style *style, struct call_tree *tree)
{
    if (style->layout == GRAPH_NONE || row->visit_count == 0)
        return;
    call_graph_build(histogram, row, style, tree);
    autofree struct branch_note *notes =
        histogram->options.branch_history && style->layout != GRAPH_FOLDED
            ? branch_notes_of(histogram, row, tree, style->callers_first)
            : NULL;
    struct graph_printer printer = {out, histogram, style, tree, .notes = notes};
    u64 whole = histogram->tables.items[row->table].wholes->period;
    if (style->layout == GRAPH_FLAT || style->layout == GRAPH_FOLDED)
        print_chains(&printer, whole);
    else
        print_tree(&printer, row_period(histogram, row), whole);
    buffer_free(&printer.indent);
}
