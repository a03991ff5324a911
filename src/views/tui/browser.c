// What the browser's keys do.
#include "views/tui/browser.h"

#include "base/parse.h"
#include "views/text/quality.h"
#include "views/tui/flames.h"

#define THREAD_COLUMNS "tid pid comm tgid"
#define DSO_COLUMNS "dso dso_from dso_to"

static struct browser *browser_of(struct view *view)
{
    return (struct browser *)view;
}

const outline_lines *browser_lines(struct browser *browser, size_t row)
{
    return outline_of(&browser->outline, browser->selection.rows.items[row]);
}

// NULL if no row is on show.
static const struct row *current_row(struct browser *browser)
{
    if (!browser->selection.rows.count)
        return NULL;
    struct place *cursor = &browser->cursor;
    cursor->row = MIN(cursor->row, browser->selection.rows.count - 1);
    cursor->line = MIN(cursor->line, browser_lines(browser, cursor->row)->count - 1);
    return browser->selection.rows.items[cursor->row];
}

// There must be a current row.
static struct outline_line current_line(struct browser *browser)
{
    return browser_lines(browser, browser->cursor.row)->items[browser->cursor.line];
}

// ---- Moving

bool browser_step(struct browser *browser, struct place *place, bool down)
{
    if (down && place->line + 1 < browser_lines(browser, place->row)->count)
        place->line++;
    else if (down && place->row + 1 < browser->selection.rows.count)
        *place = (struct place){place->row + 1};
    else if (!down && place->line)
        place->line--;
    else if (!down && place->row)
        place->line = browser_lines(browser, --place->row)->count - 1;
    else
        return false;
    return true;
}

static void move(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    if (key == K_HOME || key == K_END) {
        size_t end = key == K_END ? SIZE_MAX : 0;
        browser->cursor = (struct place){end, end};
    }
    if (!current_row(browser) || key == K_HOME || key == K_END)
        return;
    i64 lines = lines_moved(key, browser_page(browser)), left = labs(lines);
    for (; left && browser_step(browser, &browser->cursor, lines > 0); left--)
        if (labs(lines) > 1 && browser->top.row < browser->selection.rows.count)
            browser_step(browser, &browser->top, lines > 0);
}

static void shift(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    browser->shift = shifted(browser->shift, key);
}

// Chooses the rows anew, and keeps the cursor on its own if that is still among them.
static void reselect(struct browser *browser)
{
    const struct row *kept = current_row(browser);
    struct place cursor = {0};
    selection_update(&browser->selection);
    vec_each (row, &browser->selection.rows)
        if (*row == kept)
            cursor = (struct place){row - browser->selection.rows.items, browser->cursor.line};
    browser->cursor = cursor;
    browser->top = (struct place){0};
}

// A cursor at the very top stays there, to watch whatever is hottest, unless a menu speaks of it.
static void refresh(struct view *view)
{
    struct browser *browser = browser_of(view);
    struct selection *selection = &browser->selection;
    selection->histogram = browser->outline.histogram = browser_reshape(browser);
    outline_forget_graphs(&browser->outline);
    selection_update(selection);
    bool has_menu = (*vec_last(&view->ui->views))->type->is_popup;
    bool follows = browser->cursor.row || browser->cursor.line || has_menu;
    for (size_t row = 0; follows && row < selection->rows.count; row++) {
        if (row_key(selection->histogram, selection->rows.items[row]) == browser->cursor_key) {
            browser->cursor.row = row;
            break;
        }
    }
}

static void switch_event(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    struct selection *selection = &browser->selection;
    size_t count = selection->histogram->tables.count, before = selection->table;
    do
        selection->table = (selection->table + (key == K_TAB ? 1 : count - 1)) % count;
    while (selection->table != before && !selected_table(selection)->whole.samples);
    if (selection->table == before) {
        ui_say(view->ui, "No other event has samples");
        return;
    }
    browser->widths.count = 0;
    reselect(browser);
}

// ---- Call graphs

static bool has_graphs(struct browser *browser)
{
    const struct selection *selection = &browser->selection;
    if (!selected_table(selection)->has_stacks)
        ui_say(browser->view.ui, "These samples have no stacks: take them with -g");
    else if (!selection->histogram->options.graphs)
        ui_say(browser->view.ui, "Call graphs are turned off");
    else
        return true;
    return false;
}

static void toggle(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    if (!current_row(browser) || !has_graphs(browser))
        return;
    while (!current_line(browser).is_head)
        browser->cursor.line--;
    struct outline_line line = current_line(browser);
    bool open = key != '-' && key != 'c' && !line.is_open;
    outline_set(&browser->outline, line.key, open, key == 'e' || key == 'c');
}

static void toggle_all(struct view *view, int key)
{
    if (has_graphs(browser_of(view)))
        outline_set_all(&browser_of(view)->outline, key == 'E');
}

static void invert(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    if (!current_row(browser) || !has_graphs(browser))
        return;
    bool callers_first = browser->outline.style.callers_first ^= true;
    outline_forget_graphs(&browser->outline);
    browser->cursor.line = 0;
    outline_set(&browser->outline, current_line(browser).key, true, false);
    ui_say(view->ui, "Call graphs lead from each function to its %s",
           callers_first ? "callees" : "callers");
}

static void show_flames(struct view *view, int key)
{
    if (has_graphs(browser_of(view)))
        flames_open(view->ui, browser_of(view));
}

// ---- Narrowing

// The column that a key zooms by, or NULL. `present` is set to that zoom if it is on.
static const struct column *zoom_column(struct browser *browser, int key, struct zoom **present)
{
    const struct column *column =
        histogram_column(browser->selection.histogram, key == 't'   ? THREAD_COLUMNS
                                                       : key == 'd' ? DSO_COLUMNS
                                                                    : "dso symbol");
    *present = NULL;
    vec_each (zoom, &browser->selection.zooms)
        if (column && zoom->column == (key == 'k' ? NULL : column))
            *present = zoom;
    return column;
}

static void drop_zoom(struct selection *selection, struct zoom *zoom)
{
    free(zoom->text);
    memmove(zoom, zoom + 1, (vec_last(&selection->zooms) - zoom) * sizeof *zoom);
    selection->zooms.count--;
}

static void toggle_zoom(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    struct selection *selection = &browser->selection;
    const struct row *row = current_row(browser);
    struct zoom *present;
    const struct column *column = zoom_column(browser, key, &present);
    if (!column) {
        ui_say(view->ui, "That needs %s among the --sort keys", key == 't' ? "comm or tid" : "dso");
        return;
    }
    if (present)
        drop_zoom(selection, present);
    else if (key == 'k')
        vec_push(&selection->zooms, (struct zoom){NULL, xstrdup("the kernel")});
    else if (row)
        vec_push(
            &selection->zooms,
            (struct zoom){column, xstrdup(histogram_cell(selection->histogram, row, column).text)});
    reselect(browser);
}

static void undo_shape(struct view *view, int key)
{
    struct shape *shape = &browser_of(view)->shaped.shape;
    if (!shape->rules.count) {
        ui_say(view->ui, "No key has reshaped the stacks");
        return;
    }
    shape_drop_last(shape);
    ui_refresh(view->ui);
}

static void toggle_callers(struct view *view, int key)
{
    browser_of(view)->selection.lists_callers ^= true;
    reselect(browser_of(view));
}

static void widen(struct view *view, int key)
{
    struct selection *selection = &browser_of(view)->selection;
    if (selection->search)
        free(take(selection->search));
    else if (selection->zooms.count)
        drop_zoom(selection, vec_last(&selection->zooms));
    else if (selection->limit > 0)
        selection->limit = 0;
    else if (browser_of(view)->shaped.shape.rules.count)
        undo_shape(view, key);
    else
        ui_say(view->ui, "Everything is on show: q leaves");
    reselect(browser_of(view));
}

static void take_search(struct view *view, const char *answer)
{
    struct selection *selection = &browser_of(view)->selection;
    free(selection->search);
    selection->search = *answer ? xstrdup(answer) : NULL;
    reselect(browser_of(view));
}

static void take_limit(struct view *view, const char *answer)
{
    double limit = 0;
    if (*answer && !parse_percentage(answer, &limit)) {
        ui_say(view->ui, "'%s' is not a percentage from 0 to 100", answer);
        return;
    }
    browser_of(view)->selection.limit = limit;
    reselect(browser_of(view));
}

static void ask(struct view *view, int key)
{
    if (key == '/')
        ui_ask(view->ui, "Show only names that contain", take_search);
    else
        ui_ask(view->ui, "Hide rows under this percentage", take_limit);
}

static void toggle_relative(struct view *view, int key)
{
    browser_of(view)->selection.relative ^= true;
    reselect(browser_of(view));
}

// ---- Annotating

void browser_annotate(const struct browser *browser, const struct frame *frame)
{
    const struct histogram *histogram = browser->selection.histogram;
    const struct measure *measure =
        &histogram->measures.list.items[selected_table(&browser->selection)->first_measure];
    listing_open_frame(browser->view.ui, &browser->source->listing, histogram->profile, frame,
                       measure->first->index);
}

// The code that the cursor is on, or NULL if its row is not of one function.
static const struct frame *current_frame(struct browser *browser)
{
    const struct histogram *histogram = browser->selection.histogram;
    const struct row *row = current_row(browser);
    u32 label = row ? current_line(browser).label : NO_ID;
    if (label != NO_ID)
        return &histogram->profile->frames->list
                    .items[histogram->histogram_keys.labels.items[label].frame];
    return row && histogram_column(histogram, "symbol srcline") ? row_frame(histogram, row) : NULL;
}

static void annotate(struct view *view, int key)
{
    const struct frame *frame = current_frame(browser_of(view));
    if (frame)
        browser_annotate(browser_of(view), frame);
    else
        ui_say(view->ui, "That needs a row, and symbol among the --sort keys");
}

// ---- Shaping

static const struct shaping_key {
    int key;
    enum shape_kind kind;
    const char *offer; // in the menu
} shaping_keys[] = {
    {'O', SHAPE_FOCUS, "Keep only the stacks that have this function"},
    {'I', SHAPE_IGNORE, "Drop the stacks that have it"},
    {'X', SHAPE_HIDE, "Take it out of all stacks"},
    {'S', SHAPE_SHOW_FROM, "Start stacks at it"},
    {'P', SHAPE_PRUNE_FROM, "End stacks at it"},
    {'B', SHAPE_COLLAPSE, "Collapse its binary to one frame"},
    {'R', SHAPE_FOLD_RECURSION},
    {'W', SHAPE_NO_IDLE},
};

// The function that the cursor is on, for the caller to free; or NULL. It may be an inlined one, so
// its frame does not say which it is, but its text does.
static char *current_function(struct browser *browser)
{
    const struct histogram *histogram = browser->selection.histogram;
    const struct column *symbol = histogram_column(histogram, "symbol");
    const struct frame *frame = current_frame(browser);
    if (!frame)
        return NULL;
    u32 label = current_line(browser).label;
    const char *text =
        label != NO_ID ? histogram->histogram_keys.labels.items[label].text
        : symbol       ? histogram_cell(histogram, current_row(browser), symbol).text + LEVEL_LENGTH
                       : NULL;
    struct frames *frames = histogram->profile->frames;
    for (size_t i = 0; text && i < frame->site_count; i++) {
        function_id function = frame_sites(frames, frame)[i].function;
        const char *name = function == NO_ID ? NULL : frames_function_name(frames, function);
        if (name && starts_with(text, name) && strchr(" ", text[strlen(name)]))
            return xstrdup(name);
    }
    return NULL;
}

static void add_shape(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    const struct shaping_key *chosen = shaping_keys;
    while (chosen->key != key)
        chosen++;
    if (!has_graphs(browser))
        return;
    const struct frame *frame = current_frame(browser);
    autofree char *name = !chosen->offer ? NULL
                          : chosen->kind == SHAPE_COLLAPSE && frame
                              ? xstrdup(frame->image->key.path)
                              : current_function(browser);
    if (chosen->offer && !name) {
        ui_say(view->ui, "That needs a function with a name");
        return;
    }
    struct error *error = shape_append(&browser->shaped.shape, chosen->kind, name);
    if (error)
        ui_complain(view->ui, error);
    else
        ui_refresh(view->ui);
}

// ---- The rest

// A line of a call graph has its own name. A row has that of its function, or else its last column.
static void show_name(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    const struct histogram *histogram = browser->selection.histogram;
    const struct row *row = current_row(browser);
    if (!row)
        return;
    const struct column *column =
        histogram_column(histogram, "symbol") ?: vec_last(&histogram->options.columns->list);
    autobuffer struct buffer room = {0};
    const char *name = NULL;
    if (browser->cursor.line)
        name =
            label_text(&histogram->histogram_keys.labels.items[current_line(browser).label], &room);
    else if (column->type->kind >= COLUMN_OF_CONTEXT)
        name = cell_text(column, histogram_cell(histogram, row, column), &room);
    show_text(view->ui, "Name", name ?: "");
}

static void toggle_headings(struct view *view, int key)
{
    browser_of(view)->hides_headings ^= true;
}

static void show_facts(struct view *view, int key)
{
    const struct browser_source *source = browser_of(view)->source;
    autobuffer struct buffer text = {0};
    put_text(&text, "Quality: ");
    put_quality(&text, source->quality);
    put_char(&text, '\n');
    ui_put_warnings(view->ui, &text);
    put_text(&text, source->about ?: "");
    show_text(view->ui, "About these samples", buffer_string(&text));
}

static void offer_zoom(struct browser *browser, menu_items *items, int key, const char *kind)
{
    struct zoom *present;
    const struct column *column = zoom_column(browser, key, &present);
    if (!column)
        return;
    const char *name =
        histogram_cell(browser->selection.histogram, current_row(browser), column).text;
    vec_push(items, (struct menu_item){key, xasprintf("Zoom %s %s %s", present ? "out of" : "into",
                                                      kind, name + strspn(name, " "))});
}

static void offer_menu(struct view *view, int key)
{
    struct browser *browser = browser_of(view);
    if (!current_row(browser))
        return;
    struct outline_line line = current_line(browser);
    menu_items items = {0};
    struct frames *frames = browser->selection.histogram->profile->frames;
    const struct frame *frame = current_frame(browser);
    const struct function *function = frame ? frame_function(frames, frame) : NULL;
    if (function) {
        struct buffer words = {0};
        put_text(&words, "Annotate ");
        put_name(&words, frames_function_name(frames, function - frames->functions.items),
                 MAX(view->ui->width * 3 / 4, 40));
        vec_push(&items, (struct menu_item){'a', buffer_take(&words)});
    }
    offer_zoom(browser, &items, 't', "thread");
    offer_zoom(browser, &items, 'd', "DSO");
    if (line.can_open)
        vec_push(&items, (struct menu_item){'+', xstrdup(line.is_open ? "Collapse the call graph"
                                                                      : "Expand the call graph")});
    if (browser->selection.histogram->options.graphs)
        vec_push(&items, (struct menu_item){'g', xstrdup("Show the flame graph")});
    for (size_t i = 0; i < ARRAY_SIZE(shaping_keys); i++)
        if (function && shaping_keys[i].offer && browser->selection.histogram->options.graphs)
            vec_push(&items,
                     (struct menu_item){shaping_keys[i].key, xstrdup(shaping_keys[i].offer)});
    vec_push(&items, (struct menu_item){'q', xstrdup("Exit")});
    show_menu(view->ui, items);
}

static void destroy(struct view *view)
{
    struct browser *browser = browser_of(view);
    selection_deinit(&browser->selection);
    outline_deinit(&browser->outline);
    vec_free(&browser->widths);
    browser_drop_shaped(browser);
    shape_deinit(&browser->shaped.shape);
}

static const struct binding bindings[] = {
    {{VERTICAL_KEYS}, VERTICAL_LABEL, "Move; so do Space, Home and End", move},
    {{K_LEFT, K_RIGHT}, "Left Right", "Scroll sideways", shift},
    {{K_ENTER, 'm'}, "Enter m", "Show what can be done with this row", offer_menu},
    {{'+', '-'}, "+", "Expand or collapse one level of the call graph", toggle},
    {{'e', 'c'}, "e c", "Expand or collapse all that is under this line", toggle},
    {{'E', 'C'}, "E C", "Expand or collapse every row", toggle_all},
    {{'v'}, "v", "Switch call graphs between callers and callees", invert},
    {{'a'}, "a", "Annotate this function", annotate},
    {{'n'}, "n", "Show this function's whole name", show_name},
    {{'g'}, "g", "Show the flame graph", show_flames},
    {{'t', 'd', 'k'}, "t d k", "Zoom into this thread, this DSO or the kernel", toggle_zoom},
    {{'/'}, "/", "Show only the functions whose names contain a text", ask},
    {{'L'}, "L", "Hide the rows under a percentage", ask},
    {{'O', 'I', 'X'}, "O I X", "Focus on this function, ignore its stacks, or hide it", add_shape},
    {{'S', 'P', 'B'}, "S P B", "Start or end stacks at it, or collapse its binary", add_shape},
    {{'R', 'W'}, "R W", "Fold recursion; drop the waits of idle threads", add_shape},
    {{'u'}, "u", "Undo the last of those eight", undo_shape},
    {{'o'}, "o", "Open or close the chain of callers in the first row", toggle_callers},
    {{K_ESCAPE}, "Esc", "Undo the search, a zoom or the limit", widen},
    {{'F'}, "F", "Switch to percentages of what is zoomed into", toggle_relative},
    {{K_TAB, K_BACK_TAB}, "Tab Shift-Tab", "Switch events", switch_event},
    {{'H'}, "H", "Hide or show the headings", toggle_headings},
    {{'i'}, "i", "Show the samples' origin, quality and warnings", show_facts},
    {{0}},
};

static const struct view_type type = {
    .bindings = bindings,
    .hint = "? help  q quit  + expand  a annotate  g flame graph  / search  t d zoom",
    .draw = browser_draw,
    .refresh = refresh,
    .destroy = destroy,
};

void browser_open(struct ui *ui, const struct browser_source *source)
{
    struct browser *browser = xcalloc(1, sizeof *browser);
    *browser = (struct browser){
        .view.more_bindings = source->bindings,
        .source = source,
        .selection = {source->histogram, .limit = source->percent_limit},
        .outline = {source->histogram, source->graph, !source->threshold_given},
    };
    const struct table *tables = source->histogram->tables.items;
    for (size_t table = source->histogram->tables.count; table-- > 0;)
        browser->selection.table = tables[table].rows.count ? table : browser->selection.table;
    selection_update(&browser->selection);
    ui_push(ui, &browser->view, &type);
}
