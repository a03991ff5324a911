#include "analysis/annotation.h"

#include "symbols/code.h"
#include "symbols/demangle.h"
#include "symbols/jit/table.h"

#include <elf.h>

enum {
    CALL_SIZE_MAX = 15 // on x86
};

struct annotation_builder {
    struct annotation *annotation;
    struct annotator *annotator;
    const struct hot_function *hot;
    struct code code;
    struct interner line_keys;
    source_vec steps;
    struct source latest; // which neighbouring instructions mostly share
    u32 latest_line;
    struct buffer text;
};

static void builder_deinit(struct annotation_builder *builder)
{
    code_deinit(&builder->code);
    interner_deinit(&builder->line_keys);
    vec_free(&builder->steps);
    buffer_free(&builder->text);
}

// Equal names are equal pointers.
static const char *shown_name(struct annotator *annotator, const char *name)
{
    u32 id = map_get(&annotator->shown_names, (uintptr_t)name);
    if (id == NO_ID) {
        autofree char *plain = annotator->frames->detail.mangled ? NULL : demangle(name);
        id = intern(&annotator->names, plain ?: name);
        map_set(&annotator->shown_names, (uintptr_t)name, id);
    }
    return interned(&annotator->names, id);
}

// ---- Lines

// Compiled code is not found by its address, which other code may have had too.
static struct source jit_source(const struct annotation_builder *builder, u64 offset)
{
    const struct frames *frames = builder->annotator->frames;
    const struct jit_code *code = frames->functions.items[builder->hot->function].code;
    const struct jit_line *line = jit_code_line(code, offset);
    return line ? (struct source){NULL, line->file, line->line} : (struct source){0};
}

static struct source source_at(struct annotation_builder *builder, u64 offset)
{
    if (builder->annotation->image->jit)
        return jit_source(builder, offset);
    builder->steps.count = 0;
    image_find_sources(builder->annotation->image, offset, true, &builder->steps);
    return builder->steps.items[0];
}

static u32 intern_line(struct annotation_builder *builder, struct source source)
{
    struct annotation *annotation = builder->annotation;
    struct annotator *annotator = builder->annotator;
    struct annotated_line line = {
        .file_name = intern_text(&annotator->names, source.file),
        .number = source.line,
        .inlined = source.function ? shown_name(annotator, source.function) : NULL,
    };
    u64 key[] = {(uintptr_t)line.file_name, line.number};
    u32 id = intern_bytes(&builder->line_keys, key, sizeof key);
    if (id == annotation->lines.count) {
        if (!annotator->without_text) {
            line.file = source_files_get(&annotator->files, annotation->image, line.file_name);
            line.text = source_file_line(line.file, line.number);
        }
        vec_push(&annotation->lines, line);
    }
    return id;
}

// Adds a weight to the line at an offset, and returns that line or NO_ID.
static u32 charge_line(struct annotation_builder *builder, u64 offset, struct weight weight)
{
    struct annotation *annotation = builder->annotation;
    struct source source = source_at(builder, offset);
    if (!source.file || !source.line) {
        weight_add(&annotation->lineless, weight);
        return NO_ID;
    }
    if (source.file != builder->latest.file || source.line != builder->latest.line)
        builder->latest_line = intern_line(builder, source);
    builder->latest = source;
    weight_add(&annotation->lines.items[builder->latest_line].weight, weight);
    return builder->latest_line;
}

// ---- Instructions

// Puts "11c0 <c+0x10>". Returns the name, unless it is that of the annotated function.
static const char *put_address(struct annotation_builder *builder, u64 address)
{
    const struct annotation *annotation = builder->annotation;
    bool is_own = address - annotation->address < builder->code.bytes.left;
    const struct symbol *symbol = is_own ? NULL : code_symbol_at(&builder->code, address);
    put_hex(&builder->text, address, 0, ' ');
    if (!is_own && !symbol)
        return NULL;
    const char *name = is_own ? annotation->name : shown_name(builder->annotator, symbol->name);
    u64 within = address - (is_own ? annotation->address : symbol->start);
    put_text(&builder->text, " <");
    put_text(&builder->text, name);
    if (within) {
        put_text(&builder->text, "+0x");
        put_hex(&builder->text, within, 0, ' ');
    }
    put_char(&builder->text, '>');
    return is_own ? NULL : name;
}

static void describe(struct annotation_builder *builder, struct instruction *instruction,
                     struct decoded decoded)
{
    // Until a module is linked, what it lacks seems to be at the next instruction, or at this one.
    if (builder->code.unlinked && decoded.target - instruction->address <= instruction->size)
        decoded.target = 0, decoded.operands = "<not linked>";
    if (builder->code.unlinked)
        decoded.reference = 0;
    struct buffer *text = &builder->text;
    text->size = 0;
    if (decoded.target) {
        // The target is the last operand.
        const char *space = strrchr(decoded.operands, ' ');
        put_bytes(text, decoded.operands, space ? space + 1 - decoded.operands : 0);
        instruction->callee = put_address(builder, decoded.target);
    } else {
        put_text(text, decoded.operands);
    }
    if (decoded.reference) {
        put_text(text, "        # ");
        const char *name = put_address(builder, decoded.reference);
        instruction->callee = decoded.flow != FLOW_ONWARD ? name : NULL;
    }
    instruction->flow = decoded.flow;
    instruction->target = decoded.target;
    instruction->mnemonic = intern_text(&builder->annotator->names, decoded.mnemonic);
    instruction->operands = arena_strdup(&builder->annotation->arena, buffer_string(text));
}

// A sample of a heap is on the last byte of a call.
static bool is_call_of_size(struct annotation_builder *builder, const u8 *code, size_t size)
{
    struct decoded decoded = decode(builder->annotator->decoder, code, size, 0);
    return decoded.flow == FLOW_CALL && decoded.size == size;
}

// Any other marks the start of an instruction, so none is decoded across one. That puts an x86
// listing back in step after data or patched code.
static void add_instructions(struct annotation_builder *builder)
{
    struct annotation *annotation = builder->annotation;
    const struct spot *spot = builder->hot->spots, *last = spot + builder->hot->spot_count;
    size_t size = builder->code.bytes.left;
    const u8 *code = arena_copy(&annotation->arena, builder->code.bytes.at, size);
    bool is_aligned = builder->code.arch->elf_machine == EM_AARCH64;
    for (size_t at = 0; at < size; at += vec_last(&annotation->instructions)->size) {
        u64 offset = annotation->offset + at;
        const struct spot *ahead = spot + (spot < last && spot->offset == offset);
        size_t room =
            ahead < last && !is_aligned ? MIN(ahead->offset - offset, size - at) : size - at;
        room +=
            room < MIN(size - at, CALL_SIZE_MAX) && is_call_of_size(builder, code + at, room + 1);
        struct instruction instruction = {annotation->address + at, code + at};
        struct decoded decoded =
            decode(builder->annotator->decoder, code + at, room, instruction.address);
        instruction.size = decoded.size;
        describe(builder, &instruction, decoded);
        // If the file ends inside the function, the last instruction takes what is left.
        for (; spot < last && (spot->offset < offset + decoded.size || at + decoded.size == size);
             spot++)
            weight_add(&instruction.weight, spot->weight);
        instruction.line = charge_line(builder, offset, instruction.weight);
        vec_push(&annotation->instructions, instruction);
    }
}

// The instruction that covers an address, or NO_ID.
static u32 annotation_find(const struct annotation *annotation, u64 address)
{
    size_t after = vec_upper_bound(&annotation->instructions, address, address);
    const struct instruction *found = after ? &annotation->instructions.items[after - 1] : NULL;
    return found && address - found->address < found->size ? after - 1 : NO_ID;
}

static void link_jumps(struct annotation *annotation)
{
    vec_each (instruction, &annotation->instructions) {
        bool jumps = instruction->target && instruction->flow != FLOW_CALL;
        instruction->jumps_to = jumps ? annotation_find(annotation, instruction->target) : NO_ID;
        if (instruction->jumps_to != NO_ID)
            annotation->instructions.items[instruction->jumps_to].is_target = true;
    }
}

static void list_rows(struct annotation *annotation)
{
    const struct annotated_line *shown = NULL;
    for (u32 i = 0; i < annotation->instructions.count; i++) {
        u32 id = annotation->instructions.items[i].line;
        const struct annotated_line *line = id == NO_ID ? NULL : &annotation->lines.items[id];
        if (line &&
            (!shown || line->file_name != shown->file_name || line->inlined != shown->inlined))
            vec_push(&annotation->rows, (struct listing_row){ROW_ORIGIN, id});
        if (line && line != shown)
            vec_push(&annotation->rows, (struct listing_row){ROW_LINE, id});
        shown = line ?: shown;
        vec_push(&annotation->rows, (struct listing_row){ROW_INSTRUCTION, i});
    }
}

static struct error *prepare_decoder(struct annotator *annotator, const struct arch *arch)
{
    if (annotator->decoder && annotator->decoder_arch == arch)
        return NULL;
    decoder_destroy(take(annotator->decoder));
    annotator->decoder_arch = arch;
    return decoder_create(arch, annotator->intel_syntax, &annotator->decoder);
}

void annotation_build(struct annotation *annotation, struct annotator *annotator,
                      const struct hot_function *hot)
{
    const struct function *function = &annotator->frames->functions.items[hot->function];
    *annotation = (struct annotation){
        .name = frames_function_name(annotator->frames, hot->function),
        .image = function->image,
        .address = image_shown_address(function->image, function->symbol.start),
        .offset = function->symbol.start,
        .weight = hot->weight,
        .whole = hot->whole,
    };
    scoped(builder_deinit) struct annotation_builder builder = {annotation, annotator, hot};
    annotation->no_code = code_read(&builder.code, function->image, &function->symbol)
                              ?: prepare_decoder(annotator, builder.code.arch);
    if (annotation->no_code) {
        for (size_t i = 0; i < hot->spot_count; i++)
            charge_line(&builder, hot->spots[i].offset, hot->spots[i].weight);
        return;
    }
    annotation->address = builder.code.address;
    annotation->code_origin = builder.code.origin;
    add_instructions(&builder);
    link_jumps(annotation);
    list_rows(annotation);
}

void annotation_deinit(struct annotation *annotation)
{
    error_free(annotation->no_code);
    vec_free(&annotation->instructions);
    vec_free(&annotation->lines);
    vec_free(&annotation->rows);
    arena_deinit(&annotation->arena);
}

void annotator_deinit(struct annotator *annotator)
{
    source_files_deinit(&annotator->files);
    decoder_destroy(annotator->decoder);
    interner_deinit(&annotator->names);
    map_deinit(&annotator->shown_names);
}
