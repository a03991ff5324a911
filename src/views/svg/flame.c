#include "views/svg/flame.h"

#include "analysis/flame_layout.h"
#include "base/clock.h"
#include "views/escape.h"
#include "views/svg/canvas.h"

#include "flame.css.h"
#include "flame.js.h"

#include <math.h>

enum {
    USUAL_WIDTH = 1200,
    SIDE = 10,
    PADDING = 3,
    BOXES_MOST = 25000, // a browser stays quick with this many
};

#define NARROWEST 0.1 // pixels

struct picture {
    struct buffer *text;
    const struct folded *folded;
    const struct flame_style *style;
    struct flame_layout layout;
    struct flame_amount all;
    u64 full;             // the period that fills the width
    u64 greatest_change;  // in any node's own weight
    u64 vanished;         // of the base, in stacks that now have no weight
    double width, height; // pixels, as are these:
    double em, letter, row, top, foot;
    struct buffer name;
};

static void take_stock(struct picture *picture)
{
    u64 whole = 0;
    vec_each (node, &picture->folded->nodes) {
        u64 now = node->self.period, change = MAX(now, node->base) - MIN(now, node->base);
        whole += now;
        picture->greatest_change = MAX(picture->greatest_change, change);
        picture->vanished += now ? 0 : node->base;
    }
    double total = picture->style->total * (double)folded_unit(picture->folded);
    picture->full = MAX(MAX(whole, 1), (u64)fmin(total, (double)FOLDED_WEIGHT_MOST));
}

static void measure(struct picture *picture)
{
    const struct flame_style *style = picture->style;
    picture->width = (double)(style->width ?: USUAL_WIDTH);
    picture->em = style->font_size ?: 12;
    picture->letter = picture->em * (style->font_width ?: 0.602);
    picture->row = (double)style->row_height ?: round(picture->em * 4 / 3);

    const struct flame_cutoff *cutoff = &style->narrowest;
    double pixels = cutoff->given ? cutoff->pixels : NARROWEST;
    double share = fmin(pixels / (picture->width - 2 * SIDE) + cutoff->percent / 100, 1);
    flame_lay_out(&picture->layout, picture->folded, (u64)ceil(share * (double)picture->full),
                  cutoff->given ? SIZE_MAX : BOXES_MOST);
    picture->all = picture->layout.boxes.items[0].amount;

    picture->top = round(picture->em * (style->subtitle || picture->folded->has_base ? 5 : 3.5));
    picture->foot = round(picture->em * 2.5);
    picture->height = picture->top + picture->layout.rows * picture->row + picture->foot;
}

// ---- Tooltips

static void put_count(const struct picture *picture, u64 weight)
{
    const struct flame_style *style = picture->style;
    double scaled = round((double)weight * style->factor);
    if (style->factor && scaled >= 1e19)
        put_format(picture->text, "%g", scaled / (double)folded_unit(picture->folded));
    else
        put_folded_count(picture->text, picture->folded, style->factor ? (u64)scaled : weight,
                         true);
    put_char(picture->text, ' ');
    bool is_one = weight == folded_unit(picture->folded) && !style->factor;
    put_markup(picture->text, style->count_name ?: is_one ? "sample" : "samples");
}

static void put_weight(const struct picture *picture, struct weight weight)
{
    struct buffer *text = picture->text;
    const struct flame_style *style = picture->style;
    if (picture->folded->bare_counts || style->count_name || style->factor) {
        put_count(picture, weight.period);
        return;
    }
    put_grouped(text, weight.samples);
    put_text(text, weight.samples == 1 ? " sample" : " samples");
    if (picture->folded->in_nanoseconds) {
        u64 unit = weight.period >= SECOND ? SECOND : MILLISECOND;
        put_format(text, ", %.2f %s", (double)weight.period / (double)unit,
                   unit == SECOND ? "s" : "ms");
    } else if (picture->all.weight.period != picture->all.weight.samples) {
        put_text(text, ", ");
        put_grouped(text, weight.period);
        put_text(text, " events");
    }
}

static double change_of(u64 now, u64 base)
{
    return now >= base ? (double)(now - base) : -(double)(base - now);
}

static void put_amount(const struct picture *picture, const struct flame_box *box)
{
    struct buffer *text = picture->text;
    const struct flame_amount *amount = &box->amount;
    put_weight(picture, amount->weight);
    put_text(text, ", ");
    put_percentage(text, percent(amount->weight.period, picture->full));
    if (picture->all.waiting)
        put_format(text, "; %.0f%% of that waiting",
                   percent(amount->waiting, amount->weight.period));
    if (!picture->folded->has_base)
        return;
    double scale = 100 / (double)picture->full;
    put_format(text, "; %+.2f%%", scale * change_of(amount->weight.period, amount->base));
    if (box->node != NO_ID) {
        const struct folded_node *node = &picture->folded->nodes.items[box->node];
        put_format(text, ", itself %+.2f%%", scale * change_of(node->self.period, node->base));
    }
}

// ---- Boxes

static u32 colour_of(const struct picture *picture, const struct flame_box *box, const char *name)
{
    const struct flame_style *style = picture->style;
    struct folded_node node = {.kind = CODE_TASK};
    if (box->node != NO_ID)
        node = picture->folded->nodes.items[box->node];
    if (picture->folded->has_base)
        return colour_of_change((style->negated ? -1 : 1) * change_of(node.self.period, node.base) /
                                (double)MAX(picture->greatest_change, 1));
    bool waits = box->amount.waiting > box->amount.weight.period / 2;
    u32 colour = palette_colour(style->palette, name, node.kind, waits);
    if (style->book && box->node != NO_ID)
        return colour_book_intern(style->book, folded_name(picture->folded, box->node), colour);
    return colour;
}

// Cuts the name to what fits. The script does the same when the widths change.
static void fit(struct buffer *name, size_t room)
{
    size_t kept = 0, letters = 0;
    for (size_t at = 0; at < name->size && letters <= room; at++)
        if ((name->data[at] & 0xc0) != 0x80 && ++letters == room)
            kept = at;
    if (letters > room) {
        name->size = room < 3 ? 0 : kept;
        put_text(name, room < 3 ? "" : "…");
    }
}

static void draw_box(struct picture *picture, const struct flame_box *box)
{
    struct buffer *text = picture->text, *name = &picture->name;
    struct slice shown = slice_of("all");
    if (box->node != NO_ID) {
        const struct folded *folded = picture->folded;
        struct interned whole =
            folded->names.entries.items[folded->stacks.nodes.items[box->node].top];
        shown = without_mark((struct slice){whole.data, whole.data + whole.size});
    }
    name->size = 0;
    put_printable_bytes(name, shown.at, slice_size(shown));
    u64 period = box->node == NO_ID ? picture->full : box->amount.weight.period;
    double scale = (picture->width - 2 * SIDE) / (double)picture->full;
    double x = SIDE + scale * (double)box->start, width = scale * (double)period;
    u32 row = picture->style->inverted ? box->depth : picture->layout.rows - 1 - box->depth;
    double y = picture->top + row * picture->row;

    put_text(text, "<g data-x=\"");
    put_decimal(text, box->start, 0, ' ');
    put_text(text, "\" data-w=\"");
    put_decimal(text, period, 0, ' ');
    put_text(text, "\"><title>");
    put_markup(text, buffer_string(name));
    put_text(text, " (");
    put_amount(picture, box);
    put_text(text, ")</title>");
    svg_open_rect(text, x, y, width - (width > 4), picture->row - (picture->row > 2));
    svg_colour(text, "fill", colour_of(picture, box, name->data));
    put_text(text, "/>");
    fit(name, (size_t)(fmax(width - 2 * PADDING, 0) / picture->letter));
    if (name->size)
        svg_text(text, "", x + PADDING, y + picture->row / 2 + picture->em / 3,
                 buffer_string(name));
    put_text(text, "</g>\n");
}

// ---- The bars above and below, which the script keeps in the window

static void open_bar(struct buffer *text, const char *id, double y, double height, u32 paper)
{
    put_format(text, "<g id=\"%s\"><rect width=\"100%%\"", id);
    svg_length(text, "y", y);
    svg_length(text, "height", height);
    svg_colour(text, "fill", paper);
    put_text(text, "/>\n");
}

static void put_subtitle(struct buffer *out, const struct picture *picture)
{
    put_text(out, picture->style->subtitle ?: "");
    if (!picture->folded->has_base)
        return;
    put_format(out, "%s%s", out->size ? "; " : "",
               picture->style->negated ? "blue grew, red shrank" : "red grew, blue shrank");
    if (picture->vanished)
        put_format(out, "; %.1f%% of the baseline is in stacks that are gone",
                   percent(picture->vanished, picture->all.base));
}

static void draw_bars(const struct picture *picture, u32 paper)
{
    struct buffer *text = picture->text;
    const struct flame_style *style = picture->style;
    double em = picture->em, width = picture->width;
    const char *usual = picture->folded->keeps_order ? "Flame Chart"
                        : picture->folded->has_base  ? "Differential Flame Graph"
                        : style->inverted            ? "Icicle Graph"
                                                     : "Flame Graph";
    autobuffer struct buffer subtitle = {0};
    put_subtitle(&subtitle, picture);
    open_bar(text, "head", 0, picture->top - 1, paper);
    svg_text(text, "id=\"title\"", width / 2, 2.2 * em, style->title ?: usual);
    svg_text(text, "id=\"subtitle\"", width / 2, 3.9 * em, buffer_string(&subtitle));
    svg_text(text, "id=\"unzoom\"", SIDE, 2.2 * em, "");
    svg_text(text, "id=\"search\"", width - SIDE, 2.2 * em, "");
    put_text(text, "</g>\n");
    open_bar(text, "foot", picture->height - picture->foot, picture->foot, paper);
    svg_text(text, "id=\"details\"", SIDE, picture->height - 0.9 * em, "");
    svg_text(text, "id=\"matched\"", width - SIDE, picture->height - 0.9 * em, "");
    put_text(text, "</g>\n");
}

static void open_page(const struct picture *picture, u32 paper)
{
    struct buffer *text = picture->text;
    const struct flame_style *style = picture->style;
    svg_begin(text, (u64)picture->width, (u64)picture->height, flame_css);
    if (style->notes) {
        put_text(text, "<desc>");
        put_markup(text, style->notes);
        put_text(text, "</desc>\n");
    }
    put_text(text, "<rect id=\"paper\" width=\"100%\" height=\"100%\"");
    svg_colour(text, "fill", paper);
    put_format(text, "/>\n<g id=\"page\" data-letter=\"%.3f\"", picture->letter);
    svg_words(text, "data-name-type", style->name_type ?: "Function:");
    svg_words(text, "data-count-name", style->count_name ?: "");
    put_text(text, style->width ? "" : " data-stretches=\"\"");
    put_text(text, picture->layout.pruned ? " data-pruned=\"\"" : "");
    put_text(text, (paper >> 8 & 0xff) < 0x70 ? " class=\"dark\"" : "");
    svg_words(text, "font-family", style->font ?: "DejaVu Sans Mono, Menlo, Consolas, monospace");
    svg_length(text, "font-size", picture->em);
    put_text(text, ">\n");
}

void draw_flame_graph(struct output *out, const struct folded *folded,
                      const struct flame_style *style)
{
    struct picture picture = {&out->text, folded, style};
    take_stock(&picture);
    measure(&picture);
    u32 paper = style->paper.given ? style->paper.colour : palette_paper(style->palette);
    open_page(&picture, paper);
    put_text(&out->text, "<g id=\"frames\">\n");
    vec_each (box, &picture.layout.boxes) {
        draw_box(&picture, box);
        output_drain(out);
    }
    put_text(&out->text, "</g>\n");
    draw_bars(&picture, paper);
    put_text(&out->text, "</g>\n");
    svg_end(&out->text, flame_js);
    vec_free(&picture.layout.boxes);
    buffer_free(&picture.name);
}
