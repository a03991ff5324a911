#include "views/svg/canvas.h"

#include "views/escape.h"

#include <math.h>

void svg_begin(struct buffer *out, u64 width, u64 height, const char *style_sheet)
{
    put_format(out,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
               "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%" PRIu64 "\" height=\"%" PRIu64
               "\" viewBox=\"0 0 %" PRIu64 " %" PRIu64 "\">\n<style>\n%s</style>\n",
               width, height, width, height, style_sheet);
}

void svg_script(struct buffer *out, const char *script)
{
    put_format(out, "<script><![CDATA[\n%s]]></script>\n", script);
}

void svg_end(struct buffer *out, const char *script)
{
    svg_script(out, script);
    put_text(out, "</svg>\n");
}

static void open_attribute(struct buffer *out, const char *name)
{
    put_char(out, ' ');
    put_text(out, name);
    put_text(out, "=\"");
}

void svg_length(struct buffer *out, const char *name, double pixels)
{
    u64 tenths = pixels > 0 ? llround(pixels * 10) : 0;
    open_attribute(out, name);
    put_decimal(out, tenths / 10, 0, ' ');
    if (tenths % 10) {
        put_char(out, '.');
        put_decimal(out, tenths % 10, 0, ' ');
    }
    put_char(out, '"');
}

void svg_colour(struct buffer *out, const char *name, u32 rgb)
{
    open_attribute(out, name);
    put_char(out, '#');
    put_hex(out, rgb, 6, '0');
    put_char(out, '"');
}

void svg_open_rect(struct buffer *out, double x, double y, double width, double height)
{
    put_text(out, "<rect");
    svg_length(out, "x", x);
    svg_length(out, "y", y);
    svg_length(out, "width", width);
    svg_length(out, "height", height);
}

void svg_text(struct buffer *out, const char *attributes, double x, double y, const char *words)
{
    put_text(out, *attributes ? "<text " : "<text");
    put_text(out, attributes);
    svg_length(out, "x", x);
    svg_length(out, "y", y);
    put_char(out, '>');
    put_markup(out, words);
    put_text(out, "</text>\n");
}
