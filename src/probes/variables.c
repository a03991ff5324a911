#include "probes/variables.h"

#include <bpf/btf.h>

// ---- From DWARF

static bool has_variable(const variable_vec *variables, size_t from, const char *name)
{
    for (size_t i = from; i < variables->count; i++)
        if (streq(variables->items[i].name, name))
            return true;
    return false;
}

static struct variable variable_of(Dwarf_Die *entry)
{
    return (struct variable){dwarf_diename(entry), type_of_entry(entry),
                             dwarf_tag(entry) == DW_TAG_formal_parameter, *entry};
}

static void add_declared(Dwarf_Die *scope, size_t from, variable_vec *variables)
{
    Dwarf_Die child;
    each_child (&child, scope) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_formal_parameter || tag == DW_TAG_variable) && dwarf_diename(&child) &&
            !dwarf_hasattr(&child, DW_AT_declaration) &&
            !has_variable(variables, from, dwarf_diename(&child)))
            vec_push(variables, variable_of(&child));
    }
}

// A copy need not repeat its original's static variables, nor those that it has no use for.
static void add_scope(Dwarf_Die *scope, u64 address, int depth, variable_vec *variables)
{
    Dwarf_Die other;
    size_t from = variables->count;
    add_declared(scope, from, variables);
    if (entry_follow(scope, DW_AT_abstract_origin, &other))
        add_declared(&other, from, variables);
    each_child (&other, scope)
        if (entry_is_block(&other) && depth < NESTING_MAX && dwarf_haspc(&other, address) > 0)
            add_scope(&other, address, depth + 1, variables);
}

static void add_global(Dwarf_Die *entry, Dwarf_Die *function, void *variables)
{
    if (dwarf_tag(entry) == DW_TAG_variable && dwarf_diename(entry))
        vec_push((variable_vec *)variables, variable_of(entry));
}

void variables_of_unit(struct point *point, variable_vec *variables)
{
    Dwarf_Die unit;
    if (point->scope.addr && dwarf_diecu(&point->scope, &unit, NULL, NULL))
        unit_visit(&unit, add_global, variables);
}

bool variable_find_global(struct program *program, struct point *point, const char *name,
                          struct variable *variable)
{
    autovec variable_vec globals = {0};
    variables_of_unit(point, &globals);
    struct variable *declared = NULL;
    vec_each (global, &globals) {
        if (!streq(global->name, name))
            continue;
        *variable = *(declared = global);
        if (!dwarf_hasattr(&global->entry, DW_AT_declaration))
            return true;
    }
    Dwarf_Die entry;
    if (!find_definition(program, DW_TAG_variable, name, &entry))
        return declared;
    *variable = variable_of(&entry);
    return true;
}

// ---- From BTF

// A specialised copy such as f.isra.0 has other parameters than those that BTF gives for f.
static const struct btf_type *prototype_of(struct program *program, const struct point *point)
{
    const struct btf *btf = program_btf(program);
    int id = btf && point->is_entry && point->symbol
                 ? btf__find_by_name_kind(btf, point->symbol->name, BTF_KIND_FUNC)
                 : -1;
    return id > 0 ? btf__type_by_id(btf, btf__type_by_id(btf, id)->type) : NULL;
}

// After a structure that is passed by value, it is no longer plain which register comes next.
static void add_parameters(const struct btf *btf, const struct btf_type *prototype,
                           variable_vec *variables)
{
    bool is_plain = btf__resolve_size(btf, prototype->type) <= 2 * (i64)sizeof(u64);
    for (u32 i = 0; i < btf_vlen(prototype); i++) {
        const struct btf_param *parameter = btf_params(prototype) + i;
        struct variable_type type = {.btf = btf, .id = parameter->type};
        is_plain &= type_shape(type).size <= sizeof(u64);
        if (parameter->name_off)
            vec_push(variables, (struct variable){btf__name_by_offset(btf, parameter->name_off),
                                                  type, true, .slot = is_plain ? i + 1 : 0});
    }
}

// ---- From either

struct error *variables_at(struct program *program, struct point *point, variable_vec *variables)
{
    if (point_find_scope(program, point)) {
        add_scope(&point->scope, point->address, 0, variables);
        return NULL;
    }
    const struct btf_type *prototype = prototype_of(program, point);
    if (!prototype)
        return program_lacks_dwarf(program, "variables");
    add_parameters(program_btf(program), prototype, variables);
    return NULL;
}

struct variable_type returned_type(struct program *program, struct point *point)
{
    if (point_find_scope(program, point))
        return type_of_entry(&point->scope);
    const struct btf_type *prototype = prototype_of(program, point);
    return prototype ? (struct variable_type){.btf = program_btf(program), .id = prototype->type}
                     : (struct variable_type){0};
}
