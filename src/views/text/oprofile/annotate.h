// opannotate's layouts.
#pragma once

#include "analysis/annotation.h"
#include "views/text/oprofile/figures.h"

struct opannotate_style {
    bool source, assembly;
    double threshold;            // per cent, of a file or with `assembly` of a symbol
    string_vec files, files_out; // globs
    const char *command_line;
};

// The first words of the comment that says how a listing was made, by which one is recognised.
#define OP_LISTING_MARK "/* \n * Command line: opannotate"

// A set of samples by source file.
struct op_sources {
    const struct op_samples *op_samples;
    const struct opannotate_style *style;
    struct annotator *annotator;
    struct op_rows files, lines, symbols;
    op_row_list chosen; // the files to show, heaviest first
    op_row_list starts; // the symbols, by the line that they start at
};

// The samples' recordings must still be open.
void op_sources_init(struct op_sources *sources, const struct op_samples *op_samples,
                     const struct opannotate_style *style, struct annotator *annotator);
void op_sources_deinit(struct op_sources *sources);
const struct source_file *op_source_file(const struct op_sources *sources,
                                         const struct op_row *file);

void put_op_introduction(struct buffer *out, const struct op_sources *sources);
void put_op_file_total(struct buffer *out, const struct op_sources *sources,
                       const struct op_row *file);
void put_op_file_lines(struct buffer *out, const struct op_sources *sources,
                       const struct op_row *file);

// Returns how many symbols it could show. Warns of the others.
size_t print_op_assembly(struct output *out, const struct op_sources *sources);
