// The terminal UI: a stack of views, of which the top one is drawn and gets the keys, and a last
// line for hints, messages and questions.
//
// A view lists its keys in a table, which also yields its help. Nothing here waits except ui_run(),
// so a live command can call ui_attend() from a loop of its own.
#pragma once

#include "base/notes.h"
#include "views/tui/terminal.h"

struct view;

struct binding {
    int keys[10];
    const char *label, *help;
    void (*act)(struct view *view, int key);
};

#define VERTICAL_KEYS K_UP, K_DOWN, K_PAGE_UP, K_PAGE_DOWN, ' ', K_HOME, K_END
#define VERTICAL_LABEL "Up Down PgUp PgDn"

struct view_type {
    const struct binding *bindings; // an empty one ends them
    const char *hint;
    bool is_popup; // drawn over the view below
    void (*draw)(struct view *view);
    void (*refresh)(struct view *view); // the data has changed; may be NULL
    void (*destroy)(struct view *view);
};

// The first member of each kind of view.
struct view {
    const struct view_type *type;
    const struct binding *more_bindings; // or NULL
    struct ui *ui;
};

typedef void answer_taker(struct view *view, const char *answer);

struct ui {
    int width, height; // for a view to draw in
    VEC(struct view *) views;

    // The rest is private.
    struct buffer message, answer;
    const char *question;
    answer_taker *take_answer;
    bool is_stale;
    struct notes *notes;
    __typeof__(((struct notes *)0)->listener) listener;
    size_t warnings_printed, warnings_shown;
};

// Warnings are shown on the last line while it is open, and printed afterwards. Zero-initialise
// it, and close it in any case.
MUST_CHECK struct error *ui_open(struct ui *ui, struct notes *notes);
void ui_close(struct ui *ui);

// Takes over a view, which was made with xcalloc().
void ui_push(struct ui *ui, struct view *view, const struct view_type *type);
void ui_pop(struct ui *ui);

// Acts on the keys that wait, and redraws if need be. False once the user has left.
bool ui_attend(struct ui *ui);
// Calls ui_attend() until the user leaves or a signal asks us to stop.
void ui_run(struct ui *ui);
// Tells the views, from the bottom up, that the data has changed.
void ui_refresh(struct ui *ui);

// Shows a message until the next key.
PRINTF(2, 3) void ui_say(struct ui *ui, const char *format, ...);
// Shows the error as a message, and frees it.
void ui_complain(struct ui *ui, struct error *error);
// Asks the user for a line and gives it to the top view. If the user cancels, the view is not
// called.
void ui_ask(struct ui *ui, const char *question, answer_taker *take_answer);
// All the warnings so far, each ending its last line.
void ui_put_warnings(struct ui *ui, struct buffer *text);

static inline bool ui_is_open(const struct ui *ui)
{
    return ui->notes;
}

static inline struct pen ui_pen(const struct ui *ui, int y)
{
    return (struct pen){.y = y, .right = y < ui->height ? ui->width : 0};
}

// How many lines one of VERTICAL_KEYS moves down by; Home and End by more than there can be.
i64 lines_moved(int key, int page);

// How far a view is scrolled sideways after K_LEFT or K_RIGHT.
int shifted(int shift, int key);

// A cursor in a list, and the first line on show.
struct scroll {
    i64 cursor, top;
};

// Keeps the cursor among `count` lines, and on a page of `height`.
void scroll_settle(struct scroll *scroll, size_t count, int height);

// ---- popups.c

// Shows a text that can be scrolled.
void show_text(struct ui *ui, const char *title, const char *text);

// A choice presses its key in the view below.
struct menu_item {
    int key;
    char *text;
};
typedef VEC(struct menu_item) menu_items;
// Takes over the items.
void show_menu(struct ui *ui, menu_items items);
void ui_press(struct ui *ui, int key);
