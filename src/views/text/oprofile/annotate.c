#include "views/text/oprofile/annotate.h"

#include "symbols/code.h"
#include "views/escape.h"
#include "views/text/annotation.h"

enum {
    COUNT_WIDTH = 6,
    COLUMN_WIDTH = 15,
};

static bool is_chosen(const struct op_sources *sources, u32 file)
{
    const struct opannotate_style *style = sources->style;
    const char *name = op_samples_text(sources->op_samples, file);
    return (!style->files.count || path_matches_any(&style->files, name)) &&
           !(file && path_matches_any(&style->files_out, name));
}

static u64 start_of(const struct op_samples *op_samples, const struct op_row *row)
{
    const struct op_symbol *symbol = &op_samples->symbols.items[row->place.symbol];
    return pair_key(symbol->file, symbol->line);
}

static int by_start(const void *left, const void *right, void *op_samples)
{
    const struct op_row *a = *(const struct op_row *const *)left;
    const struct op_row *b = *(const struct op_row *const *)right;
    return COMPARE(start_of(op_samples, a), start_of(op_samples, b))
               ?: COMPARE(b->weight, a->weight);
}

void op_sources_init(struct op_sources *sources, const struct op_samples *op_samples,
                     const struct opannotate_style *style, struct annotator *annotator)
{
    *sources = (struct op_sources){op_samples, style, annotator};
    op_rows_build(&sources->files, op_samples, &op_samples->counts, BY_FILE);
    op_rows_build(&sources->lines, op_samples, &op_samples->counts, BY_FILE | BY_LINE);
    op_rows_build(&sources->symbols, op_samples, &op_samples->counts, BY_SYMBOL);
    vec_each (file, &sources->files)
        if (file->place.file && is_chosen(sources, file->place.file) &&
            op_row_reaches(file, op_samples, op_samples->totals.items, style->threshold))
            vec_push(&sources->chosen, file);
    op_sort(&sources->chosen, op_samples, &(struct op_order){0});
    sources->starts = op_rows_within(&sources->symbols, (struct op_place){0}, 0);
    vec_sort_with(&sources->starts, by_start, (void *)op_samples);
}

void op_sources_deinit(struct op_sources *sources)
{
    op_rows_deinit(&sources->files);
    op_rows_deinit(&sources->lines);
    op_rows_deinit(&sources->symbols);
    vec_free(&sources->chosen);
    vec_free(&sources->starts);
}

const struct source_file *op_source_file(const struct op_sources *sources,
                                         const struct op_row *file)
{
    const struct op_samples *op_samples = sources->op_samples;
    return source_files_get(&sources->annotator->files,
                            op_samples->image_of_file.items[file->place.file],
                            op_samples_text(op_samples, file->place.file));
}

static void put_counts(struct buffer *out, const struct op_samples *op_samples, const u64 *samples)
{
    put_op_counts(out, op_samples, samples, op_samples->totals.items, COUNT_WIDTH);
}

// What stands before each line. `row` may be NULL.
static void put_margin(struct buffer *out, const struct op_samples *op_samples,
                       const struct op_row *row)
{
    if (row)
        put_counts(out, op_samples, row->samples);
    else
        put_repeated(out, ' ', (ptrdiff_t)op_samples->columns.count * COLUMN_WIDTH);
    put_char(out, ':');
}

void put_op_introduction(struct buffer *out, const struct op_sources *sources)
{
    const struct opannotate_style *style = sources->style;
    put_text(out, OP_LISTING_MARK);
    put_printable(out, style->command_line);
    put_text(out, "\n * \n * Interpretation of command line:\n");
    put_format(out, " * Output annotated %s with samples\n",
               style->assembly ? "assembly listing" : "source file");
    if (style->threshold > 0)
        put_format(out, " * Output %s where samples count reach %g%% of the samples\n",
                   style->assembly ? "symbols" : "files", style->threshold);
    else if (!style->assembly && !style->files.count && !style->files_out.count)
        put_text(out, " * Output all files\n");
    put_text(out, " * \n");
    put_op_header(out, sources->op_samples, " * ");
    const struct op_row *lineless = op_rows_find(&sources->files, (struct op_place){0});
    if (lineless && !style->assembly) {
        put_text(out, " * \n * Samples in code without line numbers: ");
        put_counts(out, sources->op_samples, lineless->samples);
        out->data[out->size - 1] = '\n';
    }
    put_text(out, " */\n");
}

void put_op_file_total(struct buffer *out, const struct op_sources *sources,
                       const struct op_row *file)
{
    put_text(out, "/* \n * Total samples for file : \"");
    put_printable(out, op_samples_text(sources->op_samples, file->place.file));
    put_text(out, "\"\n * \n * ");
    put_counts(out, sources->op_samples, file->samples);
    out->size--;
    put_text(out, "\n */\n\n\n");
}

static void put_symbol_total(struct buffer *out, const struct op_samples *op_samples,
                             const struct op_row *symbol)
{
    put_text(out, " /* ");
    put_printable(out, op_samples->symbols.items[symbol->place.symbol].name);
    put_text(out, " total: ");
    put_counts(out, op_samples, symbol->samples);
    put_text(out, "*/");
}

// Without its text, or past its end, only the lines that have samples are listed.
void put_op_file_lines(struct buffer *out, const struct op_sources *sources,
                       const struct op_row *file)
{
    const struct op_samples *op_samples = sources->op_samples;
    const struct source_file *text = op_source_file(sources, file);
    autovec op_row_list lines = op_rows_within(&sources->lines, file->place, BY_FILE);
    const struct op_row *const *starts = sources->starts.items;
    size_t next_line = 0, next_start = 0;
    for (u32 number = 1; number <= text->line_starts.count; number++) {
        bool has_samples = next_line < lines.count && lines.items[next_line]->place.line == number;
        put_margin(out, op_samples, has_samples ? lines.items[next_line++] : NULL);
        put_source_text(out, source_file_line(text, number));
        u64 here = pair_key(file->place.file, number);
        for (;
             next_start < sources->starts.count && start_of(op_samples, starts[next_start]) <= here;
             next_start++)
            if (start_of(op_samples, starts[next_start]) == here)
                put_symbol_total(out, op_samples, starts[next_start]);
        put_char(out, '\n');
    }
    for (; next_line < lines.count; next_line++) {
        put_margin(out, op_samples, lines.items[next_line]);
        put_format(out, "/* line %u, whose text was not found */\n",
                   lines.items[next_line]->place.line);
    }
}

// ---- Assembly

static void print_listing(struct output *out, const struct op_sources *sources,
                          const struct op_rows *details, const struct op_row *row,
                          const struct annotation *annotation)
{
    const struct op_samples *op_samples = sources->op_samples;
    const struct op_symbol *symbol = &op_samples->symbols.items[row->place.symbol];
    struct buffer *text = &out->text;
    put_margin(text, op_samples, NULL);
    put_char(text, '\n');
    put_margin(text, op_samples, NULL);
    put_printable(text, op_samples_text(op_samples, symbol->image));
    put_format(text, ":\n%016" PRIx64 " <", annotation->address);
    put_printable(text, symbol->name);
    put_text(text, ">:");
    put_symbol_total(text, op_samples, row);
    put_char(text, '\n');
    vec_each (listed, &annotation->rows) {
        if (listed->kind == ROW_INSTRUCTION) {
            const struct instruction *instruction = &annotation->instructions.items[listed->index];
            struct op_place place = row->place;
            place.address = symbol->address + (instruction->address - annotation->address);
            put_margin(text, op_samples, op_rows_find(details, place));
            put_hex(text, instruction->address, 8, ' ');
            put_text(text, ":\t");
            put_instruction(text, instruction);
        } else if (listed->kind == ROW_LINE && sources->style->source) {
            const struct annotated_line *line = &annotation->lines.items[listed->index];
            put_margin(text, op_samples, NULL);
            put_source_text(text, line->text ?: line->file_name);
            if (!line->text)
                put_format(text, ":%u", line->number);
        } else {
            continue;
        }
        put_char(text, '\n');
        output_drain(out);
    }
}

static bool print_symbol(struct output *out, const struct op_sources *sources,
                         const struct op_rows *details, const struct op_row *row)
{
    const struct op_symbol *symbol = &sources->op_samples->symbols.items[row->place.symbol];
    const struct function *function = &symbol->frames->functions.items[symbol->function];
    if (image_is_label(function->image))
        return false;
    u64 start = function->symbol.start;
    autovec op_row_list list = op_rows_within(details, row->place, BY_SYMBOL);
    autovec VEC(struct spot) spots = {0};
    vec_each (detail, &list)
        vec_push(&spots, (struct spot){start + ((*detail)->place.address - symbol->address)});
    struct annotator *annotator = sources->annotator;
    annotator->frames = symbol->frames;
    scoped(annotation_deinit) struct annotation annotation;
    annotation_build(
        &annotation, annotator,
        &(struct hot_function){symbol->function, .spots = spots.items, .spot_count = spots.count});
    const struct error *error = annotation.no_code;
    if (error)
        note_warning(annotator->files.notes, "cannot disassemble: %s", error->cause);
    else
        print_listing(out, sources, details, row, &annotation);
    return !error;
}

size_t print_op_assembly(struct output *out, const struct op_sources *sources)
{
    const struct op_samples *op_samples = sources->op_samples;
    scoped(op_rows_deinit) struct op_rows details;
    op_rows_build(&details, op_samples, &op_samples->counts, BY_SYMBOL | BY_ADDRESS);
    autovec op_row_list list = op_rows_within(&sources->symbols, (struct op_place){0}, 0);
    op_sort(&list, op_samples, &(struct op_order){0});
    size_t shown = 0;
    vec_each (row, &list) {
        const struct op_symbol *symbol = &op_samples->symbols.items[(*row)->place.symbol];
        if (!out->failure && symbol->function != NO_ID && is_chosen(sources, symbol->file) &&
            op_row_reaches(*row, op_samples, op_samples->totals.items, sources->style->threshold))
            shown += print_symbol(out, sources, &details, *row);
    }
    return shown;
}
