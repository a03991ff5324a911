#include "views/svg/lanes.h"

#include "base/clock.h"
#include "views/escape.h"
#include "views/svg/canvas.h"
#include "views/table.h"
#include "views/words.h"

#include <math.h>

enum {
    ALONE_FROM = 3, // pixels
    LETTER_WIDTH = 7,
    MARKS_APART = 110,
};

// How much of one pixel's time was spent in each layer: the highlighted bars, then each kind.
typedef float shares[1 + LANE_KINDS_MAX];

static u32 layer_of(const struct chart_lane *lane, const struct bar *bar)
{
    return lane->is_highlighted && lane->is_highlighted(lane->context, bar) ? 0 : 1 + bar->kind;
}

static const char *class_of(const struct chart_lane *lane, u32 layer)
{
    return layer ? lane->classes[layer - 1] : "highlighted";
}

static void draw_alone(struct buffer *text, const struct chart_lane *lane, const struct bar *bar,
                       double from, double to)
{
    autobuffer struct buffer tip = {0};
    struct bar_look look = {lane->classes[bar->kind], NULL, &tip};
    lane->describe(lane->context, bar, &look);
    put_text(&tip, ": ");
    put_duration(&tip, bar->end - bar->start, 0);
    put_text(&tip, " from ");
    put_cell(&tip, CELL_SECONDS, &bar->start, 0);
    put_format(text, "<rect class=\"%s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"><title>",
               layer_of(lane, bar) ? look.class : class_of(lane, 0), from, lane->top, to - from,
               lane->height);
    put_markup(text, buffer_string(&tip));
    put_text(text, "</title></rect>\n");
    if (look.caption && (double)printable_width(look.caption) * LETTER_WIDTH + 4 < to - from)
        svg_text(text, "class=\"caption\"", from + 3, lane->top + lane->height / 2.0 + 4,
                 look.caption);
}

static void add_shares(shares *pixels, u32 layer, double from, double to)
{
    for (size_t pixel = (size_t)from; (double)pixel < to; pixel++)
        pixels[pixel][layer] += (float)(MIN(to, (double)pixel + 1) - MAX(from, (double)pixel));
}

// Whatever happened at all gets at least one pixel.
static int height_of(const struct chart_lane *lane, const float *pixel, u32 layer, int below)
{
    int wanted = pixel[layer] > 0 ? MAX((int)lroundf(pixel[layer] * (float)lane->height), 1) : 0;
    return MIN(wanted, lane->height - below);
}

// A path for each layer, stacked on those before it. Neighbours of one height are one rectangle.
static void draw_shares(struct buffer *text, const struct axis *axis, const struct chart_lane *lane,
                        shares *pixels)
{
    autofree int *below = xcalloc(axis->width, sizeof *below);
    for (u32 layer = 0; layer < ARRAY_SIZE(*pixels); layer++) {
        bool begun = false;
        for (int x = 0, end; x < axis->width; x = end) {
            int base = below[x], height = height_of(lane, pixels[x], layer, base);
            for (end = x; end < axis->width && below[end] == base &&
                          height_of(lane, pixels[end], layer, base) == height;
                 end++)
                below[end] += height;
            if (height && !begun)
                put_format(text, "<path class=\"%s\" d=\"", class_of(lane, layer));
            if (height)
                put_format(text, "M%d %dh%dv-%dh-%dz", axis->left + x,
                           lane->top + lane->height - base, end - x, height, end - x);
            begun |= height;
        }
        put_text(text, begun ? "\"/>\n" : "");
    }
}

void draw_lane(struct output *out, const struct axis *axis, const struct chart_lane *lane)
{
    autofree shares *pixels = xcalloc(axis->width + 1, sizeof *pixels);
    double reached = 0;
    vec_each (bar, lane->bars) {
        struct bar shown = *bar;
        shown.end = MAX(shown.end, shown.start + lane->length_min);
        if (!axis_cut(axis, &shown))
            continue;
        double from = axis_x(axis, shown.start), to = axis_x(axis, shown.end);
        // Bars that were made longer overlap, and only the part that is new counts.
        if (to - MAX(from, reached) >= ALONE_FROM)
            draw_alone(&out->text, lane, bar, from, to);
        else if (to > reached)
            add_shares(pixels, layer_of(lane, bar), MAX(from, reached) - axis->left,
                       to - axis->left);
        reached = MAX(reached, to);
        output_drain(out);
    }
    draw_shares(&out->text, axis, lane, pixels);
}

// Marks are 1, 2 or 5 times a power of ten apart, and show times as the other commands do.
void draw_axis(struct buffer *marks, struct buffer *grid, const struct axis *axis, int top,
               int bottom)
{
    u64 least = (axis->end - axis->start) / (u64)MAX(axis->width / MARKS_APART, 1), power = 1;
    int decimals = 9;
    for (; power * 5 < least; power *= 10)
        decimals -= decimals > 0;
    u64 step = power >= least ? power : power * 2 >= least ? power * 2 : power * 5;
    for (u64 mark = axis->start / step + (axis->start % step > 0); mark <= axis->end / step;
         mark++) {
        u64 time = mark * step;
        double x = axis_x(axis, time);
        put_format(grid, "<path class=\"grid\" d=\"M%.1f %dV%d\"/>\n", x, top, bottom);
        put_format(marks, "<text class=\"mark\" x=\"%.1f\" y=\"%d\">%.*f s</text>\n", x, top - 4,
                   decimals, (double)time / SECOND);
    }
}
