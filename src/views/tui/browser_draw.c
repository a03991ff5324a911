#include "views/text/quality.h"
#include "views/text/report.h"
#include "views/tui/browser.h"

enum {
    SIGN_WIDTH = 2,
    GAP = 2,
    PERCENT_WIDTH = 8,
    COUNT_WIDTH = 12,
    NARROWEST = 8, // that a column of names is squeezed to
    INDENT = 2
};

struct painter {
    struct browser *browser;
    const struct histogram *histogram;
    const struct table *table;
    int_vec widths; // as drawn; 0 for a column that is left out
    struct buffer room;
};

static bool shows_quality(const struct browser *browser)
{
    return quality_is_doubtful(browser->source->quality) || browser->source->quality->cut_short ||
           browser->source->quality->shape;
}

int browser_page(const struct browser *browser)
{
    return MAX(browser->view.ui->height - 1 - !browser->hides_headings - shows_quality(browser), 1);
}

// ---- Columns

static const char *heading_of(const struct painter *painter, const struct column *column)
{
    bool is_self = column->type->kind == COLUMN_OVERHEAD && painter->histogram->options.children;
    return is_self && !column->type->is_latency ? "Self" : column->heading;
}

static const char *text_of(struct painter *painter, const struct row *row,
                           const struct column *column)
{
    return cell_text(column, histogram_cell(painter->histogram, row, column), &painter->room) ?: "";
}

static bool counts_time(const struct painter *painter)
{
    return event_is_time(
        painter->histogram->measures.list.items[painter->table->first_measure].first);
}

static int natural_width(struct painter *painter, const struct column *column, int *known)
{
    const struct browser *browser = painter->browser;
    enum column_kind kind = column->type->kind;
    if (kind == COLUMN_SECONDS && !counts_time(painter))
        return 0;
    if (kind < COLUMN_OF_CONTEXT)
        return painter->table->member_count *
               (kind <= COLUMN_OVERHEAD ? PERCENT_WIDTH : COUNT_WIDTH);
    size_t end = MIN(browser->top.row + browser_page(browser), browser->selection.rows.count);
    for (size_t row = browser->top.row; row < end; row++) {
        int width = text_width(text_of(painter, browser->selection.rows.items[row], column));
        *known = MAX(*known, width);
    }
    return *known || !column->is_field ? MAX(*known, (int)strlen(column->heading)) : 0;
}

// The last column is worth most. The widest names before it give way until it has a fair part of
// the window, unless the user has scrolled sideways to read them.
static void fit_columns(struct painter *painter)
{
    struct browser *browser = painter->browser;
    const struct columns *columns = painter->histogram->options.columns;
    size_t last = columns->list.count - 1;
    int used = SIGN_WIDTH, window = browser->view.ui->width;
    vec_extend(&browser->widths, columns->list.count, 0);
    for (size_t i = 0; i <= last; i++) {
        int width = natural_width(painter, &columns->list.items[i], &browser->widths.items[i]);
        vec_push(&painter->widths, width);
        used += i == last ? MIN(width, window * 2 / 5) : width ? width + GAP : 0;
    }
    for (; used > window && !browser->shift; used--) {
        int *widest = NULL;
        for (size_t i = 0; i < last; i++)
            if (columns->list.items[i].type->kind >= COLUMN_OF_CONTEXT &&
                painter->widths.items[i] > (widest ? *widest : NARROWEST))
                widest = &painter->widths.items[i];
        if (!widest)
            break;
        --*widest;
    }
}

static void draw_weights(struct painter *painter, struct pen *pen, const struct column_type *type,
                         const struct row *row)
{
    enum column_kind kind = type->kind;
    const struct share *shares = row_shares(painter->histogram, row);
    bool is_total =
        kind == COLUMN_CHILDREN || (kind == COLUMN_SECONDS && painter->histogram->options.children);
    for (u32 i = 0; i < painter->table->member_count; i++) {
        struct weight weight = is_total ? shares[i].total : shares[i].self;
        double share = type->is_latency
                           ? selection_latency_percent(&painter->browser->selection, row, kind, i)
                           : percent(weight.period, painter->browser->selection.wholes.items[i]);
        bool is_share = kind <= COLUMN_OVERHEAD;
        painter->room.size = 0;
        put_weight_cell(&painter->room, kind, weight, share);
        pen_format(pen, is_share ? ink_of_share(share) : INK_PLAIN, " %*s",
                   (is_share ? PERCENT_WIDTH : COUNT_WIDTH) - 1, buffer_string(&painter->room));
    }
}

// Someone who has scrolled sideways wants to read the name as it is.
static void draw_name(const struct painter *painter, struct pen *pen, const char *name, int width)
{
    if (painter->browser->shift)
        pen_field(pen, INK_PLAIN, name, -MAX(width, 0));
    else
        pen_name(pen, INK_PLAIN, name, width);
}

static void draw_symbol(const struct painter *painter, struct pen *pen, const char *cell, int width)
{
    int level = MIN((int)strnlen(cell, LEVEL_LENGTH), MAX(width, 0));
    pen_format(pen, INK_PLAIN, "%.*s", level, cell);
    draw_name(painter, pen, cell + level, width - level);
}

// Without a row, the headings.
static void draw_cells(struct painter *painter, struct pen *pen, const struct row *row)
{
    const struct columns *columns = painter->histogram->options.columns;
    enum ink ink = row ? INK_PLAIN : INK_HEADING;
    vec_each (column, &columns->list) {
        int width = painter->widths.items[column - columns->list.items];
        bool is_weight = column->type->kind < COLUMN_OF_CONTEXT;
        bool on_right = is_weight || column->type->right_aligned;
        if (!width)
            continue;
        const char *text = !row        ? heading_of(painter, column)
                           : is_weight ? NULL
                                       : text_of(painter, row, column);
        if (!text)
            draw_weights(painter, pen, column->type, row);
        else if (row && column->type->has_level)
            draw_symbol(painter, pen, text,
                        column == vec_last(&columns->list) ? pen->right - pen->x : width);
        else if (column == vec_last(&columns->list) && (!on_right || pen->x + width > pen->right))
            pen_rest(pen, ink, text);
        else
            pen_field(pen, ink, text, on_right ? width : -width);
        pen_repeat(pen, ink, " ", GAP);
    }
    pen_fill(pen, ink);
}

// ---- Lines

static const char *sign_of(const struct outline_line *line)
{
    return !line->is_head || !line->can_open ? "  " : line->is_open ? "- " : "+ ";
}

static void draw_call(struct painter *painter, struct pen *pen, const struct outline_line *line)
{
    const struct browser *browser = painter->browser;
    const struct graph_style *style = &browser->outline.style;
    double share = percent(line->total.period, style->layout == GRAPH_FRACTAL
                                                   ? line->parent_period
                                                   : *browser->selection.wholes.items);
    autobuffer struct buffer value = {0};
    if (style->value == GRAPH_PERCENT)
        put_percentage(&value, share);
    else
        put_decimal(&value, style->value == GRAPH_COUNT ? line->total.samples : line->total.period,
                    0, ' ');
    pen_repeat(pen, INK_PLAIN, " ", (int)line->level * INDENT + 1);
    pen_text(pen, INK_PLAIN, sign_of(line));
    pen_field(pen, ink_of_share(share), line->is_head ? buffer_string(&value) : "",
              -(int)value.size - 1);
    const struct label *label = &painter->histogram->histogram_keys.labels.items[line->label];
    draw_name(painter, pen, label_text(label, &painter->room), pen->right - pen->x);
}

static void put_event(struct buffer *text, const struct painter *painter)
{
    const struct table *table = painter->table;
    size_t place = 0, count = 0;
    vec_each (other, &painter->histogram->tables) {
        count += other->whole.samples > 0;
        place = other == table ? count : place;
    }
    put_text(text, "Samples: ");
    put_grouped(text, table->whole.samples);
    put_format(text, " of event%s '%s'", table->member_count > 1 ? "s" : "", table->title);
    if (count > 1)
        put_format(text, " (%zu of %zu)", place, count);
}

// What narrows the rows must be seen, so in a narrow window it pushes the counts out.
static void draw_title(struct painter *painter, struct pen pen)
{
    const struct browser *browser = painter->browser;
    autobuffer struct buffer text = {0};
    put_event(&text, painter);
    int counts = text_width(buffer_string(&text));
    put_browser_shape(&text, browser);
    put_selection(&text, &browser->selection, true);
    int width = text_width(buffer_string(&text));
    if (width > counts && width > pen.right)
        pen.x = -counts - (int)strlen(", ");
    if (browser->source->status) {
        put_format(&text, ", %s", browser->source->status);
    } else if (width == counts) {
        put_text(&text, ", Event count (approx.): ");
        put_grouped(&text, painter->table->whole.period);
    }
    pen_rest(&pen, INK_BAR, buffer_string(&text));
}

// Brings the cursor onto the page.
static void settle(struct browser *browser)
{
    struct place *top = &browser->top, *cursor = &browser->cursor, highest;
    cursor->row = MIN(cursor->row, browser->selection.rows.count - 1);
    cursor->line = MIN(cursor->line, browser_lines(browser, cursor->row)->count - 1);
    top->row = MIN(top->row, cursor->row);
    top->line =
        MIN(top->line,
            top->row == cursor->row ? cursor->line : browser_lines(browser, top->row)->count - 1);
    highest = *cursor;
    for (int room = browser_page(browser) - 1; room && memcmp(&highest, top, sizeof *top) != 0;
         room--)
        browser_step(browser, &highest, false);
    *top = highest;
    browser->cursor_key = browser_lines(browser, cursor->row)->items->key;
}

void browser_draw(struct view *view)
{
    struct browser *browser = (struct browser *)view;
    const struct selection *selection = &browser->selection;
    struct painter painter = {browser, selection->histogram, selected_table(selection)};
    int y = 0;
    if (selection->rows.count)
        settle(browser);
    fit_columns(&painter);
    draw_title(&painter, ui_pen(view->ui, y++));
    if (shows_quality(browser)) {
        struct pen pen = ui_pen(view->ui, y++);
        painter.room.size = 0;
        const struct quality *quality = browser->source->quality;
        bool is_doubtful = quality_is_doubtful(quality) || quality->cut_short;
        (is_doubtful ? put_quality_briefly : put_kept_share)(&painter.room, quality);
        pen_rest(&pen, is_doubtful ? INK_HOT : INK_DIM, buffer_string(&painter.room));
    }
    if (!browser->hides_headings) {
        struct pen pen = ui_pen(view->ui, y++);
        pen.x = -browser->shift;
        pen_repeat(&pen, INK_HEADING, " ", SIGN_WIDTH);
        draw_cells(&painter, &pen, NULL);
    }
    if (!selection->rows.count) {
        struct pen pen = ui_pen(view->ui, y);
        pen_text(&pen, INK_DIM,
                 painter.table->rows.count ? "  No row matches: Esc widens the view."
                                           : "  No samples yet.");
    }
    struct place place = browser->top;
    for (bool more = selection->rows.count; more && y < view->ui->height; y++) {
        struct outline_line line = browser_lines(browser, place.row)->items[place.line];
        struct pen pen = ui_pen(view->ui, y);
        pen.x = -browser->shift;
        pen.is_cursor = memcmp(&place, &browser->cursor, sizeof place) == 0;
        if (place.line) {
            draw_call(&painter, &pen, &line);
        } else {
            pen_text(&pen, INK_PLAIN, sign_of(&line));
            autofree char *note = place.row == 0 && selection->folded
                                      ? xasprintf(" o: %zu callers ", selection->folded)
                                      : xstrdup("");
            pen.right -= (int)strlen(note);
            draw_cells(&painter, &pen, selection->rows.items[place.row]);
            pen.x = pen.right;
            pen.right += (int)strlen(note);
            pen_text(&pen, INK_DIM, note);
        }
        more = y + 1 < view->ui->height && browser_step(browser, &place, true);
    }
    vec_free(&painter.widths);
    buffer_free(&painter.room);
}
