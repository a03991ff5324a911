// The terminal as a grid of cells and a source of keys. This is the only user of ncurses, which is
// loaded when it is needed. However the program ends, the terminal is put back as it was.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "views/words.h"

// A key is a character, or one of these.
enum key {
    K_NONE,
    K_TAB = '\t',
    K_ENTER = '\n',
    K_ESCAPE = 0x1b,
    K_BACKSPACE = 0x7f,
    K_UP = 0x110000,
    K_DOWN,
    K_LEFT,
    K_RIGHT,
    K_PAGE_UP,
    K_PAGE_DOWN,
    K_HOME,
    K_END,
    K_BACK_TAB,
    K_F1,
    K_OTHER,
    K_HANG_UP, // the terminal is gone
};

// Without colour, each of these is plain, bold, underlined or reversed.
enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_DIM,
    INK_HOT,
    INK_WARM,
    INK_SOURCE,
    INK_ARROW,
    INK_HEADING,
    INK_BAR,
    INK_CURSOR,
    INK_FOUND,
    INK_FLAME,                  // the first of SHADES for user code
    INK_KERNEL = INK_FLAME + 4, // and for the kernel
    INK_COUNT = INK_KERNEL + 4,
    SHADES = INK_KERNEL - INK_FLAME
};

// Whether ncurses can be loaded.
bool terminal_available(void);
// Whether standard output is a terminal that can be drawn on, and we are in its foreground.
bool terminal_is_ours(void);
MUST_CHECK struct error *terminal_open(void);
void terminal_close(void);

// Readable when there may be keys.
int terminal_fd(void);
// K_NONE if there is none waiting.
int terminal_key(void);

// Starts a blank picture, of the size that the terminal now has; and shows it.
void terminal_clear(int *width, int *height);
void terminal_show(void);

bool terminal_has_colour(void);
// The first if the terminal takes UTF-8, else the second.
const char *glyph(const char *unicode, const char *ascii);
// The cells that a text takes.
int text_width(const char *text);
// Appends the name, shortened to that many cells.
void put_name(struct buffer *text, const char *name, int width);
// Appends a key that is a character.
void put_key(struct buffer *text, int key);

// Writes along a row. What falls outside [left, right) is not drawn, so `x` may start before that.
// Any text will do: it is made printable.
struct pen {
    int y, x, left, right;
    bool is_cursor; // so everything is in INK_CURSOR
};

void pen_text(struct pen *pen, enum ink ink, const char *text);
PRINTF(3, 4) void pen_format(struct pen *pen, enum ink ink, const char *format, ...);
// Exactly `width` cells, with the text on the right, or on the left if `width` is negative.
// A longer text is cut, and shows it.
void pen_field(struct pen *pen, enum ink ink, const char *text, int width);
// The same on the left, for a name, which is shortened in the middle.
void pen_name(struct pen *pen, enum ink ink, const char *name, int width);
void pen_repeat(struct pen *pen, enum ink ink, const char *text, int count);

static inline void pen_fill(struct pen *pen, enum ink ink)
{
    pen_repeat(pen, ink, " ", pen->right - pen->x);
}

// A field of all that is left of the row.
static inline void pen_rest(struct pen *pen, enum ink ink, const char *text)
{
    pen_field(pen, ink, text, MIN(pen->x - pen->right, 0));
}

static inline enum ink ink_of_share(double share)
{
    return share >= SHARE_HOT ? INK_HOT : share > SHARE_WARM ? INK_WARM : INK_PLAIN;
}
