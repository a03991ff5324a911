#include "views/text/oprofile/figures.h"

#include "views/escape.h"

void put_op_percent(struct buffer *out, double share)
{
    if (share == 0)
        put_text(out, "      0");
    else if (share < 0.001)
        put_format(out, "%7.1e", share);
    else
        put_format(out, "%7.*f", share < 99.99995 ? 4 : 3, share);
}

void put_op_counts(struct buffer *out, const struct op_samples *op_samples, const u64 *samples,
                   const u64 *wholes, int width)
{
    for (size_t i = 0; i < op_samples->columns.count; i++) {
        put_decimal(out, samples[i], width, ' ');
        put_char(out, ' ');
        put_op_percent(out, percent(samples[i], wholes[i]));
        put_char(out, ' ');
    }
}

static bool has_several_events(const struct op_samples *op_samples)
{
    vec_each (column, &op_samples->columns)
        if (column->event != op_samples->columns.items->event)
            return true;
    return false;
}

void put_op_column_name(struct buffer *out, const struct op_samples *op_samples,
                        const struct op_column *column)
{
    size_t start = out->size;
    if (column->tgid != OP_ALL)
        put_format(out, column->tid != OP_ALL ? "tid:%d " : "tgid:%d ",
                   column->tid != OP_ALL ? column->tid : column->tgid);
    if (column->cpu != OP_ALL)
        put_format(out, "cpu:%d ", column->cpu);
    const struct op_event *event = &op_samples->events.items[column->event];
    if (out->size > start && !has_several_events(op_samples)) {
        out->size--;
        return;
    }
    put_printable(out, event->name);
    put_format(out, ":%" PRIu64, op_event_count(event));
}

static void put_event(struct buffer *out, const struct op_event *event)
{
    size_t start = out->size;
    put_format(out, "Counted %s events (%s) with a unit mask of %s (%s) count %" PRIu64 "%s",
               event->name, event->description, event->mask,
               streq(event->mask, OP_NO_MASK) ? "No unit mask" : "As given", op_event_count(event),
               event->count ? "" : " (on average)");
    make_printable(out, start);
}

static void put_column(struct buffer *out, const struct op_samples *op_samples,
                       const struct op_column *column)
{
    if (column->tgid != OP_ALL)
        put_format(out, "Processes with a thread %sID of %d", column->tid != OP_ALL ? "" : "group ",
                   column->tid != OP_ALL ? column->tid : column->tgid);
    else
        put_text(out, "Samples");
    if (column->cpu != OP_ALL)
        put_format(out, " on CPU %d", column->cpu);
    if (has_several_events(op_samples)) {
        put_text(out, ", of ");
        put_printable(out, op_samples->events.items[column->event].name);
    }
}

void put_op_header(struct buffer *out, const struct op_samples *op_samples, const char *prefix)
{
    put_format(out, "%sCPU: ", prefix);
    put_printable(out, op_samples->processor);
    if (op_samples->megahertz > 0)
        put_format(out, ", speed %.0f MHz (estimated)", op_samples->megahertz);
    put_char(out, '\n');
    vec_each (event, &op_samples->events) {
        if (!event->samples)
            continue;
        put_text(out, prefix);
        put_event(out, event);
        put_char(out, '\n');
    }
    vec_each (column, &op_samples->columns) {
        if (column->tgid == OP_ALL && column->cpu == OP_ALL)
            continue;
        put_text(out, prefix);
        put_column(out, op_samples, column);
        put_char(out, '\n');
    }
}
