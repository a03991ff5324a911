#include "probes/instructions.h"

#include "arch/decoder.h"

struct error *check_boundary(struct program *program, const struct point *point)
{
    if (program->kind != PROGRAM_USER || point->is_entry)
        return NULL;
    if (!point->symbol) {
        note_warning(program->notes,
                     "make sure that an instruction starts at %s: a probe in the middle of one "
                     "corrupts the program",
                     point_label(program, point));
        return NULL;
    }
    struct decoder *decoder;
    TRY(decoder_create(program->arch, false, &decoder));
    u64 start = point->symbol->start, before = 0, after = 0;
    struct bytes code = binary_bytes_at(program->binary, start);
    while (start + after < point->address && after < code.left) {
        before = after;
        after += decode(decoder, code.at + after, code.left - after, start + after).size;
    }
    decoder_destroy(decoder);
    if (start + after == point->address || code.overrun)
        return NULL;
    return error_remedy(
        error_new("%s is in the middle of an instruction", point_label(program, point)),
        "The nearest start at +%" PRIu64 " and +%" PRIu64 ".", before, after);
}

struct exit_search {
    struct program *program;
    struct decoder *decoder;
    const struct symbol *parts[2]; // the function, and its cold part or NULL
    point_vec *exits;
    bool jumps_away;
};

static bool lies_in(const struct symbol *part, u64 address)
{
    return part && address - part->start < part->size;
}

static void search_part(struct exit_search *search, const struct point *entry,
                        const struct symbol *part)
{
    struct bytes code = binary_bytes_at(search->program->binary, part->start);
    size_t size = MIN(code.left, part->size);
    for (size_t at = 0; at < size;) {
        struct decoded next = decode(search->decoder, code.at + at, size - at, part->start + at);
        if (next.flow == FLOW_RETURN)
            vec_push(search->exits, (struct point){part->start + at, part, entry->function,
                                                   entry->scope, .is_exit = true});
        else if ((next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH) && next.target)
            search->jumps_away |=
                !lies_in(search->parts[0], next.target) && !lies_in(search->parts[1], next.target);
        at += next.size;
    }
}

struct error *find_exits(struct program *program, const struct point *entry, const char *remedy,
                         point_vec *exits)
{
    autofree char *cold = xasprintf("%s.cold", entry->symbol->name);
    struct exit_search search = {
        program,
        .parts = {program_function_at(program, entry->address),
                  symtab_find_name(&program->functions, cold)},
        .exits = exits,
    };
    TRY(decoder_create(program->arch, false, &search.decoder));
    for (size_t i = 0; i < ARRAY_SIZE(search.parts) && search.parts[i]; i++)
        search_part(&search, entry, search.parts[i]);
    decoder_destroy(search.decoder);
    if (search.jumps_away)
        note_warning(program->notes,
                     "%s may end by jumping to another function, and such calls are not timed.\n%s",
                     entry->function, remedy);
    return NULL;
}
