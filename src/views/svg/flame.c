#include "views/svg/flame.h"

#include "analysis/flame_layout.h"
#include "base/clock.h"
#include "base/sizes.h"
#include "perfdata/heap.h"
#include "views/escape.h"
#include "views/shorten.h"
#include "views/svg/canvas.h"
#include "views/words.h"

#include "flame.css.h"
#include "flame.js.h"
#include "names.js.h"

#include <math.h>

enum {
    USUAL_WIDTH = 1200,
    SIDE = 10,
    PADDING = 3,
    CAPTION_MIN = 3,   // letters of a name that is shortened
    BOXES_MAX = 25000, // a browser stays quick with this many
};

#define NARROWEST 0.1 // pixels

struct flame_picture {
    struct buffer *text;
    const struct folded *folded;
    const struct flame_style *style;
    struct flame_layout layout;
    struct flame_amount all;
    u64 full; // the period that fills the width
    double base_scale;
    double greatest_change; // in any node's own weight
    u64 vanished;           // of the base, in stacks that now have no weight
    double width, height;   // pixels, as are these:
    double em, letter, row, top, foot;
    bool shows_waiting; // in its colours
    bool has_legend;
    u32 kinds_running, kinds_waiting; // a bit for each kind of code that is drawn so
    struct buffer name, caption;
};

// From the earlier profile to the later.
static double change_of(const struct flame_picture *picture, u64 shown, u64 base)
{
    double scaled = (double)base * picture->base_scale;
    return picture->style->negated ? scaled - (double)shown : (double)shown - scaled;
}

static void take_stock(struct flame_picture *picture)
{
    const struct folded *folded = picture->folded;
    u64 whole = folded->whole.period;
    picture->base_scale =
        picture->style->normalised ? (double)whole / (double)MAX(folded->whole_base, 1) : 1;
    vec_each (node, &folded->nodes) {
        u64 now = node->self.period;
        picture->greatest_change =
            fmax(picture->greatest_change, fabs(change_of(picture, now, node->base)));
        picture->vanished += now ? 0 : node->base;
    }
    double total = picture->style->total * (double)folded_unit(picture->folded);
    picture->full = MAX(MAX(whole, 1), (u64)fmin(total, (double)FOLDED_WEIGHT_MAX));
}

static bool unit_is_unknown(const struct flame_picture *picture)
{
    return picture->folded->bare_counts && !picture->style->count_name &&
           !folded_may_count_samples(picture->folded);
}

static void measure(struct flame_picture *picture)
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
                  cutoff->given ? SIZE_MAX : BOXES_MAX);
    picture->all = picture->layout.boxes.items[0].amount;

    bool shows_kinds =
        palette_is_usual(style->palette) && !style->book && !picture->folded->has_base;
    picture->has_legend = picture->shows_waiting = shows_kinds && picture->all.waiting;
    vec_each (node, &picture->folded->nodes)
        picture->has_legend |= shows_kinds && code_is_language(node->kind);

    bool has_subtitle = style->subtitle || picture->folded->has_base || unit_is_unknown(picture);
    picture->top = round(picture->em * (3.5 + 1.5 * has_subtitle + 1.5 * picture->has_legend));
    picture->foot = round(picture->em * 2.5);
    picture->height = picture->top + picture->layout.rows * picture->row + picture->foot;
}

// ---- Tooltips

static void put_count(const struct flame_picture *picture, u64 weight)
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
    put_markup(picture->text, style->count_name ?: unit_is_unknown(picture) ? "unit" : "sample");
    put_text(picture->text, style->count_name || is_one ? "" : "s");
}

static void put_time(struct buffer *text, u64 time)
{
    u64 unit = time >= SECOND ? SECOND : MILLISECOND;
    put_format(text, "%.2f %s", (double)time / (double)unit, unit == SECOND ? "s" : "ms");
}

static void put_weight(const struct flame_picture *picture, struct weight weight)
{
    struct buffer *text = picture->text;
    const struct flame_style *style = picture->style;
    if (picture->folded->bare_counts || style->count_name || style->factor) {
        put_count(picture, weight.period);
        return;
    }
    enum heap_event of_heap = heap_event_named(picture->folded->event ?: "");
    if (of_heap == HEAP_COUNT) {
        put_counted(text, weight.period, "block");
        return;
    }
    if (of_heap) {
        put_size_briefly(text, (double)weight.period);
        return;
    }
    put_counted(text, weight.samples, "sample");
    if (picture->folded->in_nanoseconds) {
        put_text(text, ", ");
        put_time(text, weight.period);
    } else if (picture->all.weight.period != picture->all.weight.samples) {
        put_text(text, ", ");
        put_grouped(text, weight.period);
        put_text(text, " events");
    }
}

// What is too small to be seen has no sign of its own.
static void put_change(const struct flame_picture *picture, u64 shown, u64 base)
{
    double change = 100 * change_of(picture, shown, base) / (double)picture->full;
    put_format(picture->text, "%+.2f%%", fabs(change) < 0.005 ? 0 : change);
}

static void put_waiting(const struct flame_picture *picture, const struct flame_amount *amount)
{
    u64 running = amount->weight.period - amount->waiting;
    double share = percent(amount->waiting, amount->weight.period);
    if (running && amount->waiting && picture->folded->in_nanoseconds) {
        put_text(picture->text, "; ");
        put_time(picture->text, running);
        put_text(picture->text, " running");
    }
    // 0% and 100% are exact.
    put_format(picture->text, "; %.0f%% of that waiting",
               running && amount->waiting ? fmin(fmax(share, 1), 99) : share);
}

static void put_amount(const struct flame_picture *picture, const struct flame_box *box)
{
    struct buffer *text = picture->text;
    const struct flame_amount *amount = &box->amount;
    put_weight(picture, amount->weight);
    put_text(text, ", ");
    put_percentage(text, percent(amount->weight.period, picture->full));
    if (picture->all.waiting)
        put_waiting(picture, amount);
    if (!picture->folded->has_base)
        return;
    put_text(text, "; ");
    put_change(picture, amount->weight.period, amount->base);
    if (box->node != NO_ID) {
        const struct folded_node *node = &picture->folded->nodes.items[box->node];
        put_text(text, ", itself ");
        put_change(picture, node->self.period, node->base);
    }
}

// ---- Boxes

static struct folded_node node_of(const struct flame_picture *picture, const struct flame_box *box)
{
    return box->node == NO_ID ? (struct folded_node){.kind = CODE_TASK}
                              : picture->folded->nodes.items[box->node];
}

static u32 colour_of(struct flame_picture *picture, const struct flame_box *box, bool waits)
{
    const struct flame_style *style = picture->style;
    struct folded_node node = node_of(picture, box);
    if (picture->folded->has_base) {
        // Scaling leaves a trace of change where there is none.
        double change = change_of(picture, node.self.period, node.base);
        bool is_trace = fabs(change) < 1e-12 * (double)node.self.period;
        return colour_of_change(is_trace || change == 0 ? 0 : change / picture->greatest_change);
    }
    *(waits ? &picture->kinds_waiting : &picture->kinds_running) |= 1U << node.kind;
    u32 colour = palette_colour(style->palette, buffer_string(&picture->name), node.kind, waits);
    if (style->book && box->node != NO_ID)
        return colour_book_intern(style->book, folded_name(picture->folded, box->node), colour);
    return colour;
}

// A function that both runs and waits has each colour in proportion, and at least a pixel of
// running.
static void paint_box(struct flame_picture *picture, const struct flame_box *box, double x,
                      double y, double width)
{
    struct buffer *text = picture->text;
    u64 period = box->amount.weight.period, waiting = box->amount.waiting;
    bool is_divided = picture->shows_waiting && waiting && waiting < period &&
                      node_of(picture, box).kind != CODE_TASK;
    double height = picture->row - (picture->row > 2);
    svg_open_rect(text, x, y, width, height);
    svg_colour(text, "fill", colour_of(picture, box, is_divided || waiting > period / 2));
    put_text(text, "/>");
    if (!is_divided)
        return;
    double share = (double)(period - waiting) / (double)period;
    svg_open_rect(text, x, y, fmax(share * width, fmin(width / 4, 1)), height);
    svg_colour(text, "fill", colour_of(picture, box, false));
    put_format(text, " class=\"running\" data-share=\"%.3g\"/>", share);
}

static void draw_box(struct flame_picture *picture, const struct flame_box *box)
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
    paint_box(picture, box, x, y, width - (width > 4));
    size_t room = (size_t)(fmax(width - 2 * PADDING, 0) / picture->letter);
    picture->caption.size = 0;
    if (room >= CAPTION_MIN || name->size <= room)
        put_shortened(&picture->caption, buffer_string(name), room, "…");
    if (picture->caption.size)
        svg_text(text, "", x + PADDING, y + picture->row / 2 + picture->em / 3,
                 buffer_string(&picture->caption));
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

static void put_subtitle(struct buffer *out, const struct flame_picture *picture)
{
    put_text(out, picture->style->subtitle ?: "");
    if (unit_is_unknown(picture) && !out->size)
        put_text(out, "in the input's units, which are nanoseconds for cpu-clock and wall-clock");
    if (!picture->folded->has_base)
        return;
    bool negated = picture->style->negated;
    put_format(out, "%sred grew, blue shrank%s", out->size ? "; " : "",
               negated ? "; widths are the earlier profile's" : "");
    if (picture->vanished)
        put_format(out, "; %.1f%% of the %s is in stacks that are %s",
                   percent(picture->vanished, picture->all.base),
                   negated ? "later one" : "baseline", negated ? "new" : "gone");
}

// The colours that the boxes have been given, about the middle of the picture.
static void draw_legend(const struct flame_picture *picture)
{
    const u32 functions = ~(1U << CODE_TASK | 1U << CODE_SLEEPING | 1U << CODE_RUNNABLE);
    const struct {
        const char *words;
        enum code_kind kind;
        bool waits;
    } keys[] = {
        {"running", CODE_USER},
        {"running inlined", CODE_INLINED},
        {"running JIT code", CODE_JIT},
        {"running Python", CODE_PYTHON},
        {"running Java", CODE_JAVA},
        {"running JavaScript", CODE_JAVASCRIPT},
        {"running in the kernel", CODE_KERNEL},
        {"waiting", CODE_USER, true},
        {"asleep", CODE_SLEEPING, true},
        {"ready for a CPU", CODE_RUNNABLE, true},
    };
    autobuffer struct buffer row = {0};
    double x = 0, y = picture->top - 0.7 * picture->em, side = 0.9 * picture->em;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        u32 kinds = keys[i].waits && keys[i].kind == CODE_USER ? functions : 1U << keys[i].kind;
        if (!(kinds & (keys[i].waits ? picture->kinds_waiting : picture->kinds_running)))
            continue;
        svg_open_rect(&row, x, y - side + 1, side, side);
        svg_colour(&row, "fill", palette_colour(NULL, "", keys[i].kind, keys[i].waits));
        put_text(&row, "/>");
        svg_text(&row, "", x + 1.3 * side, y, keys[i].words);
        x += 1.3 * side + (double)(strlen(keys[i].words) + 2) * picture->letter;
    }
    put_format(picture->text,
               "<g id=\"legend\" data-width=\"%.0f\" transform=\"translate(%.0f)\">\n%s</g>\n", x,
               fmax((picture->width - x) / 2, SIDE), buffer_string(&row));
}

static void draw_bars(const struct flame_picture *picture, u32 paper)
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
    if (picture->has_legend)
        draw_legend(picture);
    put_text(text, "</g>\n");
    open_bar(text, "foot", picture->height - picture->foot, picture->foot, paper);
    svg_text(text, "id=\"details\"", SIDE, picture->height - 0.9 * em, "");
    svg_text(text, "id=\"matched\"", width - SIDE, picture->height - 0.9 * em, "");
    put_text(text, "</g>\n");
}

static void open_page(const struct flame_picture *picture, u32 paper)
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
    put_attribute(text, "data-name-type", style->name_type ?: "Function:");
    put_attribute(text, "data-count-name", style->count_name ?: "");
    put_text(text, style->width ? "" : " data-stretches=\"\"");
    put_text(text, picture->layout.pruned ? " data-pruned=\"\"" : "");
    put_text(text, (paper >> 8 & 0xff) < 0x70 ? " class=\"dark\"" : "");
    put_attribute(text, "font-family",
                  style->font ?: "DejaVu Sans Mono, Menlo, Consolas, monospace");
    svg_length(text, "font-size", picture->em);
    put_text(text, ">\n");
}

void draw_flame_graph(struct output *out, const struct folded *folded,
                      const struct flame_style *style)
{
    struct flame_picture picture = {&out->text, folded, style};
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
    svg_script(&out->text, names_js);
    svg_end(&out->text, flame_js);
    vec_free(&picture.layout.boxes);
    buffer_free(&picture.name);
    buffer_free(&picture.caption);
}
