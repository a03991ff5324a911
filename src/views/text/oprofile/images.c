#include "views/escape.h"
#include "views/text/oprofile/report.h"

enum {
    COUNT_WIDTH = 9,
    COLUMN_WIDTH = 17, // before its bar
};

static void print_headings(struct buffer *text, const struct op_samples *op_samples,
                           const char *indent)
{
    autobuffer struct buffer name = {0};
    put_text(text, indent);
    vec_each (column, &op_samples->columns) {
        name.size = 0;
        put_op_column_name(&name, op_samples, column);
        if (name.size > COLUMN_WIDTH) {
            name.size = COLUMN_WIDTH - strlen("...");
            put_text(&name, "...");
        }
        put_padded(text, buffer_string(&name), COLUMN_WIDTH);
        put_char(text, '|');
    }
    put_format(text, "\n%s", indent);
    for (size_t i = 0; i < op_samples->columns.count; i++)
        put_text(text, "  samples|      %|");
    put_format(text, "\n%s", indent);
    put_repeated(text, '-', (ptrdiff_t)op_samples->columns.count * (COLUMN_WIDTH + 1));
    put_char(text, '\n');
}

static void print_row(struct output *out, const struct op_samples *op_samples,
                      const struct opreport_style *style, const struct op_row *row,
                      const u64 *wholes)
{
    const char *path = op_samples_text(op_samples, row->place.image ?: row->place.application);
    put_op_counts(&out->text, op_samples, row->samples, wholes, COUNT_WIDTH);
    put_printable(&out->text, style->long_names ? path : op_short_name(path));
    put_char(&out->text, '\n');
    output_drain(out);
}

static void print_images_of(struct output *out, const struct op_rows *images,
                            const struct opreport_style *style, const struct op_row *application)
{
    const struct op_samples *op_samples = images->op_samples;
    autovec op_row_list list = op_rows_within(images, application->place, BY_APPLICATION);
    if (list.count == 1 && list.items[0]->place.image == application->place.application)
        return;
    op_sort(&list, op_samples, &style->order);
    if (!style->no_header)
        print_headings(&out->text, op_samples, "\t");
    const u64 *wholes = style->global_percent ? op_samples->totals.items : application->samples;
    vec_each (row, &list) {
        if (!op_row_reaches(*row, op_samples, wholes, style->threshold))
            continue;
        put_char(&out->text, '\t');
        print_row(out, op_samples, style, *row, wholes);
    }
}

void print_op_images(struct output *out, const struct op_samples *op_samples,
                     const struct opreport_style *style)
{
    scoped(op_rows_deinit) struct op_rows applications, images;
    op_rows_build(&applications, op_samples, &op_samples->counts, BY_APPLICATION);
    op_rows_build(&images, op_samples, &op_samples->counts, BY_APPLICATION | BY_IMAGE);
    autovec op_row_list list = op_rows_within(&applications, (struct op_place){0}, 0);
    op_sort(&list, op_samples, &style->order);
    if (!style->no_header) {
        put_op_header(&out->text, op_samples, "");
        print_headings(&out->text, op_samples, "");
    }
    vec_each (row, &list) {
        if (!op_row_reaches(*row, op_samples, op_samples->totals.items, style->threshold))
            continue;
        print_row(out, op_samples, style, *row, op_samples->totals.items);
        print_images_of(out, &images, style, *row);
    }
}
