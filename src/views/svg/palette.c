#include "views/svg/palette.h"

#include "base/line_reader.h"
#include "views/escape.h"
#include "views/output.h"
#include "views/svg/canvas.h"

#include <errno.h>
#include <math.h>

enum {
    PAPER_PLAIN = 0xfbfaf7,
    PAPER_YELLOW = 0xfaf7dc,
    PAPER_BLUE = 0xeceefb,
    PAPER_GREEN = 0xeaf7e8,
    PAPER_GREY = 0xf0f0f0,
};

// Its shades lie between two colours.
struct colour_family {
    u32 from, to;
};

static const struct colour_family hot = {0xe8462a, 0xf7cb32}, mem = {0x2fc24f, 0x35dfd0},
                                  io = {0x8585d6, 0xb0b0f5}, red = {0xe8524a, 0xfb8f88},
                                  green = {0x4cc24c, 0x8cee80}, blue = {0x7583e0, 0x9fb0fa},
                                  aqua = {0x45b8bd, 0x7fe0e0}, yellow = {0xc9c23c, 0xece45a},
                                  purple = {0xc468cc, 0xe598ee}, orange = {0xe07c14, 0xfaa63a},
                                  grey = {0xbebec3, 0xbebec3};

static const struct colour_family *by_kind(const char *name, enum code_kind kind)
{
    static const struct colour_family families[] = {
        [CODE_USER] = {0xea6e3c, 0xfbbd48},     [CODE_INLINED] = {0xf5c573, 0xfde49a},
        [CODE_KERNEL] = {0x6ca2dc, 0x98c8f2},   [CODE_JIT] = {0x70be6c, 0xa4df88},
        [CODE_TASK] = {0xcdbeaf, 0xd9cabb},     [CODE_UNKNOWN] = {0xbebec3, 0xbebec3},
        [CODE_WAKER] = {0x55bcc0, 0x85dede},    [CODE_SLEEPING] = {0x8c8cd7, 0x8c8cd7},
        [CODE_RUNNABLE] = {0xf08296, 0xf08296}, [CODE_PYTHON] = {0x4fbfa0, 0x8fe3c4},
        [CODE_JAVA] = {0x86c45a, 0xbce584},     [CODE_JAVASCRIPT] = {0xc3cc3f, 0xe2e878},
    };
    return &families[kind];
}

static const struct colour_family *for_chain(const char *name, enum code_kind kind)
{
    return kind == CODE_WAKER ? &aqua : &blue;
}

// What the palettes for runtimes have in common.
static const struct colour_family *for_native(const char *name, enum code_kind kind)
{
    return kind == CODE_KERNEL ? &orange : strstr(name, "::") ? &yellow : &red;
}

static const struct colour_family *for_java(const char *name, enum code_kind kind)
{
    bool is_java = kind == CODE_JIT || kind == CODE_JAVA || strstr(name, ":::") ||
                   (kind == CODE_USER && *name != '[' && strchr(name, '/'));
    return kind == CODE_INLINED ? &aqua : is_java ? &green : for_native(name, kind);
}

static const struct colour_family *for_js(const char *name, enum code_kind kind)
{
    bool has_source =
        kind == CODE_JAVASCRIPT || (strchr(name, '/') && (kind == CODE_JIT || strstr(name, ".js")));
    bool is_builtin = kind == CODE_JIT || (strchr(name, ':') && !strstr(name, "::"));
    return has_source ? &green : is_builtin ? &aqua : for_native(name, kind);
}

static const struct colour_family *for_perl(const char *name, enum code_kind kind)
{
    return strstr(name, "Perl") || strstr(name, ".pl") ? &green : for_native(name, kind);
}

static const struct palette {
    const char *name;
    u32 paper;
    const struct colour_family *family; // or else:
    const struct colour_family *(*choose)(const char *name, enum code_kind kind);
} palettes[] = {
    {"kind", PAPER_PLAIN, .choose = by_kind},
    {"hot", PAPER_YELLOW, &hot},
    {"mem", PAPER_GREEN, &mem},
    {"io", PAPER_BLUE, &io},
    {"wakeup", PAPER_BLUE, &aqua},
    {"chain", PAPER_BLUE, .choose = for_chain},
    {"java", PAPER_YELLOW, .choose = for_java},
    {"js", PAPER_YELLOW, .choose = for_js},
    {"perl", PAPER_YELLOW, .choose = for_perl},
    {"red", PAPER_GREY, &red},
    {"green", PAPER_GREY, &green},
    {"blue", PAPER_GREY, &blue},
    {"aqua", PAPER_GREY, &aqua},
    {"yellow", PAPER_GREY, &yellow},
    {"purple", PAPER_GREY, &purple},
    {"orange", PAPER_GREY, &orange},
};

struct error *palette_find(const char *name, const struct palette **palette)
{
    autobuffer struct buffer names = {0};
    for (*palette = palettes; *palette < palettes + ARRAY_SIZE(palettes); ++*palette) {
        if (streq((*palette)->name, name))
            return NULL;
        put_format(&names, "%s%s", names.size ? ", " : "", (*palette)->name);
    }
    return error_remedy(error_new("there is no palette '%s'", name), "Choose one of: %s.",
                        buffer_string(&names));
}

struct error *paper_find(const char *name, u32 *colour)
{
    if (*name == '#' && strlen(name) == 7 && strspn(name + 1, "0123456789abcdefABCDEF") == 6)
        *colour = slice_hex(slice_of(name + 1));
    else if (!(*colour = streq(name, "yellow")                        ? PAPER_YELLOW
                         : streq(name, "blue")                        ? PAPER_BLUE
                         : streq(name, "green")                       ? PAPER_GREEN
                         : streq(name, "grey") || streq(name, "gray") ? PAPER_GREY
                                                                      : 0))
        return error_remedy(error_new("'%s' is not a background", name),
                            "Choose yellow, blue, green, grey or #rrggbb.");
    return NULL;
}

bool palette_is_usual(const struct palette *palette)
{
    return !palette || palette == palettes;
}

u32 palette_paper(const struct palette *palette)
{
    return (palette ?: palettes)->paper;
}

static u32 blend(struct colour_family family, double share)
{
    u32 colour = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double from = family.from >> shift & 0xff, to = family.to >> shift & 0xff;
        colour |= (u32)lround(from + share * (to - from)) << shift;
    }
    return colour;
}

u32 palette_colour(const struct palette *palette, const char *name, enum code_kind kind, bool waits)
{
    static const struct colour_family waiting = {0xa5a5dc, 0xc3bef5};
    palette = palette ?: palettes;
    const struct colour_family *family = palette->family ?: palette->choose(name, kind);
    if (streq(name, "-") || streq(name, "--")) // these divide a stack
        family = &grey;
    else if (palette == palettes && waits && kind != CODE_TASK && kind < CODE_SLEEPING)
        family = &waiting;
    return blend(*family, (u16)hash_bytes(name, strlen(name)) / (double)UINT16_MAX);
}

u32 colour_of_change(double change)
{
    static const struct colour_family more = {0xf3e3df, 0xf0483c}, less = {0xe0e6f3, 0x5583ee};
    return change == 0 ? 0xe9e7e3 : blend(change > 0 ? more : less, fmin(fabs(change), 1));
}

u32 colour_book_intern(struct colour_book *book, const char *name, u32 fresh)
{
    autobuffer struct buffer printable = {0};
    put_printable(&printable, name);
    u32 id = intern(&book->names, buffer_string(&printable));
    if (id == book->colours.count)
        vec_push(&book->colours, fresh);
    return book->colours.items[id];
}

// Takes a number up to 255, and the text that must come before it, off the end.
static bool take_channel(struct slice *line, const char *before, u64 *value)
{
    struct slice digits = {line->end, line->end};
    while (digits.at > line->at && is_digit(digits.at[-1]))
        digits.at--;
    line->end = digits.at;
    if (!slice_to_u64(digits, value) || *value > 0xff || !slice_ends(*line, before))
        return false;
    line->end -= strlen(before);
    return true;
}

struct error *colour_book_read(struct colour_book *book, const char *path, struct notes *notes)
{
    scoped(input_deinit) struct input input = {0};
    struct error *error = input_open(&input, path);
    if (error && error->number == ENOENT)
        error_free(take(error));
    if (error || !input.mapping)
        return error;
    struct line_reader reader;
    TRY(line_reader_init(&reader, &input));
    for (struct slice line; line_reader_next(&reader, &line);) {
        u64 r, g, b;
        line.end -= slice_ends(line, ")");
        if (take_channel(&line, ",", &b) && take_channel(&line, ",", &g) &&
            take_channel(&line, "->rgb(", &r)) {
            autofree char *name = xstrndup(line.at, slice_size(line));
            colour_book_intern(book, name, RGB(r, g, b));
        } else if (slice_size(line)) {
            line_reader_skip(&reader, reader.number);
        }
    }
    return line_reader_finish(&reader, "a name and a colour", notes);
}

struct error *colour_book_write(const struct colour_book *book, const char *path)
{
    struct output out;
    TRY(output_open_file(&out, path));
    for (u32 id = 0; id < book->colours.count; id++) {
        u32 colour = book->colours.items[id];
        put_format(&out.text, "%s->rgb(%u,%u,%u)\n", interned(&book->names, id), colour >> 16,
                   colour >> 8 & 0xff, colour & 0xff);
    }
    return output_close(&out);
}

void colour_book_deinit(struct colour_book *book)
{
    interner_deinit(&book->names);
    vec_free(&book->colours);
}
