#include "views/tui/terminal.h"

#include "base/library.h"
#include "base/vec.h"
#include "views/escape.h"
#include "views/output.h"
#include "views/shorten.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <errno.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#define LIBRARY "libncursesw.so.6"

// clang-format off
#define SYMBOLS(each)                                                                            \
    each(newterm) each(endwin) each(stdscr) each(cbreak) each(noecho) each(keypad) each(nodelay) \
    each(curs_set) each(set_escdelay) each(typeahead) each(tigetstr) each(wget_wch)              \
    each(start_color) each(use_default_colors) each(COLORS) each(init_pair) each(resizeterm)     \
    each(getmaxx) each(getmaxy) each(werase) each(wattr_set) each(mvwaddnwstr) each(wrefresh)    \
    each(redrawwin)
// clang-format on

enum {
    ESCAPE_MILLISECONDS = 25, // for the rest of a key's sequence to follow
    REDRAW_KEY = 'L' & 0x1f,
    NO_COLOUR = -1
};

static const int fatal_signals[] = {SIGQUIT, SIGABRT, SIGSEGV, SIGBUS, SIGFPE,
                                    SIGILL,  SIGUSR1, SIGALRM, SIGXCPU};

SYMBOLS(LIBRARY_IMPORT)

// A process has one terminal, and signal handlers have to find it.
static struct {
    SYMBOLS(LIBRARY_MEMBER)
    WINDOW *window; // NULL unless it is open
    FILE *keys;
    bool unicode, colour;
    struct termios modes;
    char farewell[256]; // undoes what ncurses has sent
    struct sigaction displaced[NSIG];
} tty;

// ---- Opening and closing

bool terminal_is_ours(void)
{
    const char *term = getenv("TERM");
    return term && *term && !streq(term, "dumb") && tcgetpgrp(STDOUT_FILENO) == getpgrp();
}

bool terminal_available(void)
{
    return LIBRARY_LOAD(&tty, LIBRARY, SYMBOLS);
}

// Does only what a signal handler may.
static void restore_in_haste(void)
{
    if (!tty.window)
        return;
    (void)!write(STDOUT_FILENO, tty.farewell, strlen(tty.farewell));
    tcsetattr(STDOUT_FILENO, TCSANOW, &tty.modes);
}

static void on_fatal_signal(int number)
{
    restore_in_haste();
    sigaction(number, &tty.displaced[number], NULL);
    raise(number);
}

static void prepare_for_the_worst(void)
{
    static const char *const undoers[] = {"sgr0", "op", "cnorm", "rmkx", "rmcup"};
    char *end = tty.farewell;
    for (size_t i = 0; i < ARRAY_SIZE(undoers); i++) {
        const char *text = tty.tigetstr(undoers[i]);
        size_t length = text ? strcspn(text, "$") : 0; // a delay may follow
        if (length && end + length < tty.farewell + sizeof tty.farewell)
            end = mempcpy(end, text, length);
    }
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
        struct sigaction *before = &tty.displaced[fatal_signals[i]];
        if (sigaction(fatal_signals[i], NULL, before) == 0 && before->sa_handler != SIG_IGN)
            signal(fatal_signals[i], on_fatal_signal);
    }
    atexit(restore_in_haste);
}

struct look {
    attr_t plain, coloured; // without and with colour
    short front, back;      // of 8 colours
    short rich_back;        // of 256, if not 0
};

// clang-format off
static const struct look looks[INK_COUNT] = {
    [INK_PLAIN]   = {0,           0,           NO_COLOUR,    NO_COLOUR},
    [INK_BOLD]    = {A_BOLD,      A_BOLD,      NO_COLOUR,    NO_COLOUR},
    [INK_DIM]     = {0,           A_DIM,       NO_COLOUR,    NO_COLOUR},
    [INK_HOT]     = {A_BOLD,      0,           COLOR_RED,    NO_COLOUR},
    [INK_WARM]    = {0,           0,           COLOR_GREEN,  NO_COLOUR},
    [INK_SOURCE]  = {0,           0,           COLOR_CYAN,   NO_COLOUR},
    [INK_ARROW]   = {A_BOLD,      A_BOLD,      COLOR_YELLOW, NO_COLOUR},
    [INK_HEADING] = {A_UNDERLINE, A_BOLD,      NO_COLOUR,    NO_COLOUR},
    [INK_BAR]     = {A_REVERSE,   0,           COLOR_WHITE,  COLOR_BLUE},
    [INK_CURSOR]  = {A_REVERSE,   A_REVERSE,   NO_COLOUR,    NO_COLOUR},
    [INK_FOUND]   = {A_BOLD | A_UNDERLINE, 0,  COLOR_BLACK,  COLOR_MAGENTA, 207},
    [INK_FLAME]   = {0, 0, COLOR_BLACK, COLOR_YELLOW, 220},
                    {0, 0, COLOR_BLACK, COLOR_RED,    209},
                    {0, 0, COLOR_BLACK, COLOR_YELLOW, 214},
                    {0, 0, COLOR_BLACK, COLOR_RED,    216},
    [INK_KERNEL]  = {0, 0, COLOR_BLACK, COLOR_CYAN,   110},
                    {0, 0, COLOR_BLACK, COLOR_GREEN,  116},
                    {0, 0, COLOR_BLACK, COLOR_CYAN,   153},
                    {0, 0, COLOR_BLACK, COLOR_GREEN,  74},
};
// clang-format on

static void mix_inks(void)
{
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    tty.colour =
        out.colour && tty.start_color() == OK && *tty.COLORS >= 8 && tty.use_default_colors() == OK;
    for (short ink = 1; tty.colour && ink < INK_COUNT; ink++) {
        bool rich = *tty.COLORS == 256 && looks[ink].rich_back;
        tty.init_pair(ink, looks[ink].front, rich ? looks[ink].rich_back : looks[ink].back);
    }
}

struct error *terminal_open(void)
{
    if (!terminal_is_ours())
        return error_remedy(error_new("standard output is not a terminal that can be drawn on"),
                            "Run it in the foreground with TERM set, or use --stdio.");
    if (!terminal_available())
        return error_remedy(error_new("cannot load " LIBRARY),
                            "Install it (libncursesw6 on Debian), or use --stdio.");
    // Standard input may be the recording.
    if (!(tty.keys = fopen("/dev/tty", "re")) || tcgetattr(STDOUT_FILENO, &tty.modes) != 0)
        return error_remedy(error_errno(errno, "cannot open the terminal"), "Use --stdio.");
    setlocale(LC_CTYPE, "");
    tty.unicode = streq(nl_langinfo(CODESET), "UTF-8");
    if (!tty.newterm(NULL, stdout, tty.keys) || !tty.tigetstr("cup")) {
        tty.endwin();
        return error_remedy(error_new("cannot draw on a terminal of type '%s'", getenv("TERM")),
                            "Set TERM=xterm, or use --stdio.");
    }
    tty.window = *tty.stdscr;
    prepare_for_the_worst();
    tty.cbreak();
    tty.noecho();
    tty.keypad(tty.window, true);
    tty.nodelay(tty.window, true);
    tty.set_escdelay(ESCAPE_MILLISECONDS);
    tty.typeahead(-1);
    tty.curs_set(0);
    mix_inks();
    return NULL;
}

void terminal_close(void)
{
    if (take(tty.window))
        tty.endwin();
}

// ---- Keys

int terminal_fd(void)
{
    return fileno(tty.keys);
}

static int name_key(wint_t code)
{
    static const int names[][2] = {
        {KEY_UP, K_UP},       {KEY_DOWN, K_DOWN},     {KEY_LEFT, K_LEFT},
        {KEY_RIGHT, K_RIGHT}, {KEY_PPAGE, K_PAGE_UP}, {KEY_NPAGE, K_PAGE_DOWN},
        {KEY_HOME, K_HOME},   {KEY_END, K_END},       {KEY_BTAB, K_BACK_TAB},
        {KEY_F(1), K_F1},     {KEY_ENTER, K_ENTER},   {KEY_BACKSPACE, K_BACKSPACE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (names[i][0] == (int)code)
            return names[i][1];
    return K_OTHER;
}

int terminal_key(void)
{
    struct pollfd state = {terminal_fd(), POLLIN};
    if (poll(&state, 1, 0) > 0 && state.revents & (POLLHUP | POLLERR))
        return K_HANG_UP;
    wint_t code;
    int kind = tty.wget_wch(tty.window, &code);
    if (kind == ERR)
        return K_NONE;
    if (kind == KEY_CODE_YES)
        return name_key(code);
    if (code == REDRAW_KEY)
        tty.redrawwin(tty.window);
    return code == '\b' ? K_BACKSPACE : code == REDRAW_KEY || !code ? K_OTHER : (int)code;
}

void put_key(struct buffer *text, int key)
{
    ssize_t size = (ssize_t)wcrtomb(buffer_reserve(text, MB_LEN_MAX), key, &(mbstate_t){0});
    text->size += MAX(size, 0);
}

// ---- Drawing

void terminal_clear(int *width, int *height)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col &&
        (size.ws_row != tty.getmaxy(tty.window) || size.ws_col != tty.getmaxx(tty.window)))
        tty.resizeterm(size.ws_row, size.ws_col);
    *width = tty.getmaxx(tty.window);
    *height = tty.getmaxy(tty.window);
    tty.werase(tty.window);
}

void terminal_show(void)
{
    tty.wrefresh(tty.window);
}

bool terminal_has_colour(void)
{
    return tty.colour;
}

const char *glyph(const char *unicode, const char *ascii)
{
    return tty.unicode ? unicode : ascii;
}

typedef VEC(wchar_t) wide_text;

// A character that the terminal cannot show becomes a question mark. Returns the cells taken.
static int widen(wide_text *wide, const char *text)
{
    autobuffer struct buffer printable = {0};
    put_printable(&printable, text);
    int width = 0;
    for (const char *at = buffer_string(&printable); *at;) {
        wchar_t character = (u8)*at;
        if (character >= 0x80 &&
            (!tty.unicode || mbtowc(&character, at, MB_LEN_MAX) < 0 || wcwidth(character) < 0))
            character = '?';
        width += wcwidth(*vec_push(wide, character));
        while ((*++at & 0xc0) == 0x80)
            continue;
    }
    return width;
}

int text_width(const char *text)
{
    autovec wide_text wide = {0};
    return widen(&wide, text);
}

void put_name(struct buffer *text, const char *name, int width)
{
    autobuffer struct buffer printable = {0};
    put_printable(&printable, name);
    size_t start = text->size;
    // Some characters take two cells.
    for (int room = width; room > 0; room--) {
        put_shortened(text, buffer_string(&printable), room, glyph("…", "~"));
        if (text_width(buffer_string(text) + start) <= width)
            return;
        text->size = start;
    }
}

// Half of a wide character is drawn as a space.
static void draw(struct pen *pen, enum ink ink, const wide_text *wide)
{
    autovec wide_text seen = {0};
    int start = MAX(pen->x, pen->left);
    vec_each (character, wide) {
        int from = pen->x, to = pen->x += wcwidth(*character);
        if (from >= pen->left && to <= pen->right && (to > from || seen.count))
            vec_push(&seen, *character);
        else if (to > pen->left && from < pen->right && to > from)
            vec_push(&seen, ' ');
    }
    if (!seen.count)
        return;
    ink = pen->is_cursor ? INK_CURSOR : ink;
    tty.wattr_set(tty.window, tty.colour ? looks[ink].coloured : looks[ink].plain,
                  tty.colour ? ink : 0, NULL);
    vec_push(&seen, L'\0'); // ncurses looks at the character after the last
    tty.mvwaddnwstr(tty.window, pen->y, start, seen.items, seen.count - 1);
}

void pen_text(struct pen *pen, enum ink ink, const char *text)
{
    autovec wide_text wide = {0};
    widen(&wide, text);
    draw(pen, ink, &wide);
}

void pen_format(struct pen *pen, enum ink ink, const char *format, ...)
{
    autobuffer struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&text, format, arguments);
    va_end(arguments);
    pen_text(pen, ink, buffer_string(&text));
}

void pen_name(struct pen *pen, enum ink ink, const char *name, int width)
{
    autobuffer struct buffer text = {0};
    put_name(&text, name, width);
    pen_field(pen, ink, buffer_string(&text), -MAX(width, 0));
}

void pen_repeat(struct pen *pen, enum ink ink, const char *text, int count)
{
    autobuffer struct buffer run = {0};
    while (count-- > 0)
        put_text(&run, text);
    pen_text(pen, ink, buffer_string(&run));
}

void pen_field(struct pen *pen, enum ink ink, const char *text, int width)
{
    autovec wide_text wide = {0};
    int used = widen(&wide, text), room = abs(width);
    if (used > room && room) {
        while (used >= room)
            used -= wcwidth(vec_pop(&wide));
        used += widen(&wide, glyph("…", "~"));
    }
    pen_repeat(pen, ink, " ", width - used);
    if (room)
        draw(pen, ink, &wide);
    pen_repeat(pen, ink, " ", -width - used);
}
