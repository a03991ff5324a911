// A function's instructions and source lines, with the samples of each.
//
//     scoped(annotator_deinit) struct annotator annotator = {frames, .files = {&search, notes}};
//     scoped(annotation_deinit) struct annotation annotation;
//     annotation_build(&annotation, &annotator, hot_function);
//
// An instruction belongs to its innermost line: inlined code counts where it was written.
#pragma once

#include "analysis/hotspots.h"
#include "arch/decoder.h"
#include "symbols/dwarf/source_files.h"

// State that annotations share. Fill in the first four fields and zero the rest. It must outlive
// the annotations.
struct annotator {
    struct frames *frames;
    struct source_files files;
    bool intel_syntax;
    bool without_text; // source files are not read

    struct decoder *decoder;
    const struct arch *decoder_arch;
    struct interner names;
    struct map shown_names; // by the address of the linker's name
};

struct instruction {
    u64 address; // as objdump shows it
    const u8 *bytes;
    u8 size;
    enum flow flow;
    bool is_target;       // of a jump within the function
    const char *mnemonic; // ".byte" or ".inst" if it is unknown
    const char *operands; // a target is there as "11c0 <c+0x10>"; a reference follows a '#'
    u64 target;           // the address that it jumps or calls to, or 0
    const char *callee;   // the function there, or in the slot it calls through; NULL for its own
    u32 jumps_to;         // the instruction at `target`, or NO_ID
    u32 line;             // among the annotation's lines, or NO_ID
    struct weight weight;
};

struct annotated_line {
    const char *file_name;
    const struct source_file *file; // NULL if the annotator is `without_text`
    u32 number;
    const char *text;    // NULL if it was not found
    const char *inlined; // the function that it is in, or NULL for the annotated one
    struct weight weight;
};

// The mixed listing is the instructions in order, with their source wherever that changes.
struct listing_row {
    enum {
        ROW_ORIGIN, // the lines from here on are in another file or function
        ROW_LINE,
        ROW_INSTRUCTION
    } kind;
    u32 index; // of the instruction, or else the line
};

struct annotation {
    const char *name;
    struct image *image;
    u64 address;             // of the function
    u64 offset;              // and where that is in its image
    const char *code_origin; // the file that has the instructions
    struct error *no_code;   // or why there are none; the sampled lines are still there
    struct weight weight, whole;
    struct weight lineless; // of the samples that have no line

    VEC(struct instruction) instructions; // by address
    VEC(struct annotated_line) lines;     // as the instructions first reach them
    VEC(struct listing_row) rows;
    struct arena arena;
};

void annotation_build(struct annotation *annotation, struct annotator *annotator,
                      const struct hot_function *hot);
void annotation_deinit(struct annotation *annotation);
void annotator_deinit(struct annotator *annotator);

// What a percentage is of: perf's --percent-type.
struct share_basis {
    bool global; // the whole recording instead of the function
    bool hits;   // samples instead of periods
};

static inline double annotation_share(const struct annotation *annotation, struct weight weight,
                                      struct share_basis basis)
{
    struct weight whole = basis.global ? annotation->whole : annotation->weight;
    return basis.hits ? percent(weight.samples, whole.samples)
                      : percent(weight.period, whole.period);
}
