#include "views/tui/ui.h"

#include "host/interrupt.h"

#include <poll.h>
#include <signal.h>

enum {
    LABEL_WIDTH = 19,
    SIDEWAYS_STEP = 16,
    ERASE_KEY = 'U' & 0x1f
};

// ---- Warnings

static void hold_tongue(struct notes *notes, enum note_kind kind, const char *text)
{
}

static void show_new_warning(struct ui *ui)
{
    pthread_mutex_lock(&ui->notes->lock);
    size_t count = ui->notes->said.entries.count;
    if (count > ui->warnings_shown && !ui->message.size) {
        const char *text = interned(&ui->notes->said, count - 1);
        ui_say(ui, "Warning: %.*s", (int)strcspn(text, "\n"), text);
        ui->warnings_shown = count;
    }
    pthread_mutex_unlock(&ui->notes->lock);
}

void ui_put_warnings(struct ui *ui, struct buffer *text)
{
    pthread_mutex_lock(&ui->notes->lock);
    vec_each (warning, &ui->notes->said.entries)
        put_format(text, "Warning: %s\n", warning->data);
    pthread_mutex_unlock(&ui->notes->lock);
}

// ---- Opening and closing

struct error *ui_open(struct ui *ui, struct notes *notes)
{
    note_progress_end(notes);
    TRY(terminal_open());
    ui->notes = notes;
    pthread_mutex_lock(&notes->lock);
    ui->listener = notes->listener;
    ui->warnings_printed = notes->said.entries.count;
    notes->listener = hold_tongue;
    pthread_mutex_unlock(&notes->lock);
    TRY(interrupt_catch());
    interrupt_catch_also(SIGWINCH);
    interrupt_catch_also(SIGCONT); // the size may have changed meanwhile
    terminal_clear(&ui->width, &ui->height);
    return NULL;
}

void ui_close(struct ui *ui)
{
    struct notes *notes = take(ui->notes);
    if (!notes)
        return;
    terminal_close();
    while (ui->views.count)
        ui_pop(ui);
    vec_free(&ui->views);
    buffer_free(&ui->message);
    buffer_free(&ui->answer);
    pthread_mutex_lock(&notes->lock);
    notes->listener = ui->listener;
    for (size_t id = ui->warnings_printed; id < notes->said.entries.count; id++)
        notes->listener(notes, NOTE_WARNING, interned(&notes->said, id));
    pthread_mutex_unlock(&notes->lock);
}

void ui_push(struct ui *ui, struct view *view, const struct view_type *type)
{
    view->type = type;
    view->ui = ui;
    vec_push(&ui->views, view);
    ui->is_stale = true;
}

void ui_pop(struct ui *ui)
{
    struct view *view = vec_pop(&ui->views);
    view->type->destroy(view);
    free(view);
    ui->question = NULL;
    ui->is_stale = true;
}

void ui_refresh(struct ui *ui)
{
    vec_each (view, &ui->views)
        if ((*view)->type->refresh)
            (*view)->type->refresh(*view);
    ui->is_stale = true;
}

// ---- The last line

void ui_say(struct ui *ui, const char *format, ...)
{
    ui->message.size = 0;
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&ui->message, format, arguments);
    va_end(arguments);
    ui->is_stale = true;
}

void ui_complain(struct ui *ui, struct error *error)
{
    autofree char *text = xasprintf("%s\n%s", error->cause, error->remedy ?: "");
    show_text(ui, "That cannot be done", text);
    error_free(error);
}

void ui_ask(struct ui *ui, const char *question, answer_taker *take_answer)
{
    ui->question = question;
    ui->take_answer = take_answer;
    ui->answer.size = 0;
}

static void edit_answer(struct ui *ui, int key)
{
    struct buffer *answer = &ui->answer;
    if (key == K_ENTER || key == K_ESCAPE)
        ui->question = NULL;
    if (key == K_ENTER)
        ui->take_answer(*vec_last(&ui->views), buffer_string(answer));
    else if (key == ERASE_KEY)
        answer->size = 0;
    else if (key == K_BACKSPACE)
        while (answer->size && (answer->data[--answer->size] & 0xc0) == 0x80)
            continue;
    else if (key >= ' ' && key < K_UP)
        put_key(answer, key);
}

static void draw_last_line(struct ui *ui)
{
    struct pen pen = {.y = ui->height, .right = ui->width};
    if (ui->question) {
        autofree char *line = xasprintf("%s: %s_", ui->question, buffer_string(&ui->answer));
        pen.x = MIN(0, ui->width - text_width(line));
        pen_text(&pen, INK_BAR, line);
        pen_fill(&pen, INK_BAR);
    } else {
        const char *hint = (*vec_last(&ui->views))->type->hint;
        pen_field(&pen, INK_BAR, ui->message.size ? buffer_string(&ui->message) : hint, -ui->width);
    }
}

// ---- Keys

static void leave(struct view *view, int key)
{
    ui_pop(view->ui);
}

static void show_help(struct view *view, int key);

static const struct binding common_bindings[] = {
    {{'?', 'h', K_F1}, "? h F1", "Show this help", show_help},
    {{'q', K_ESCAPE}, "q", "Go back, or leave; Ctrl-C leaves at once", leave},
    {{0}},
};

static void put_bindings(struct buffer *text, const struct binding *binding)
{
    for (; binding && binding->act; binding++)
        if (binding->label)
            put_format(text, "%-*s%s\n", LABEL_WIDTH, binding->label, binding->help);
}

static void show_help(struct view *view, int key)
{
    if (view->type->is_popup) {
        ui_pop(view->ui);
        return;
    }
    autobuffer struct buffer text = {0};
    put_bindings(&text, view->type->bindings);
    put_bindings(&text, view->more_bindings);
    put_bindings(&text, common_bindings);
    show_text(view->ui, "Keys", buffer_string(&text));
}

static const struct binding *find_binding(const struct binding *binding, int key)
{
    for (; binding && binding->act; binding++)
        for (size_t i = 0; i < ARRAY_SIZE(binding->keys); i++)
            if (binding->keys[i] == key)
                return binding;
    return NULL;
}

void ui_press(struct ui *ui, int key)
{
    struct view *view = *vec_last(&ui->views);
    const struct binding *binding = find_binding(view->type->bindings, key);
    binding = binding ?: find_binding(view->more_bindings, key);
    binding = binding ?: find_binding(common_bindings, key);
    ui->message.size = 0;
    if (ui->question)
        edit_answer(ui, key);
    else if (binding)
        binding->act(view, key);
    else if (!view->type->is_popup)
        ui_say(ui, "That key does nothing here: ? lists the keys");
}

i64 lines_moved(int key, int page)
{
    i64 lines = key == K_UP || key == K_DOWN    ? 1
                : key == K_HOME || key == K_END ? INT32_MAX
                                                : MAX(page, 1);
    return key == K_UP || key == K_PAGE_UP || key == K_HOME ? -lines : lines;
}

int shifted(int shift, int key)
{
    return MAX(shift + (key == K_LEFT ? -SIDEWAYS_STEP : SIDEWAYS_STEP), 0);
}

void scroll_settle(struct scroll *scroll, size_t count, int height)
{
    i64 page = MAX(height, 1);
    scroll->cursor = MAX(MIN(scroll->cursor, (i64)count - 1), 0);
    scroll->top = MIN(scroll->top, MIN(scroll->cursor, (i64)count - page));
    scroll->top = MAX(scroll->top, MAX(scroll->cursor - page + 1, 0));
}

// ---- The loop

static void draw(struct ui *ui)
{
    terminal_clear(&ui->width, &ui->height);
    ui->height--;
    struct view **view = vec_last(&ui->views);
    while (view > ui->views.items && (*view)->type->is_popup)
        view--;
    for (; view <= vec_last(&ui->views); view++)
        (*view)->type->draw(*view);
    draw_last_line(ui);
    terminal_show();
    ui->is_stale = false;
}

bool ui_attend(struct ui *ui)
{
    ui->is_stale |= interrupt_take(SIGWINCH);
    ui->is_stale |= interrupt_take(SIGCONT);
    for (int key; ui->views.count && (key = terminal_key()); ui->is_stale = true) {
        if (key == K_HANG_UP)
            return false;
        if (key != K_OTHER)
            ui_press(ui, key);
    }
    show_new_warning(ui);
    if (ui->views.count && ui->is_stale)
        draw(ui);
    return ui->views.count;
}

void ui_run(struct ui *ui)
{
    struct pollfd waits[] = {{terminal_fd(), POLLIN}, {interrupt_fd(), POLLIN}};
    while (!interrupted() && ui_attend(ui))
        poll(waits, ARRAY_SIZE(waits), -1);
}
