// Translates DWARF's location expressions into what the kernel can fetch: a register, a constant,
// and memory at fixed offsets from either.
#include "probes/variables.h"

#include "base/parse.h"

#include <ctype.h>
#include <errno.h>

// gcc starts a kernel function's lists after the call that ftrace patches, and an endbr64.
enum {
    PATCH_SITE_MAX = 9
};

struct probe_site {
    struct program *program;
    const struct point *point;
    Dwarf_Attribute attribute; // that the expression is from
    const char *trouble;       // why it cannot be read, if we know better than "optimised out"
};

const char *fetch_text(struct program *program, const struct fetch *fetch, bool from_user)
{
    if (!fetch->in_memory)
        return fetch->offset || fetch->is_symbol ? NULL : fetch->base;
    if (fetch->is_symbol && program->kind == PROGRAM_USER)
        return arena_format(&program->arena, "@+%#" PRIx64, fetch->offset);
    if (fetch->is_symbol && !fetch->base)
        return arena_format(&program->arena, "@%#" PRIx64, fetch->offset);
    if (fetch->is_symbol)
        return arena_format(&program->arena, "%s%+" PRIi64, fetch->base, fetch->offset);
    return arena_format(&program->arena, "%c%s%" PRIu64 "(%s)", fetch->offset < 0 ? '-' : '+',
                        from_user ? "u" : "",
                        fetch->offset < 0 ? -(u64)fetch->offset : (u64)fetch->offset, fetch->base);
}

void fetch_follow(struct program *program, struct fetch *fetch)
{
    if (fetch->in_memory)
        *fetch = (struct fetch){fetch_text(program, fetch, false)};
    fetch->in_memory = true;
}

static bool in_register(struct probe_site *site, u64 number, i64 offset, struct fetch *fetch)
{
    const struct arch *arch = site->program->arch;
    if (number >= arch->register_count) {
        site->trouble = "in a floating-point or vector register, which probes cannot read";
        return false;
    }
    char *name = arena_format(&site->program->arena, "%%%s",
                              arch->perf_register_names[arch->perf_register[number]]);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((u8)*letter);
    *fetch = (struct fetch){name, offset};
    return true;
}

static struct fetch constant(struct program *program, i64 value)
{
    return (struct fetch){arena_format(&program->arena, "\\%" PRIi64, value)};
}

// The kernel takes the first symbol of a name, so if that is another's, the address must do.
static struct fetch in_module(struct program *program, const char *name)
{
    autofree char *any = xasprintf(" %s\n", name), *in_one = xasprintf(" %s\t", name);
    autofree char *ours = xasprintf(" %s\t[%s]\n", name, program->name);
    const char *text = program_symbol_list(program);
    const char *line = strstr(text, ours);
    if (!line || (!strstr(text, any) && strstr(text, in_one) == line))
        return (struct fetch){arena_format(&program->arena, "@%s", name), .is_symbol = true};
    while (line > text && line[-1] != '\n')
        line--;
    return (struct fetch){NULL, (i64)scan_hex(&line), .is_symbol = true};
}

// A module's data goes by `name`, which is NULL unless the address is that variable's own. A
// program's goes by its distance from where the probed code's segment would start if it held the
// whole file.
static bool at_address(struct probe_site *site, u64 address, const char *name, struct fetch *fetch)
{
    struct program *program = site->program;
    u64 offset;
    *fetch = (struct fetch){"@_text", (i64)(address - program->text), .is_symbol = true};
    if (program->kind == PROGRAM_MODULE) {
        if (name)
            *fetch = in_module(program, name);
        return name;
    }
    if (program->kind == PROGRAM_KERNEL) {
        site->trouble = address < program->text ? "a per-CPU variable" : NULL;
        return address >= program->text;
    }
    if (!address || !program_file_offset(program, site->point->address, &offset))
        return false;
    fetch->offset = (i64)(address - (site->point->address - offset));
    return true;
}

static bool frame_base(struct probe_site *site, struct fetch *fetch);

// The operations that start an expression.
static bool push(struct probe_site *site, Dwarf_Op *op, const char *name, struct fetch *fetch)
{
    Dwarf_Attribute operand;
    Dwarf_Addr address;
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return in_register(site, op->atom - DW_OP_breg0, (i64)op->number, fetch);
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
        *fetch = constant(site->program, op->atom - DW_OP_lit0);
        return true;
    }
    switch (op->atom) {
    case DW_OP_const1u ... DW_OP_consts:
        *fetch = constant(site->program, (i64)op->number);
        return true;
    case DW_OP_bregx:
        return in_register(site, op->number, (i64)op->number2, fetch);
    case DW_OP_addr:
        return at_address(site, op->number, name, fetch);
    case DW_OP_addrx:
        return dwarf_getlocation_attr(&site->attribute, op, &operand) == 0 &&
               dwarf_formaddr(&operand, &address) == 0 && at_address(site, address, name, fetch);
    case DW_OP_call_frame_cfa:
        return frame_locate(site->program, site->point, fetch);
    case DW_OP_fbreg:
        if (!frame_base(site, fetch))
            return false;
        fetch->offset = (i64)(fetch->offset + op->number);
        return true;
    default:
        return false;
    }
}

// Evaluates an expression without pieces, to the place that it describes.
static bool evaluate(struct probe_site *site, Dwarf_Op *ops, size_t count, const char *name,
                     struct fetch *fetch)
{
    if (count == 1 && ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31)
        return in_register(site, ops->atom - DW_OP_reg0, 0, fetch);
    if (count == 1 && ops->atom == DW_OP_regx)
        return in_register(site, ops->number, 0, fetch);
    if (!count || !push(site, ops, name, fetch))
        return false;
    for (Dwarf_Op *op = ops + 1; op < ops + count; op++) {
        if (op->atom == DW_OP_stack_value)
            return true;
        if (op->atom == DW_OP_plus_uconst) {
            fetch->offset = (i64)(fetch->offset + op->number);
        } else if (op->atom == DW_OP_deref && site->program->arch->word_size == sizeof(void *)) {
            fetch->in_memory = true;
            *fetch = (struct fetch){fetch_text(site->program, fetch, false)};
        } else {
            if (op->atom == DW_OP_form_tls_address || op->atom == DW_OP_GNU_push_tls_address)
                site->trouble = "thread-local, which probes cannot read";
            return false;
        }
    }
    fetch->in_memory = true;
    return true;
}

bool frame_locate(struct program *program, const struct point *point, struct fetch *fetch)
{
    struct probe_site site = {program, point};
    const struct arch *arch = program->arch;
    if (point->is_exit ||
        (point->is_entry && point->symbol && point->address == point->symbol->start))
        return in_register(&site, arch->sp, arch->has_link_register ? 0 : arch->word_size, fetch);
    autofree Dwarf_Frame *frame = program_frame_at(program, point->address);
    Dwarf_Op *ops;
    size_t count;
    if (!frame || dwarf_frame_cfa(frame, &ops, &count) != 0 || !count ||
        ops->atom == DW_OP_call_frame_cfa || ops->atom == DW_OP_fbreg ||
        !evaluate(&site, ops, count, NULL, fetch))
        return false;
    fetch->in_memory = false;
    return true;
}

static bool frame_base(struct probe_site *site, struct fetch *fetch)
{
    struct probe_site own = {site->program, site->point};
    struct point real = {.address = site->point->address};
    Dwarf_Op *ops;
    size_t count;
    if (!site->point->is_inlined)
        real.scope = site->point->scope;
    if (!point_find_scope(site->program, &real) ||
        !dwarf_attr(&real.scope, DW_AT_frame_base, &own.attribute) ||
        dwarf_getlocation_addr(&own.attribute, real.address, &ops, &count, 1) != 1 || !count ||
        ops->atom == DW_OP_fbreg || !evaluate(&own, ops, count, NULL, fetch))
        return false;
    fetch->in_memory = false;
    return true;
}

// The first entry of the list that starts at the point, or up to `slack` bytes after it.
static bool entry_starting(struct probe_site *site, u64 slack, Dwarf_Op **ops, size_t *count)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t at = 0;
    while ((at = dwarf_getlocations(&site->attribute, at, &base, &start, &end, ops, count)) > 0)
        if (start - site->point->address <= slack)
            return true;
    return false;
}

// Several statements may share an address, and gcc gives all but the last an empty range. The first
// of those has a parameter as it was passed.
static bool expression_at(struct probe_site *site, const struct variable *variable, Dwarf_Op **ops,
                          size_t *count)
{
    const struct point *point = site->point;
    Dwarf_Die entry = variable->entry;
    if (!dwarf_attr_integrate(&entry, DW_AT_location, &site->attribute))
        return false;
    bool is_passed = variable->is_parameter && point->is_entry;
    bool is_patched = is_passed && !point->is_inlined && site->program->kind != PROGRAM_USER;
    return (is_passed && entry_starting(site, 0, ops, count)) ||
           dwarf_getlocation_addr(&site->attribute, point->address, ops, count, 1) == 1 ||
           entry_starting(site, is_patched ? PATCH_SITE_MAX : 0, ops, count);
}

// Narrows an expression to the piece that holds the byte at `offset`, which becomes relative to it.
static bool choose_piece(Dwarf_Op **ops, size_t *count, u64 *offset, u64 size)
{
    Dwarf_Op *start = *ops;
    for (Dwarf_Op *op = start; op < *ops + *count; op++) {
        if (op->atom != DW_OP_piece)
            continue;
        if (*offset < op->number) {
            *ops = start;
            *count = op - start;
            return *offset + size <= op->number;
        }
        *offset -= op->number;
        start = op + 1;
    }
    return start == *ops;
}

static bool read_constant(struct program *program, const struct variable *variable,
                          struct fetch *fetch)
{
    Dwarf_Die entry = variable->entry;
    Dwarf_Attribute value;
    Dwarf_Word number;
    if (dwarf_formudata(dwarf_attr_integrate(&entry, DW_AT_const_value, &value), &number) != 0)
        return false;
    *fetch = constant(program, (i64)number);
    return true;
}

static bool locate(struct probe_site *site, const struct variable *variable, u64 offset, u64 size,
                   struct fetch *fetch)
{
    Dwarf_Op *ops;
    size_t count;
    if (variable->slot) {
        *fetch = (struct fetch){arena_format(&site->program->arena, "$arg%u", variable->slot)};
    } else if (!variable->entry.addr) {
        site->trouble = "passed in a way that only debug data would tell";
        return false;
    } else if (!read_constant(site->program, variable, fetch) &&
               !(expression_at(site, variable, &ops, &count) &&
                 choose_piece(&ops, &count, &offset, size) &&
                 evaluate(site, ops, count, count == 1 ? variable->name : NULL, fetch))) {
        return false;
    }
    if (fetch->in_memory)
        fetch->offset = (i64)(fetch->offset + offset);
    else
        fetch->shift = 8 * offset;
    return fetch->in_memory || offset < sizeof(u64);
}

struct error *variable_locate(struct program *program, const struct point *point,
                              const struct variable *variable, u64 offset, u64 size,
                              struct fetch *fetch)
{
    struct probe_site site = {program, point};
    return locate(&site, variable, offset, size, fetch)
               ? NULL
               : variable_unreadable(program, point, variable->name, site.trouble);
}

struct error *variable_unreadable(struct program *program, const struct point *point,
                                  const char *name, const char *why)
{
    struct error *error =
        error_new("at %s, '%s' is %s", point_label(program, point), name, why ?: "optimised out");
    error->number = ENODATA;
    return error;
}

bool variable_is_readable(struct program *program, const struct point *point,
                          const struct variable *variable)
{
    struct fetch fetch;
    struct type_shape shape = type_shape(variable->type);
    bool is_whole = shape.kind == SHAPE_NUMBER || shape.kind == SHAPE_POINTER;
    return locate(&(struct probe_site){program, point}, variable, 0,
                  is_whole ? MIN(shape.size, sizeof(u64)) : 0, &fetch) &&
           fetch_text(program, &fetch, false);
}

// What lies at or above the call's own stack pointer was put there by the caller.
bool variable_awaits_prologue(const struct point *point, const struct variable *variable)
{
    Dwarf_Die entry = variable->entry, scope = point->scope;
    Dwarf_Attribute attribute;
    Dwarf_Op *ops, *base;
    size_t count;
    if (!entry.addr || !variable->is_parameter || !point->is_entry || point->is_inlined ||
        dwarf_getlocation(dwarf_attr(&entry, DW_AT_location, &attribute), &ops, &count) != 0 ||
        !count)
        return false;
    if (ops->atom != DW_OP_fbreg)
        return ops->atom >= DW_OP_breg0 && ops->atom <= DW_OP_breg31;
    return (i64)ops->number < 0 ||
           dwarf_getlocation(dwarf_attr(&scope, DW_AT_frame_base, &attribute), &base, &count) ||
           !count || base->atom != DW_OP_call_frame_cfa;
}
