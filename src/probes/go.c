#include "probes/go.h"

#include "arch/decoder.h"
#include "symbols/elf/go_table.h"

enum {
    STACK_CHECK_MAX = 8 // instructions
};

bool program_is_go(const struct program *program)
{
    return program->kind == PROGRAM_USER && is_go_program(program->binary);
}

const char *goroutine_register(const struct program *program, const struct point *point)
{
    const struct go_table *table = program_is_go(program) ? binary_go_table(program->binary) : NULL;
    if (!table || program->arch->word_size != sizeof(u64) || !point->symbol ||
        ends_with(point->symbol->name, ".abi0") || go_table_frame_size(table, point->address) < 0)
        return NULL;
    return program->arch->has_link_register ? "%x28" : "%r14";
}

// Whether the code at an address runs straight into a call for more stack.
static bool grows_stack(struct program *program, struct decoder *decoder, u64 address)
{
    struct bytes code = binary_bytes_at(program->binary, address);
    struct decoded next = {0};
    for (size_t at = 0; at < code.left && next.flow == FLOW_ONWARD; at += next.size)
        next = decode(decoder, code.at + at, code.left - at, address + at);
    const struct symbol *callee =
        next.flow == FLOW_CALL ? program_function_at(program, next.target) : NULL;
    return callee && starts_with(callee->name, "runtime.morestack");
}

struct error *skip_stack_check(struct program *program, struct point *entry)
{
    struct decoder *decoder;
    TRY(decoder_create(program->arch, false, &decoder));
    u64 start = entry->address;
    struct bytes code = binary_bytes_at(program->binary, start);
    for (size_t at = 0, count = 0; at < code.left && count < STACK_CHECK_MAX; count++) {
        struct decoded next = decode(decoder, code.at + at, code.left - at, start + at);
        at += next.size;
        if (next.flow == FLOW_BRANCH && grows_stack(program, decoder, next.target))
            entry->address = start + at; // a large frame has two such branches
        else if (next.flow != FLOW_ONWARD)
            break;
    }
    decoder_destroy(decoder);
    return NULL;
}
