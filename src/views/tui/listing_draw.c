#include "views/tui/listing_state.h"

enum {
    HEADING_LINES = 2,
    PERCENT_WIDTH = 7,
    COUNT_WIDTH = 12,
    MNEMONIC_WIDTH = 6,
    NUMBER_WIDTH = 5,
    RAW_WIDTH = 3 * 7
};

int listing_page(const struct listing *listing)
{
    return MAX(listing->view.ui->height - HEADING_LINES, 1);
}

static void put_code(struct buffer *text, const struct listing *listing,
                     const struct instruction *instruction)
{
    size_t start = text->size;
    for (u8 i = 0; listing->style.raw && i < instruction->size; i++)
        put_format(text, "%02x ", instruction->bytes[i]);
    put_repeated(text, ' ', listing->style.raw ? RAW_WIDTH - (ptrdiff_t)(text->size - start) : 0);
    // A jump within the function names the offset that its target is labelled with.
    const char *target = strchr(instruction->operands, '<');
    if (instruction->jumps_to == NO_ID || listing->shows_addresses || !target) {
        put_instruction(text, instruction);
        return;
    }
    while (target > instruction->operands && *--target == ' ')
        continue;
    while (target > instruction->operands && target[-1] != ' ')
        target--;
    put_format(text, "%-*s %.*s%" PRIx64, MNEMONIC_WIDTH, instruction->mnemonic,
               (int)(target - instruction->operands), instruction->operands,
               instruction->target - listing->annotation.address);
}

void put_listing_row(struct buffer *text, const struct listing *listing, size_t row)
{
    const struct shown_row *shown = &listing->rows.items[row];
    if (shown->row.kind == ROW_INSTRUCTION) {
        put_code(text, listing, listing_instruction(listing, row));
        return;
    }
    const struct annotated_line *line = &listing->annotation.lines.items[shown->row.index];
    const char *file = listing->style.full_paths ? line->file_name : path_base(line->file_name);
    if (shown->row.kind == ROW_ORIGIN) {
        put_text(text, file);
        if (line->inlined && !listing->style.source_only)
            put_format(text, ": %s (inlined)", line->inlined);
        return;
    }
    const char *source = shown->number ? source_file_line(line->file, shown->number) : line->text;
    if (!listing->hides_numbers && source)
        put_format(text, "%-*u ", NUMBER_WIDTH, shown->number ?: line->number);
    if (source)
        put_source_text(text, source);
    else
        put_format(text, "%s:%u", file, line->number);
}

static int weight_width(const struct listing *listing)
{
    return listing->style.show_period ? COUNT_WIDTH : PERCENT_WIDTH;
}

static void draw_weight(const struct listing *listing, struct pen *pen, size_t row)
{
    const struct annotation_style *style = &listing->style;
    struct weight weight = listing_weight(listing, row);
    double share = annotation_share(&listing->annotation, weight, style->basis);
    int width = weight_width(listing);
    if (!weight.samples)
        pen_repeat(pen, INK_PLAIN, " ", width);
    else if (style->show_samples || style->show_period)
        pen_format(pen, ink_of_share(share), "%*" PRIu64, width,
                   style->show_samples ? weight.samples : weight.period);
    else
        pen_format(pen, ink_of_share(share), "%*.2f", width, share);
    pen_text(pen, INK_PLAIN, glyph(" │", " |"));
}

// The part on this row of the arrow from the jump under the cursor to its target.
static const char *arrow_at(const struct listing *listing, size_t row)
{
    size_t from = listing->scroll.cursor;
    const struct instruction *jump = listing_instruction(listing, from);
    if (!jump || jump->jumps_to == NO_ID || listing->hides_arrows)
        return "   ";
    size_t to = listing->row_by_instruction.items[jump->jumps_to];
    if (row == to)
        return to < from ? glyph("┌─→", "+->") : glyph("└─→", "+->");
    if (row == from)
        return to < from ? glyph("└──", "+--") : glyph("┌──", "+--");
    return row > MIN(from, to) && row < MAX(from, to) ? glyph("│  ", "|  ") : "   ";
}

static const char *mark_of(const struct instruction *instruction)
{
    if (instruction->jumps_to != NO_ID)
        return instruction->target > instruction->address ? glyph(" ↓ ", " v ")
                                                          : glyph(" ↑ ", " ^ ");
    return instruction->flow == FLOW_ONWARD   ? "   "
           : instruction->flow == FLOW_RETURN ? glyph(" ← ", " < ")
                                              : glyph(" → ", " > ");
}

static void draw_label(const struct listing *listing, struct pen *pen,
                       const struct instruction *instruction)
{
    const struct annotation *annotation = &listing->annotation;
    u64 base = listing->shows_addresses ? 0 : annotation->address;
    int digits =
        (64 - __builtin_clzll((vec_last(&annotation->instructions)->address - base) | 1) + 3) / 4;
    if (instruction->is_target || listing->shows_addresses)
        pen_format(pen, INK_DIM, "%*" PRIx64 ":", digits + 1, instruction->address - base);
    else
        pen_repeat(pen, INK_PLAIN, " ", digits + 2);
    pen_text(pen, INK_PLAIN, mark_of(instruction));
}

static void draw_row(const struct listing *listing, struct pen pen, size_t row, struct buffer *text)
{
    const struct instruction *instruction = listing_instruction(listing, row);
    pen.is_cursor = row == (size_t)listing->scroll.cursor;
    draw_weight(listing, &pen, row);
    pen_text(&pen, INK_ARROW, listing->style.source_only ? " " : arrow_at(listing, row));
    pen.left = pen.x;
    pen.x -= listing->shift;
    if (instruction)
        draw_label(listing, &pen, instruction);
    text->size = 0;
    put_listing_row(text, listing, row);
    enum ink ink =
        listing->rows.items[row].row.kind == ROW_ORIGIN ? INK_BOLD
        : instruction || listing->style.source_only
            ? ink_of_share(annotation_share(&listing->annotation, listing_weight(listing, row),
                                            listing->style.basis))
            : INK_SOURCE;
    pen_rest(&pen, ink, buffer_string(text));
}

static void draw_headings(const struct listing *listing, struct buffer *text)
{
    const struct annotation *annotation = &listing->annotation;
    const struct annotation_style *style = &listing->style;
    put_text(text, "Samples: ");
    put_grouped(text, annotation->weight.samples);
    put_format(text, " (%.2f%%) of event '%s'",
               percent(annotation->weight.period, annotation->whole.period), listing->event_name);
    if (!style->show_samples && !style->show_period)
        put_format(text, " [Percent: %s %s]", style->basis.global ? "global" : "local",
                   style->basis.hits ? "hits" : "period");
    struct pen pen = ui_pen(listing->view.ui, 0);
    pen_rest(&pen, INK_BAR, buffer_string(text));

    text->size = 0;
    put_format(text, "%*s %s ", weight_width(listing),
               style->show_samples  ? "Samples"
               : style->show_period ? "Period"
                                    : "Percent",
               glyph("│", "|"));
    put_name(text, annotation->name, listing->view.ui->width - text_width(buffer_string(text)));
    put_format(text, "  %s", annotation->image->key.path);
    pen = ui_pen(listing->view.ui, 1);
    pen_rest(&pen, INK_HEADING, buffer_string(text));
}

void listing_draw(struct view *view)
{
    struct listing *listing = (struct listing *)view;
    autobuffer struct buffer text = {0};
    int page = listing_page(listing);
    scroll_settle(&listing->scroll, listing->rows.count, page);
    draw_headings(listing, &text);
    for (int y = 0; y < page && (size_t)(listing->scroll.top + y) < listing->rows.count; y++)
        draw_row(listing, ui_pen(view->ui, HEADING_LINES + y), listing->scroll.top + y, &text);
}
