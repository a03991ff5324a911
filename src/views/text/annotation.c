#include "views/text/annotation.h"

#include "views/escape.h"
#include "views/words.h"

enum {
    TAB_STOP = 8,
    MNEMONIC_WIDTH = 6,
    RAW_WIDTH = 3 * 8,
    NUMBER_WIDTH = 4,
    GAP_SHOWN_MAX = 12, // lines without code between two that have some
};

struct annotation_printer {
    struct output *out;
    struct buffer *text;
    const struct annotation *annotation; // the first, which the others differ from only in weights
    size_t count;
    const struct annotation_style *style;
    int width; // of each one's column
};

// What has a weight in each annotation.
struct weighed {
    enum {
        WEIGHED_NOTHING,
        WEIGHED_INSTRUCTION,
        WEIGHED_LINE,
        WEIGHED_LINELESS
    } kind;
    size_t index;
};

#define NO_WEIGHT ((struct weighed){WEIGHED_NOTHING})

void put_source_text(struct buffer *out, const char *text)
{
    size_t start = out->size;
    for (const char *tab; (tab = strchr(text, '\t')); text = tab + 1) {
        put_printable_bytes(out, text, tab - text);
        put_repeated(out, ' ', (ptrdiff_t)(TAB_STOP - (out->size - start) % TAB_STOP));
    }
    put_printable(out, text);
}

void put_instruction(struct buffer *out, const struct instruction *instruction)
{
    put_padded(out, instruction->mnemonic, *instruction->operands ? -MNEMONIC_WIDTH : 0);
    put_repeated(out, ' ', *instruction->operands != '\0');
    put_printable(out, instruction->operands);
}

static struct weight weight_in(const struct annotation *annotation, struct weighed item)
{
    return item.kind == WEIGHED_INSTRUCTION ? annotation->instructions.items[item.index].weight
           : item.kind == WEIGHED_LINE      ? annotation->lines.items[item.index].weight
           : item.kind == WEIGHED_LINELESS  ? annotation->lineless
                                            : (struct weight){0};
}

static struct weighed weighed_line(const struct annotation_printer *printer,
                                   const struct annotated_line *line)
{
    return (struct weighed){WEIGHED_LINE, line - printer->annotation->lines.items};
}

static bool has_samples(const struct annotation_printer *printer, struct weighed item)
{
    for (size_t i = 0; i < printer->count; i++)
        if (weight_in(&printer->annotation[i], item).samples)
            return true;
    return false;
}

static bool is_warm(const struct annotation_printer *printer, struct weighed item)
{
    for (const struct annotation *each = printer->annotation;
         each < printer->annotation + printer->count; each++)
        if (annotation_share(each, weight_in(each, item), printer->style->basis) > SHARE_WARM)
            return true;
    return false;
}

static void put_weight(const struct annotation_printer *printer,
                       const struct annotation *annotation, struct weight weight, int width)
{
    double share = annotation_share(annotation, weight, printer->style->basis);
    if (share > SHARE_WARM)
        output_colour(printer->out, share >= SHARE_HOT ? COLOUR_RED : COLOUR_GREEN);
    if (printer->style->show_period || printer->style->show_samples)
        put_decimal(printer->text, printer->style->show_period ? weight.period : weight.samples,
                    width, ' ');
    else if (weight.samples)
        put_format(printer->text, "%*.2f", width, share);
    else
        put_padded(printer->text, "0.00", width);
    if (share > SHARE_WARM)
        output_colour(printer->out, COLOUR_PLAIN);
}

// One for each annotation, each so wide; with 0, as wide as it takes.
static void put_weights(const struct annotation_printer *printer, struct weighed item, int width)
{
    for (size_t i = 0; i < printer->count; i++) {
        put_repeated(printer->text, ' ', i > 0);
        put_weight(printer, &printer->annotation[i], weight_in(&printer->annotation[i], item),
                   width - (i > 0 && width));
    }
}

static int columns_width(const struct annotation_printer *printer)
{
    return printer->width * (int)printer->count;
}

static void start_row(const struct annotation_printer *printer, struct weighed item)
{
    if (item.kind == WEIGHED_NOTHING)
        put_repeated(printer->text, ' ', columns_width(printer));
    else
        put_weights(printer, item, printer->width);
    put_text(printer->text, " :");
}

static void end_row(const struct annotation_printer *printer)
{
    put_char(printer->text, '\n');
    output_drain(printer->out);
}

static void put_file_name(const struct annotation_printer *printer, const char *name)
{
    put_printable(printer->text, printer->style->full_paths ? name : path_base(name));
}

static void put_place(const struct annotation_printer *printer, const struct annotated_line *line)
{
    put_file_name(printer, line->file_name);
    put_char(printer->text, ':');
    put_decimal(printer->text, line->number, 0, ' ');
}

typedef VEC(const struct annotated_line *) line_vec;

static int heaviest_first(const void *left, const void *right)
{
    const struct annotated_line *a = *(const struct annotated_line *const *)left;
    const struct annotated_line *b = *(const struct annotated_line *const *)right;
    return COMPARE(b->weight.period, a->weight.period) ?: COMPARE(a->number, b->number);
}

static void print_summary(const struct annotation_printer *printer)
{
    autovec line_vec lines = {0};
    vec_each (line, &printer->annotation->lines)
        if (is_warm(printer, weighed_line(printer, line)))
            vec_push(&lines, line);
    vec_sort(&lines, heaviest_first);
    put_text(printer->text, "\nSorted summary for file ");
    put_printable(printer->text, printer->annotation->image->key.path);
    put_text(printer->text, "\n----------------------------------------------\n\n");
    vec_each (line, &lines) {
        put_weights(printer, weighed_line(printer, *line), printer->width);
        put_char(printer->text, ' ');
        put_place(printer, *line);
        end_row(printer);
    }
    if (!lines.count)
        put_format(printer->text, " Nothing higher than %.1f%%\n", SHARE_WARM);
}

static void print_heading(const struct annotation_printer *printer, const char *event)
{
    const struct annotation *annotation = printer->annotation;
    const struct annotation_style *style = printer->style;
    struct buffer *text = printer->text;
    size_t start = text->size;
    put_format(text, "%*s |\tSource code%s of ", columns_width(printer),
               style->show_period    ? "Period"
               : style->show_samples ? "Samples"
                                     : "Percent",
               style->source_only || annotation->no_code ? "" : " & Disassembly");
    put_printable(text, style->full_paths ? annotation->image->key.path : annotation->image->name);
    put_text(text, " for ");
    put_printable(text, event);
    put_format(text, " (%" PRIu64 " samples, percent: %s %s)\n", annotation->weight.samples,
               style->basis.global ? "global" : "local", style->basis.hits ? "hits" : "period");
    put_repeated(text, '-', (ptrdiff_t)(text->size - start) + TAB_STOP / 2);
    end_row(printer);
    start_row(printer, NO_WEIGHT);
    if (!annotation->image->language)
        put_format(text, " %016" PRIx64, annotation->address);
    put_text(text, " <");
    put_printable(text, annotation->name);
    put_text(text, ">:  //");
    for (const struct annotation *each = annotation; each < annotation + printer->count; each++)
        put_format(
            text, " %.2f%%",
            annotation_share(each, each->weight, (struct share_basis){true, style->basis.hits}));
    put_text(text, " of the recording");
    end_row(printer);
}

// "stir() inlined from inlines.c:"
static void print_origin(const struct annotation_printer *printer,
                         const struct annotated_line *line)
{
    start_row(printer, NO_WEIGHT);
    put_char(printer->text, ' ');
    output_colour(printer->out, COLOUR_BOLD);
    put_printable(printer->text, line->inlined ?: printer->annotation->name);
    put_text(printer->text, line->inlined ? "() inlined from " : "() in ");
    put_file_name(printer, line->file_name);
    if (line->file && (!line->file->path || line->file->newer))
        put_text(printer->text, line->file->path ? " (changed since the build)" : " (not found)");
    put_char(printer->text, ':');
    output_colour(printer->out, COLOUR_PLAIN);
    end_row(printer);
}

static void put_number(const struct annotation_printer *printer, u32 number)
{
    put_char(printer->text, ' ');
    size_t start = printer->text->size;
    put_decimal(printer->text, number, 0, ' ');
    put_repeated(printer->text, ' ',
                 MAX(NUMBER_WIDTH - (ptrdiff_t)(printer->text->size - start), 0) + 1);
}

// Its weight comes last, so that the first column adds up to the function's.
static void print_line(const struct annotation_printer *printer, const struct annotated_line *line)
{
    start_row(printer, NO_WEIGHT);
    put_number(printer, line->number);
    if (line->text)
        put_source_text(printer->text, line->text + strspn(line->text, " \t"));
    else
        put_place(printer, line);
    if (has_samples(printer, weighed_line(printer, line))) {
        put_text(printer->text, "  // ");
        put_weights(printer, weighed_line(printer, line), 0);
        put_text(printer->text, printer->style->show_samples || printer->style->show_period
                                    ? " in this line"
                                    : "% in this line");
    }
    end_row(printer);
}

static void print_instruction(const struct annotation_printer *printer,
                              const struct instruction *instruction)
{
    struct buffer *text = printer->text;
    struct weighed item = {WEIGHED_INSTRUCTION,
                           instruction - printer->annotation->instructions.items};
    start_row(printer, item);
    put_text(text, "   ");
    put_hex(text, instruction->address, 0, ' ');
    put_text(text, ":   ");
    for (size_t i = 0; printer->style->raw && i < instruction->size; i++) {
        put_hex(text, instruction->bytes[i], 2, '0');
        put_char(text, ' ');
    }
    put_repeated(text, ' ', printer->style->raw ? RAW_WIDTH - 3 * instruction->size : 0);
    put_instruction(text, instruction);
    if (printer->style->summary && instruction->line != NO_ID && is_warm(printer, item)) {
        put_text(text, " // ");
        put_place(printer, &printer->annotation->lines.items[instruction->line]);
    }
    end_row(printer);
}

static void print_listing(const struct annotation_printer *printer)
{
    const struct annotation *annotation = printer->annotation;
    vec_each (row, &annotation->rows) {
        if (row->kind == ROW_INSTRUCTION)
            print_instruction(printer, &annotation->instructions.items[row->index]);
        else if (printer->style->source)
            (row->kind == ROW_LINE ? print_line
                                   : print_origin)(printer, &annotation->lines.items[row->index]);
    }
}

// ---- Source alone

// The function's own lines come before those that were inlined.
static int in_reading_order(const void *left, const void *right)
{
    const struct annotated_line *a = *(const struct annotated_line *const *)left;
    const struct annotated_line *b = *(const struct annotated_line *const *)right;
    return COMPARE(a->inlined != NULL, b->inlined != NULL)
               ?: strcmp(a->file_name, b->file_name) ?: COMPARE(a->number, b->number);
}

static void print_source_row(const struct annotation_printer *printer,
                             const struct annotated_line *line, struct weighed item)
{
    start_row(printer, has_samples(printer, item) ? item : NO_WEIGHT);
    put_number(printer, line->number);
    if (line->text)
        put_source_text(printer->text, line->text);
    else
        put_place(printer, line);
    end_row(printer);
}

static void print_gap(const struct annotation_printer *printer, const struct annotated_line *before,
                      u32 next)
{
    if (next - before->number > GAP_SHOWN_MAX + 1 && before->text) {
        start_row(printer, NO_WEIGHT);
        put_text(printer->text, " ...");
        end_row(printer);
        return;
    }
    struct annotated_line line = {.number = before->number};
    while (++line.number < next && (line.text = source_file_line(before->file, line.number)))
        print_source_row(printer, &line, NO_WEIGHT);
}

static void print_source(const struct annotation_printer *printer)
{
    autovec line_vec lines = {0};
    vec_each (line, &printer->annotation->lines)
        vec_push(&lines, line);
    vec_sort(&lines, in_reading_order);
    for (size_t i = 0; i < lines.count; i++) {
        const struct annotated_line *line = lines.items[i], *before = i ? lines.items[i - 1] : NULL;
        if (!before || line->file != before->file || line->inlined != before->inlined)
            print_origin(printer, line);
        else
            print_gap(printer, before, line->number);
        print_source_row(printer, line, weighed_line(printer, line));
    }
    if (has_samples(printer, (struct weighed){WEIGHED_LINELESS})) {
        start_row(printer, (struct weighed){WEIGHED_LINELESS});
        put_text(printer->text, " (code without a line)");
        end_row(printer);
    }
}

void print_annotation(struct output *out, const struct annotation *annotations, size_t count,
                      const char *event, const struct annotation_style *style)
{
    struct annotation_printer printer = {out,   &out->text, annotations,
                                         count, style,      style->show_period ? 12 : 8};
    if (style->summary)
        print_summary(&printer);
    print_heading(&printer, event);
    (style->source_only || annotations->no_code ? print_source : print_listing)(&printer);
}
