#include "commands/cli/picture_options.h"

#include "base/parse.h"
#include "views/svg/flame.h"

#include <unistd.h>

enum {
    PIXELS_MAX = 100000,
    WIDTH_MIN = 50
};

struct error *option_pixels(void *field, const char *text)
{
    u64 *pixels = field;
    return parse_u64(text, pixels) && *pixels >= 1 && *pixels <= PIXELS_MAX
               ? NULL
               : error_new("'%s' is not a whole number from 1 to %d", text, PIXELS_MAX);
}

struct error *option_font_size(void *field, const char *text)
{
    double *size = field;
    return parse_double(text, size) && *size >= 0.1 && *size <= 1000
               ? NULL
               : error_new("'%s' is not a number from 0.1 to 1000", text);
}

struct error *option_above_zero(void *field, const char *text)
{
    double *value = field;
    return parse_double(text, value) && *value > 0
               ? NULL
               : error_new("'%s' is not a number above 0", text);
}

static struct error *option_width(void *field, const char *text)
{
    TRY(option_pixels(field, text));
    return *(u64 *)field >= WIDTH_MIN ? NULL : error_new("the least is %d", WIDTH_MIN);
}

static struct error *option_cutoff(void *field, const char *text)
{
    struct flame_cutoff *cutoff = field;
    *cutoff = (struct flame_cutoff){.given = true};
    bool is_share = ends_with(text, "%");
    double *value = is_share ? &cutoff->percent : &cutoff->pixels;
    autofree char *number = xstrndup(text, strlen(text) - is_share);
    return parse_double(number, value) && *value >= 0
               ? NULL
               : error_new("'%s' is not a number of pixels or a percentage", text);
}

static struct error *option_palette(void *field, const char *text)
{
    return palette_find(text, field);
}

static struct error *option_paper(void *field, const char *text)
{
    struct flame_paper *paper = field;
    paper->given = true;
    return paper_find(text, &paper->colour);
}

static struct error *option_encoding(void *field, const char *text)
{
    return strcasecmp(text, "UTF-8") == 0 || strcasecmp(text, "UTF8") == 0
               ? NULL
               : error_new("the picture is always UTF-8");
}

#define SETTINGS struct flame_style
const struct option flame_style_options[] = {
    OPTION(0, "title", title, "TEXT", "The heading"),
    OPTION(0, "subtitle", subtitle, "TEXT", "A line under it, in place of the recording's quality"),
    OPTION(0, "notes", notes, "TEXT", "A description, kept in the file but not shown"),
    OPTION_PARSED(0, "width", width, "PIXELS", "A fixed width, instead of the window's",
                  option_width),
    OPTION_PARSED(0, "height", row_height, "PIXELS", "The height of a frame (16)", option_pixels),
    OPTION_PARSED(0, "minwidth", narrowest, "PIXELS",
                  "Leave out narrower frames (0.1); or a share, as in 0.5%", option_cutoff),
    OPTION_FLAG(0, "inverted", inverted, "Hang the stacks from the top, as icicles"),
    OPTION(0, "fonttype", font, "FONT", "The font (monospace)"),
    OPTION_PARSED(0, "fontsize", font_size, "PIXELS", "Its size (12)", option_font_size),
    OPTION_PARSED(0, "fontwidth", font_width, "RATIO", "A letter's width for that size (0.6)",
                  option_font_size),
    OPTION(0, "countname", count_name, "TEXT", "What the counts are of (samples)"),
    OPTION(0, "nametype", name_type, "TEXT", "What the names are of (Function:)"),
    OPTION_PARSED(0, "total", total, "COUNT", "Let the full width stand for this count",
                  option_above_zero),
    OPTION_PARSED(0, "factor", factor, "NUMBER", "Multiply the counts shown", option_above_zero),
    OPTION_PARSED(0, "colors", palette, "PALETTE",
                  "kind (of code; the default), hot, mem, io, wakeup, chain, java, js, perl, red, "
                  "green, blue, aqua, yellow, purple or orange",
                  option_palette),
    OPTION_PARSED(0, "bgcolors", paper, "COLOUR", "yellow, blue, green, grey or #rrggbb",
                  option_paper),
    OPTION_ALWAYS(0, "hash", "Colour by name, as is always done"),
    OPTION_FLAG(0, "negate", negated, "In a comparison, swap red and blue"),
    OPTION_PARSED(0, "encoding", title, "NAME", NULL, option_encoding),
    OPTION_REFUSED(0, "random", "A name always has the same colour. Leave it out."),
    OPTION_REFUSED(0, "nameattr", "Frames take no attributes; --cp sets their colours."),
    {0},
};

const char *picture_path(const char *file)
{
    return isatty(STDOUT_FILENO) ? file : "-";
}
