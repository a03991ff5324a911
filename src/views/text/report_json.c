#include "perfdata/heap.h"
#include "views/json.h"
#include "views/text/quality.h"
#include "views/text/report.h"

struct report_writer {
    struct json json;
    const struct histogram *histogram;
    struct call_tree tree;
    struct buffer room;
};

static void write_weight(struct json *json, const char *key, struct weight weight, u64 whole)
{
    json_open(json, key, '{');
    json_double(json, "percent", percent(weight.period, whole));
    json_u64(json, "samples", weight.samples);
    json_u64(json, "period", weight.period);
    json_close(json, '}');
}

static void write_branches(struct report_writer *writer, const char *key,
                           const struct branch_node *parent, u64 whole)
{
    struct json *json = &writer->json;
    json_open(json, key, '[');
    for (u32 i = 0; i < parent->child_count; i++) {
        const struct branch_node *node = &writer->tree.nodes.items[parent->first_child + i];
        json_open(json, NULL, '{');
        json_open(json, "frames", '[');
        for (u32 at = 0; at < node->label_count; at++) {
            u32 label = writer->tree.labels.items[node->first_label + at];
            json_string(
                json, NULL,
                label_text(&writer->histogram->histogram_keys.labels.items[label], &writer->room));
        }
        json_close(json, ']');
        write_weight(json, "total", node->total, whole);
        write_branches(writer, "branches", node, whole);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_cells(struct report_writer *writer, const struct row *row)
{
    const struct columns *columns = writer->histogram->options.columns;
    vec_each (column, &columns->list) {
        if (column->type->kind < COLUMN_OF_CONTEXT)
            continue;
        struct cell cell = histogram_cell(writer->histogram, row, column);
        if (column->type->is_number)
            json_i64(&writer->json, column->name, cell.identity);
        else if (cell.text)
            json_string(&writer->json, column->name,
                        cell_text(column, cell, &writer->room) +
                            (column->type->has_level ? LEVEL_LENGTH : 0));
        if (streq(column->name, "symbol"))
            json_bool(&writer->json, "kernel", cell.text && cell.text[1] == 'k');
    }
}

static void write_row(struct report_writer *writer, const struct table *table,
                      const struct row *row, const struct report_style *style)
{
    const struct share *share = row_shares(writer->histogram, row);
    json_open(&writer->json, NULL, '{');
    write_cells(writer, row);
    write_weight(&writer->json, "self", share->self, table->whole.period);
    if (writer->histogram->options.children)
        write_weight(&writer->json, "children", share->total, table->whole.period);
    vec_each (column, &writer->histogram->options.columns->list)
        if (column->type->is_latency)
            json_double(&writer->json,
                        column->type->kind == COLUMN_CHILDREN ? "children_latency_percent"
                                                              : "latency_percent",
                        row_latency_percent(writer->histogram, row, column->type->kind, 0));
    if (style->graph.layout != GRAPH_NONE && table->has_stacks) {
        call_graph_build(writer->histogram, row, &style->graph, &writer->tree);
        write_branches(writer, "call_graph", writer->tree.nodes.items, table->whole.period);
    }
    json_close(&writer->json, '}');
}

// Groups are not joined for this, so each table is one event.
void print_report_json(struct output *out, const struct histogram *histogram,
                       const struct quality *quality, const struct report_style *style)
{
    struct report_writer writer = {{.out = &out->text}, histogram};
    struct json *json = &writer.json;
    json_open(json, NULL, '{');
    write_quality(json, "quality", quality);
    json_open(json, "events", '[');
    vec_each (table, &histogram->tables) {
        if (table->whole.samples == 0)
            continue;
        const struct measure *measure = &histogram->measures.list.items[table->first_measure];
        json_open(json, NULL, '{');
        json_string(json, "event", table->title);
        json_string(json, "unit",
                    event_is_time(measure->first)              ? "ns"
                    : attr_counts_bytes(&measure->first->attr) ? "bytes"
                                                               : NULL);
        json_u64(json, "samples", table->whole.samples);
        json_u64(json, "period", table->whole.period);
        json_open(json, "rows", '[');
        vec_each (row, &table->rows) {
            if (out->failure || !report_shows(histogram, *row, style))
                break;
            write_row(&writer, table, *row, style);
            output_drain(out);
        }
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
    call_tree_deinit(&writer.tree);
    buffer_free(&writer.room);
}
