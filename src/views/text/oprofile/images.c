#include "views/escape.h"
#include "views/text/oprofile/report.h"

enum {
    COUNT_WIDTH = 9,
    COLUMN_WIDTH = 17, // before its bar
};

static void print_headings(struct buffer *text, const struct census *census, const char *indent)
{
    autobuffer struct buffer name = {0};
    put_text(text, indent);
    vec_each (column, &census->columns) {
        name.size = 0;
        put_op_column_name(&name, census, column);
        if (name.size > COLUMN_WIDTH) {
            name.size = COLUMN_WIDTH - strlen("...");
            put_text(&name, "...");
        }
        put_padded(text, buffer_string(&name), COLUMN_WIDTH);
        put_char(text, '|');
    }
    put_format(text, "\n%s", indent);
    for (size_t i = 0; i < census->columns.count; i++)
        put_text(text, "  samples|      %|");
    put_format(text, "\n%s", indent);
    put_repeated(text, '-', (ptrdiff_t)census->columns.count * (COLUMN_WIDTH + 1));
    put_char(text, '\n');
}

static void print_row(struct output *out, const struct census *census,
                      const struct opreport_style *style, const struct op_row *row,
                      const u64 *wholes)
{
    const char *path = census_text(census, row->place.image ?: row->place.application);
    put_op_counts(&out->text, census, row->samples, wholes, COUNT_WIDTH);
    put_printable(&out->text, style->long_names ? path : op_short_name(path));
    put_char(&out->text, '\n');
    output_drain(out);
}

static void print_images_of(struct output *out, const struct op_rows *images,
                            const struct opreport_style *style, const struct op_row *application)
{
    const struct census *census = images->census;
    autovec op_row_list list = op_rows_within(images, application->place, BY_APPLICATION);
    if (list.count == 1 && list.items[0]->place.image == application->place.application)
        return;
    op_sort(&list, census, &style->order);
    if (!style->no_header)
        print_headings(&out->text, census, "\t");
    const u64 *wholes = style->global_percent ? census->totals.items : application->samples;
    vec_each (row, &list) {
        if (!op_row_reaches(*row, census, wholes, style->threshold))
            continue;
        put_char(&out->text, '\t');
        print_row(out, census, style, *row, wholes);
    }
}

void print_op_images(struct output *out, const struct census *census,
                     const struct opreport_style *style)
{
    scoped(op_rows_deinit) struct op_rows applications, images;
    op_rows_build(&applications, census, &census->counts, BY_APPLICATION);
    op_rows_build(&images, census, &census->counts, BY_APPLICATION | BY_IMAGE);
    autovec op_row_list list = op_rows_within(&applications, (struct op_place){0}, 0);
    op_sort(&list, census, &style->order);
    if (!style->no_header) {
        put_op_header(&out->text, census, "");
        print_headings(&out->text, census, "");
    }
    vec_each (row, &list) {
        if (!op_row_reaches(*row, census, census->totals.items, style->threshold))
            continue;
        print_row(out, census, style, *row, census->totals.items);
        print_images_of(out, &images, style, *row);
    }
}
