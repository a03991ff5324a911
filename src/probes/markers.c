#include "probes/markers.h"

#include "base/parse.h"
#include "probes/variables.h"

#include <ctype.h>

enum {
    NOTE_MARKER = 3
};

static u64 data_offset(const struct binary *binary, u64 address)
{
    struct bytes there = binary_bytes_at(binary, address);
    return address && !there.overrun ? there.at - binary_contents(binary).at : 0;
}

void markers_list(const struct program *program, marker_vec *markers)
{
    if (program->kind != PROGRAM_USER)
        return;
    const struct binary *binary = program->binary;
    GElf_Shdr base;
    bool has_base = binary_section(binary, ".stapsdt.base", &base);
    for (struct bytes notes = binary_section_bytes(binary, ".note.stapsdt"); notes.left;) {
        u64 owner_size = get_u32(&notes), size = get_u32(&notes), type = get_u32(&notes);
        get_bytes(&notes, ALIGN_UP(owner_size, 4));
        struct bytes note = get_slice(&notes, ALIGN_UP(size, 4));
        u64 words[3]; // the marker, .stapsdt.base before any prelinking, and the semaphore
        for (size_t i = 0; i < ARRAY_SIZE(words); i++)
            words[i] = program->arch->word_size == sizeof(u64) ? get_u64(&note) : get_u32(&note);
        u64 moved = has_base ? base.sh_addr - words[1] : 0;
        struct marker marker = {.address = words[0] + moved,
                                .semaphore = words[2] ? data_offset(binary, words[2] + moved) : 0};
        marker.provider = get_cstring(&note);
        marker.name = get_cstring(&note);
        marker.operands = get_cstring(&note);
        if (type == NOTE_MARKER && !note.overrun)
            vec_push(markers, marker);
    }
}

// The kernel has one name for a register of any width: "%ax" for "%eax", "%x3" for "w3".
static const char *whole_register(struct program *program, const char *name)
{
    static const char *const x86[][2] = {
        {"ax", "al"},  {"bx", "bl"},  {"cx", "cl"},  {"dx", "dl"},
        {"si", "sil"}, {"di", "dil"}, {"bp", "bpl"}, {"sp", "spl"},
    };
    if (program->arch->has_link_register)
        return streq(name, "sp") ? "%sp"
               : (*name == 'x' || *name == 'w') && isdigit((u8)name[1])
                   ? arena_format(&program->arena, "%%x%d", (int)strtol(name + 1, NULL, 10))
                   : NULL;
    if (*name++ != '%' || strchr(name, ','))
        return NULL;
    if (*name == 'r' && isdigit((u8)name[1]))
        return arena_format(&program->arena, "%%r%d", (int)strtol(name + 1, NULL, 10));
    name += *name == 'r' || *name == 'e';
    for (size_t i = 0; i < ARRAY_SIZE(x86); i++)
        if (streq(name, x86[i][0]) || streq(name, x86[i][1]))
            return arena_format(&program->arena, "%%%s", x86[i][0]);
    return NULL;
}

// "total(%rip)", "8+total(%rip)" or "total+8(%rip)"
static const char *global_operand(struct program *program, const struct marker *marker, char *text)
{
    u64 address = 0, offset;
    bool found = false;
    for (char *term; (term = strsep(&text, "+"));) {
        u64 number;
        if (!parse_u64(term, &number))
            found = (number = binary_symbol_address(program->binary, term));
        address += number;
    }
    if (!found || !program_file_offset(program, marker->address, &offset))
        return NULL;
    struct fetch fetch = {"", (i64)(address - (marker->address - offset)), true, true};
    return fetch_text(program, &fetch, false);
}

// "%edi", "$5" and "-16(%rbp)"; on aarch64 "x0", "5" and "[sp, 12]".
static const char *translate(struct program *program, const struct marker *marker, char *text)
{
    char *end, *base = strpbrk(text, "([");
    if (!base) {
        const char *digits = text + (*text == '$');
        i64 value = strtoll(digits, &end, 0);
        bool is_constant =
            end > digits && !*end && (digits > text) != program->arch->has_link_register;
        return is_constant ? arena_format(&program->arena, "\\%" PRIi64, value)
                           : whole_register(program, text);
    }
    bool is_arm = *base == '[';
    *base++ = '\0';
    base[strcspn(base, ")]")] = '\0';
    if (streq(base, "%rip"))
        return global_operand(program, marker, text);
    if (is_arm) {
        text = base;
        base = strsep(&text, ",");
    }
    struct fetch fetch = {whole_register(program, base), strtoll(text ?: "", &end, 0), true};
    return fetch.base && !*end ? fetch_text(program, &fetch, false) : NULL;
}

void marker_arguments(struct program *program, const struct marker *marker, argument_vec *arguments)
{
    const char *at = marker->operands;
    for (int number = 1; *(at += strspn(at, " ")); number++) {
        const char *end = name_end(at, " ");
        autofree char *text = xstrndup(at, end - at);
        char *sign = strchr(text, '@');
        long size = sign ? strtol(text, NULL, 10) : program->arch->word_size;
        const char *fetch = translate(program, marker, sign ? sign + 1 : text);
        if (fetch && size >= -8 && size <= 8)
            vec_push(arguments,
                     (struct probe_argument){arena_format(&program->arena, "arg%d", number), fetch,
                                             arena_format(&program->arena, "%c%ld",
                                                          size < 0 ? 's' : 'u', 8 * labs(size))});
        else
            note_warning(program->notes, "arg%d of %s is left out: probes cannot read '%.*s'",
                         number, marker->name, (int)(end - at), at);
        at = end;
    }
}
