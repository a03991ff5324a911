// Texts and menus, in a box over the view below.
#include "views/tui/ui.h"

enum {
    MARGIN = 2 // a border and a space
};

struct popup {
    struct view view;
    const char *title;
    menu_items lines;
    bool is_menu;
    struct scroll scroll;
    int widest, shift;
};

static int page_of(const struct popup *popup)
{
    return MIN((int)popup->lines.count, popup->view.ui->height - 2);
}

static void draw_edge(struct pen pen, const char *left, const char *title, const char *right)
{
    pen_text(&pen, INK_PLAIN, left);
    pen.right--;
    if (*title)
        pen_format(&pen, INK_BOLD, " %s ", title);
    pen_repeat(&pen, INK_PLAIN, glyph("─", "-"), pen.right - pen.x);
    pen.x = pen.right++;
    pen_text(&pen, INK_PLAIN, right);
}

static void draw(struct view *view)
{
    struct popup *popup = (struct popup *)view;
    int page = page_of(popup), width = MIN(popup->widest + 2 * MARGIN, view->ui->width);
    int left = (view->ui->width - width) / 2, y = (view->ui->height - page - 2) / 2;
    if (page < 1)
        return;
    scroll_settle(&popup->scroll, popup->lines.count, page);
    if (!popup->is_menu)
        popup->scroll.cursor = popup->scroll.top;
    popup->shift = MAX(MIN(popup->shift, popup->widest + 2 * MARGIN - width), 0);
    struct pen box = {y, left, left, left + width};
    draw_edge(box, glyph("┌", "+"), popup->title, glyph("┐", "+"));
    for (i64 line = popup->scroll.top; line < popup->scroll.top + page; line++) {
        struct pen pen = {++box.y, left, left, box.right};
        pen_format(&pen, INK_PLAIN, "%s%*s%s", glyph("│", "|"), width - 2, "", glyph("│", "|"));
        pen = (struct pen){box.y, left + MARGIN - popup->shift, left + MARGIN, box.right - MARGIN,
                           popup->is_menu && line == popup->scroll.cursor};
        pen_text(&pen, INK_PLAIN, popup->lines.items[line].text);
        pen_fill(&pen, INK_PLAIN);
    }
    box.y++;
    bool more = popup->scroll.top + page < (i64)popup->lines.count;
    draw_edge(box, glyph("└", "+"), more ? "more below" : "", glyph("┘", "+"));
}

static void move(struct view *view, int key)
{
    struct popup *popup = (struct popup *)view;
    i64 lines = lines_moved(key, page_of(popup));
    popup->scroll.cursor += lines;
    popup->scroll.top += popup->is_menu ? 0 : lines;
    scroll_settle(&popup->scroll, popup->lines.count, page_of(popup));
}

static void shift(struct view *view, int key)
{
    struct popup *popup = (struct popup *)view;
    popup->shift = shifted(popup->shift, key);
}

static void choose(struct view *view, int key)
{
    struct popup *popup = (struct popup *)view;
    struct ui *ui = view->ui;
    int chosen = popup->is_menu ? popup->lines.items[popup->scroll.cursor].key : K_NONE;
    ui_pop(ui);
    if (chosen)
        ui_press(ui, chosen);
}

static void destroy(struct view *view)
{
    struct popup *popup = (struct popup *)view;
    vec_each (line, &popup->lines)
        free(line->text);
    vec_free(&popup->lines);
}

static const struct binding bindings[] = {
    {{VERTICAL_KEYS}, .act = move},
    {{K_LEFT, K_RIGHT}, .act = shift},
    {{K_ENTER}, .act = choose},
    {{0}},
};

static const struct view_type text_type = {bindings, "Arrows scroll  q closes", true, draw,
                                           .destroy = destroy};
static const struct view_type menu_type = {bindings, "Enter chooses  q closes", true, draw,
                                           .destroy = destroy};

static void show(struct ui *ui, const char *title, menu_items lines, bool is_menu)
{
    struct popup *popup = xcalloc(1, sizeof *popup);
    *popup = (struct popup){.title = title, lines, is_menu, .widest = text_width(title)};
    vec_each (line, &lines) {
        int width = text_width(line->text);
        popup->widest = MAX(popup->widest, width);
    }
    ui_push(ui, &popup->view, is_menu ? &menu_type : &text_type);
}

// Long lines are folded, at spaces if they have any, to the width that the window now has.
void show_text(struct ui *ui, const char *title, const char *text)
{
    menu_items lines = {0};
    size_t room = MAX(ui->width - 2 * MARGIN, 60);
    while (*text) {
        size_t length = strcspn(text, "\n");
        const char *space = length > room ? memrchr(text, ' ', room + 1) : NULL;
        length = space ? (size_t)(space - text) : MIN(length, room);
        while ((text[length] & 0xc0) == 0x80)
            length++;
        vec_push(&lines, (struct menu_item){.text = xstrndup(text, length)});
        text += length + (text[length] == ' ' || text[length] == '\n');
    }
    show(ui, title, lines, false);
}

void show_menu(struct ui *ui, menu_items items)
{
    show(ui, "", items, true);
}
