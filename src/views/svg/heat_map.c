#include "views/svg/heat_map.h"

#include "views/escape.h"
#include "views/svg/canvas.h"
#include "views/words.h"

#include "heat_map.css.h"
#include "heat_map.js.h"

#include <math.h>

enum {
    PLOT_WIDTH = 1000, // about, unless the size of the boxes is given
    PLOT_HEIGHT = 400,
    TICK = 4,
};

static const u32 shades[] = {0xffeeb8, 0xfedb8b, 0xfdc061, 0xfba044, 0xf67d33,
                             0xe85628, 0xcc3226, 0xa31729, 0x6e0a27};

struct heat_picture {
    struct buffer *text;
    const struct heat_map *map;
    const struct heat_style *style;
    const char *unit, *noun;
    double em, cell_width, cell_height;
    double left, top, right, bottom; // of the plot
    double width;
    u32 least_counts[ARRAY_SIZE(shades)]; // for each shade; one equal to the next is unused
    struct buffer words;
};

// ---- Words

// Without an exponent, and with just enough digits to tell it from a number `step` away.
static void put_number(struct buffer *out, double value, double step)
{
    int decimals = (int)fmin(fmax(ceil(-log10(step)) + 1, 0), 12);
    put_format(out, "%.*f", decimals, fabs(value) < step / 1000 ? 0 : value);
    while (decimals && out->data[out->size - 1] == '0')
        out->size--;
    out->size -= out->data[out->size - 1] == '.';
}

// "1.5 ms", or "1.5–2 ms" if `to` is another number.
static void put_span(struct buffer *out, double from, double to, double step, const char *unit)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double divisor = 1;
    for (size_t i = 0; i + 1 < ARRAY_SIZE(units); i++) {
        if (streq(unit, units[i]) && fabs(to) / divisor >= 999.9) {
            unit = units[i + 1];
            divisor *= 1000;
        }
    }
    put_number(out, from / divisor, step / divisor);
    if (to != from) {
        put_text(out, "–");
        put_number(out, to / divisor, step / divisor);
    }
    if (to != 0)
        put_format(out, "%s%s", *unit ? " " : "", streq(unit, "us") ? "µs" : unit);
}

static const char *take_words(struct heat_picture *picture)
{
    const char *words = buffer_string(&picture->words);
    picture->words.size = 0;
    return words;
}

static void put_left_out(struct buffer *out, u64 count, const char *where)
{
    if (count) {
        put_text(out, "; ");
        put_grouped(out, count);
        put_format(out, " %s not shown", where);
    }
}

static void draw_headings(struct heat_picture *picture)
{
    const struct heat_map *map = picture->map;
    const char *usual = map->of_offsets ? "Sub-second Offset Heat Map" : "Latency Heat Map";
    svg_text(picture->text, "id=\"title\"", picture->width / 2, 2.2 * picture->em,
             picture->style->title ?: usual);
    struct buffer *words = &picture->words;
    if (picture->style->subtitle)
        put_text(words, picture->style->subtitle);
    else
        put_counted(words, map->shown, picture->noun);
    put_left_out(words, map->too_high, "above the range");
    put_left_out(words, map->too_low, "below the range");
    put_left_out(words, map->too_late, "later ones");
    svg_text(picture->text, "id=\"subtitle\"", picture->width / 2, 3.9 * picture->em,
             take_words(picture));
    if (picture->style->source)
        svg_text(picture->text, "id=\"source\"", picture->width / 2, 5.3 * picture->em,
                 picture->style->source);
}

// ---- Axes

static void draw_line(struct buffer *text, const char *class, double x, double y, double width,
                      double height)
{
    svg_open_rect(text, x, y, width, height);
    put_format(text, " class=\"%s\"/>\n", class);
}

static void draw_time_axis(struct heat_picture *picture)
{
    const struct heat_map *map = picture->map;
    double per_second = picture->cell_width / map->column_seconds;
    double step = fmax(round_step(6 * picture->em / per_second), map->column_seconds);
    for (int i = 0; i * step * per_second <= picture->right - picture->left + 0.5; i++) {
        double x = picture->left + i * step * per_second;
        draw_line(picture->text, "tick", x, picture->bottom, 1, TICK);
        if (picture->style->grid)
            draw_line(picture->text, "grid", x, picture->top, 1, picture->bottom - picture->top);
        put_span(&picture->words, i * step, i * step, step, "s");
        svg_text(picture->text, "class=\"time\"", x, picture->bottom + 1.5 * picture->em,
                 take_words(picture));
    }
}

// The next round value up an axis: by a step, or through 1, 2, 5, 10 on a logarithmic one.
static double next_mark(const struct heat_map *map, double value, double step)
{
    return map->logarithmic ? round_step(value * 1.5) : value + step;
}

static void draw_value_axis(struct heat_picture *picture)
{
    const struct heat_map *map = picture->map;
    double em = picture->em, rows = map->rows - map->open_top, last_y = INFINITY;
    double step = round_step(3 * em / picture->cell_height * map->row_step);
    double decade = heat_value_row(map, 10 * map->least) * picture->cell_height;
    double next = map->logarithmic ? round_step(map->least) : ceil(map->least / step) * step;
    for (u32 marks = 0; marks < HEAT_ROWS_MAX; marks++) {
        double value = next;
        next = next_mark(map, value, step);
        double row = heat_value_row(map, value), y = picture->bottom - row * picture->cell_height;
        bool is_minor = map->logarithmic && fabs(remainder(log10(value), 1)) > 0.1;
        if (!(row <= rows + 0.01))
            break;
        if ((is_minor && decade < 5 * em) || last_y - y < 1.2 * em ||
            (map->open_top && y - picture->top < 1.5 * em))
            continue;
        last_y = y;
        draw_line(picture->text, "tick", picture->left - TICK, y, TICK, 1);
        if (picture->style->grid)
            draw_line(picture->text, "grid", picture->left, y, picture->right - picture->left, 1);
        put_span(&picture->words, value, value, map->logarithmic ? value : step, picture->unit);
        svg_text(picture->text, "class=\"value\"", picture->left - 2 * TICK, y + 0.35 * em,
                 take_words(picture));
    }
    if (map->open_top)
        svg_text(picture->text, "class=\"value\"", picture->left - 2 * TICK,
                 picture->top + picture->cell_height / 2 + 0.35 * em, "higher");
}

// ---- Cells

// When a few cells hold far more than the rest, even steps would leave all those in one shade.
static void choose_shades(struct heat_picture *picture)
{
    const struct heat_map *map = picture->map;
    u64 used = 0;
    for (size_t i = 0; i < (size_t)map->columns * map->rows; i++)
        used += map->counts[i] > 0;
    bool is_skewed = map->fullest * used > 4 * map->shown;
    for (size_t i = 0, count = ARRAY_SIZE(shades); i < count; i++) {
        double share = (double)i / (double)count;
        picture->least_counts[i] =
            (u32)(is_skewed ? pow(map->fullest + 1, share) : 1 + share * map->fullest);
    }
}

static u32 shade_of(const struct heat_picture *picture, u32 count)
{
    size_t i = ARRAY_SIZE(shades) - 1;
    while (picture->least_counts[i] > count)
        i--;
    return shades[i];
}

static void draw_legend(struct heat_picture *picture)
{
    double em = picture->em, x = picture->right + 1.5 * em, y = picture->top + 1.5 * em;
    put_format(&picture->words, "%ss", picture->noun);
    svg_text(picture->text, "class=\"key\"", x, y - 0.7 * em, take_words(picture));
    u32 most = picture->map->fullest;
    for (size_t i = ARRAY_SIZE(shades); i-- > 0;) {
        u32 least = picture->least_counts[i];
        if (least > most)
            continue;
        svg_open_rect(picture->text, x, y, em, 1.4 * em);
        svg_colour(picture->text, "fill", shades[i]);
        put_text(picture->text, "/>");
        put_span(&picture->words, least, most, 1, "");
        svg_text(picture->text, "class=\"key\"", x + 1.5 * em, y + 1.05 * em, take_words(picture));
        most = least - 1;
        y += 1.4 * em;
    }
}

static void put_place(struct heat_picture *picture, u32 column, u32 row)
{
    const struct heat_map *map = picture->map;
    struct buffer *words = &picture->words;
    double seconds = map->column_seconds;
    put_span(words, column * seconds, (column + 1) * seconds, seconds, "s");
    put_text(words, ", ");
    double from = heat_row_value(map, row), to = heat_row_value(map, row + 1);
    bool is_open = map->open_top && row + 1 == map->rows;
    put_text(words, map->logarithmic && row == 0 ? "up to " : "");
    put_span(words, map->logarithmic && row == 0 ? to : from, is_open ? from : to, to - from,
             picture->unit);
    put_text(words, is_open ? " and higher" : "");
}

static void draw_column(struct heat_picture *picture, u32 column)
{
    const struct heat_map *map = picture->map;
    const u32 *counts = map->counts + (size_t)column * map->rows;
    u64 total = 0, so_far = 0;
    for (u32 row = 0; row < map->rows; row++)
        total += counts[row];
    for (u32 row = 0; so_far < total; row++) {
        if (counts[row] == 0)
            continue;
        so_far += counts[row];
        svg_open_rect(picture->text, picture->left + column * picture->cell_width,
                      picture->bottom - (row + 1) * picture->cell_height, picture->cell_width,
                      picture->cell_height);
        svg_colour(picture->text, "fill", shade_of(picture, counts[row]));
        put_place(picture, column, row);
        put_text(&picture->words, ": ");
        put_counted(&picture->words, counts[row], picture->noun);
        if (!map->of_offsets)
            put_format(&picture->words, " (%.0f%% of the column, %.0f%% up to here)",
                       percent(counts[row], total), percent(so_far, total));
        put_text(picture->text, "><title>");
        put_markup(picture->text, take_words(picture));
        put_text(picture->text, "</title></rect>\n");
    }
}

static void measure(struct heat_picture *picture)
{
    const struct heat_map *map = picture->map;
    double box = (double)picture->style->box_size, em = picture->em;
    picture->cell_width = box ?: fmin(fmax(floor((double)PLOT_WIDTH / map->columns), 2), 60);
    picture->cell_height = box ?: fmin(fmax(round((double)PLOT_HEIGHT / map->rows), 2), 24);
    double plot = map->columns * picture->cell_width;
    picture->width = fmax(plot + 18 * em, 56 * em); // room for the details
    picture->left = round((picture->width - plot) / 2 - 1.5 * em);
    picture->right = picture->left + plot;
    picture->top = round((picture->style->source ? 6.7 : 5.5) * em);
    picture->bottom = picture->top + map->rows * picture->cell_height;
}

void draw_heat_map(struct output *out, const struct heat_map *map, const struct heat_style *style)
{
    struct buffer *text = &out->text;
    struct heat_picture picture = {
        .text = text,
        .map = map,
        .style = style,
        .unit = map->of_offsets ? "ms" : style->unit ?: "",
        .noun = map->of_offsets ? "sample" : "event",
        .em = style->font_size ?: 12,
    };
    measure(&picture);
    choose_shades(&picture);
    double em = picture.em, height = fmax(picture.bottom, picture.top + 13 * em) + 4.5 * em;

    svg_begin(text, (u64)picture.width, (u64)height, heat_map_css);
    put_text(text, "<rect id=\"paper\" width=\"100%\" height=\"100%\"/>\n<g");
    put_attribute(text, "font-family", style->font ?: "system-ui, DejaVu Sans, sans-serif");
    svg_length(text, "font-size", em);
    put_text(text, ">\n");
    draw_headings(&picture);
    svg_open_rect(text, picture.left, picture.top, picture.right - picture.left,
                  picture.bottom - picture.top);
    put_text(text, " id=\"plot\"/>\n<g id=\"cells\">\n");
    for (u32 column = 0; column < map->columns; column++) {
        draw_column(&picture, column);
        output_drain(out);
    }
    put_text(text, "</g>\n");
    draw_time_axis(&picture);
    draw_value_axis(&picture);
    draw_legend(&picture);
    svg_text(text, "id=\"details\"", em, height - em, "");
    put_text(text, "</g>\n");
    svg_end(text, heat_map_js);
    buffer_free(&picture.words);
}
