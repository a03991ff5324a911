#include "views/text/annotation.h"

#include "views/escape.h"

enum {
    TAB_STOP = 8,
    MNEMONIC_WIDTH = 6,
    RAW_WIDTH = 3 * 8,
    NUMBER_WIDTH = 4,
    GAP_SHOWN_MAX = 12, // lines without code between two that have some
};

// Percentages from which a share is worth a look, and worth a second one.
#define WARM 0.5
#define HOT 5.0

struct annotation_printer {
    struct output *out;
    struct buffer *text;
    const struct annotation *annotation;
    const struct annotation_style *style;
    int width; // of the first column
};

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

static double share_of(const struct annotation_printer *printer, struct weight weight)
{
    return annotation_share(printer->annotation, weight, printer->style->basis);
}

static void put_weight(const struct annotation_printer *printer, struct weight weight, int width)
{
    double share = share_of(printer, weight);
    if (share >= WARM)
        output_colour(printer->out, share >= HOT ? COLOUR_RED : COLOUR_GREEN);
    if (printer->style->show_period || printer->style->show_samples)
        put_decimal(printer->text, printer->style->show_period ? weight.period : weight.samples,
                    width, ' ');
    else if (weight.samples)
        put_format(printer->text, "%*.2f", width, share);
    else
        put_padded(printer->text, "0.00", width);
    if (share >= WARM)
        output_colour(printer->out, COLOUR_PLAIN);
}

// The first column, which is blank without a weight.
static void start_row(const struct annotation_printer *printer, const struct weight *weight)
{
    if (weight)
        put_weight(printer, *weight, printer->width);
    else
        put_repeated(printer->text, ' ', printer->width);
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

static int heaviest_first(const void *left, const void *right)
{
    const struct annotated_line *a = left, *b = right;
    return COMPARE(b->weight.period, a->weight.period) ?: COMPARE(a->number, b->number);
}

typedef VEC(struct annotated_line) line_vec;

static void print_summary(const struct annotation_printer *printer)
{
    autovec line_vec lines = {0};
    vec_each (line, &printer->annotation->lines)
        if (share_of(printer, line->weight) > WARM)
            vec_push(&lines, *line);
    vec_sort(&lines, heaviest_first);
    put_text(printer->text, "\nSorted summary for file ");
    put_printable(printer->text, printer->annotation->image->key.path);
    put_text(printer->text, "\n----------------------------------------------\n\n");
    vec_each (line, &lines) {
        put_weight(printer, line->weight, printer->width);
        put_char(printer->text, ' ');
        put_place(printer, line);
        end_row(printer);
    }
    if (!lines.count)
        put_format(printer->text, " Nothing higher than %.1f%%\n", WARM);
}

static void print_heading(const struct annotation_printer *printer, const char *event)
{
    const struct annotation *annotation = printer->annotation;
    const struct annotation_style *style = printer->style;
    struct buffer *text = printer->text;
    size_t start = text->size;
    put_format(text, "%*s |\tSource code%s of ", printer->width,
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
    start_row(printer, NULL);
    if (!annotation->image->language)
        put_format(text, " %016" PRIx64, annotation->address);
    put_text(text, " <");
    put_printable(text, annotation->name);
    put_format(text, ">:  // %.2f%% of the recording",
               annotation_share(annotation, annotation->weight,
                                (struct share_basis){true, style->basis.hits}));
    end_row(printer);
}

// "stir() inlined from inlines.c:"
static void print_origin(const struct annotation_printer *printer,
                         const struct annotated_line *line)
{
    start_row(printer, NULL);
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
    start_row(printer, NULL);
    put_number(printer, line->number);
    if (line->text)
        put_source_text(printer->text, line->text + strspn(line->text, " \t"));
    else
        put_place(printer, line);
    if (line->weight.samples) {
        put_text(printer->text, "  // ");
        put_weight(printer, line->weight, 0);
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
    start_row(printer, &instruction->weight);
    put_text(text, "   ");
    put_hex(text, instruction->address, 0, ' ');
    put_text(text, ":   ");
    for (size_t i = 0; printer->style->raw && i < instruction->size; i++) {
        put_hex(text, instruction->bytes[i], 2, '0');
        put_char(text, ' ');
    }
    put_repeated(text, ' ', printer->style->raw ? RAW_WIDTH - 3 * instruction->size : 0);
    put_instruction(text, instruction);
    if (printer->style->summary && instruction->line != NO_ID &&
        share_of(printer, instruction->weight) > WARM) {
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
    const struct annotated_line *a = left, *b = right;
    return COMPARE(a->inlined != NULL, b->inlined != NULL)
               ?: strcmp(a->file_name, b->file_name) ?: COMPARE(a->number, b->number);
}

static void print_source_row(const struct annotation_printer *printer,
                             const struct annotated_line *line)
{
    start_row(printer, line->weight.samples ? &line->weight : NULL);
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
        start_row(printer, NULL);
        put_text(printer->text, " ...");
        end_row(printer);
        return;
    }
    struct annotated_line line = {.number = before->number};
    while (++line.number < next && (line.text = source_file_line(before->file, line.number)))
        print_source_row(printer, &line);
}

static void print_source(const struct annotation_printer *printer)
{
    autovec line_vec lines = {0};
    vec_each (line, &printer->annotation->lines)
        vec_push(&lines, *line);
    vec_sort(&lines, in_reading_order);
    vec_each (line, &lines) {
        if (line == lines.items || line->file != line[-1].file || line->inlined != line[-1].inlined)
            print_origin(printer, line);
        else
            print_gap(printer, line - 1, line->number);
        print_source_row(printer, line);
    }
    if (printer->annotation->lineless.samples) {
        start_row(printer, &printer->annotation->lineless);
        put_text(printer->text, " (code without a line)");
        end_row(printer);
    }
}

void print_annotation(struct output *out, const struct annotation *annotation, const char *event,
                      const struct annotation_style *style)
{
    struct annotation_printer printer = {out, &out->text, annotation, style,
                                         style->show_period ? 12 : 8};
    if (style->summary)
        print_summary(&printer);
    print_heading(&printer, event);
    (style->source_only || annotation->no_code ? print_source : print_listing)(&printer);
}
