#include "probes/types.h"

#include <bpf/btf.h>

enum {
    DEPTH_MAX = 32,
    MEMBERS_MAX = 1 << 16
};

// ---- DWARF

struct variable_type type_of_entry(Dwarf_Die *entry)
{
    struct variable_type type = {0};
    return entry_follow(entry, DW_AT_type, &type.entry) ? type : (struct variable_type){0};
}

static bool peel(struct variable_type *type)
{
    if (!type->entry.addr || dwarf_peel_type(&type->entry, &type->entry) != 0)
        return false;
    entry_follow(&type->entry, DW_AT_signature, &type->entry);
    return true;
}

static bool is_pointer_tag(int tag)
{
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type;
}

// One entry describes all the dimensions of an array.
static struct type_shape array_shape(struct variable_type type)
{
    struct type_shape shape = {SHAPE_ARRAY, .element = type_of_entry(&type.entry)};
    Dwarf_Word size = 0;
    if (shape.element.entry.addr)
        dwarf_aggregate_size(&shape.element.entry, &size);
    unsigned dimensions = 0;
    Dwarf_Die range;
    each_child (&range, &type.entry)
        if (dimensions++ >= type.dimension)
            size *=
                entry_number(&range, DW_AT_count, entry_number(&range, DW_AT_upper_bound, -1) + 1);
    shape.size = size;
    if (++type.dimension < dimensions)
        shape.element = type;
    return shape;
}

static struct type_shape dwarf_shape(struct variable_type type)
{
    if (!peel(&type))
        return (struct type_shape){SHAPE_VOID};
    int tag = dwarf_tag(&type.entry);
    if (tag == DW_TAG_array_type)
        return array_shape(type);
    Dwarf_Word size = 0;
    dwarf_aggregate_size(&type.entry, &size);
    if (is_pointer_tag(tag))
        return (struct type_shape){SHAPE_POINTER, size, .element = type_of_entry(&type.entry)};
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type)
        return (struct type_shape){SHAPE_STRUCTURE, size};
    if (tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type)
        return (struct type_shape){SHAPE_VOID};
    struct variable_type underlying = type_of_entry(&type.entry);
    u64 encoding =
        entry_number(peel(&underlying) ? &underlying.entry : &type.entry, DW_AT_encoding, 0);
    return (struct type_shape){SHAPE_NUMBER, size,
                               encoding == DW_ATE_signed || encoding == DW_ATE_signed_char,
                               encoding == DW_ATE_float};
}

// False for a static member, and for a virtual base, whose place is only known at run time.
static bool place_member(Dwarf_Die *entry, struct member *member)
{
    bool has_offset = dwarf_hasattr(entry, DW_AT_data_member_location);
    u64 bytes = entry_number(entry, DW_AT_data_member_location, UINT64_MAX);
    if (dwarf_hasattr(entry, DW_AT_declaration) || (has_offset && bytes == UINT64_MAX))
        return false;
    member->bit_size = entry_number(entry, DW_AT_bit_size, 0);
    member->bit_offset = has_offset ? 8 * bytes : entry_number(entry, DW_AT_data_bit_offset, 0);
    if (dwarf_hasattr(entry, DW_AT_bit_offset)) // the older form, which counts from the top bit
        member->bit_offset +=
            8 * entry_number(entry, DW_AT_byte_size, dwarf_shape(member->type).size) -
            entry_number(entry, DW_AT_bit_offset, 0) - member->bit_size;
    return true;
}

static void dwarf_members(struct program *program, struct variable_type type, member_vec *members)
{
    if (!peel(&type))
        return;
    const char *name = dwarf_diename(&type.entry);
    if (dwarf_hasattr(&type.entry, DW_AT_declaration) &&
        !(name && find_definition(program, dwarf_tag(&type.entry), name, &type.entry)))
        return;
    Dwarf_Die child;
    each_child (&child, &type.entry) {
        int tag = dwarf_tag(&child);
        struct member member = {dwarf_diename(&child), type_of_entry(&child)};
        if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) && place_member(&child, &member))
            vec_push(members, member);
    }
}

static void put_dwarf_name(struct buffer *out, struct variable_type type, int depth)
{
    if (!type.entry.addr || depth > DEPTH_MAX) {
        put_text(out, "void");
        return;
    }
    int tag = dwarf_tag(&type.entry);
    const char *name = dwarf_diename(&type.entry);
    const char *keyword = tag == DW_TAG_structure_type     ? "struct "
                          : tag == DW_TAG_union_type       ? "union "
                          : tag == DW_TAG_enumeration_type ? "enum "
                                                           : "";
    if (name || *keyword || tag == DW_TAG_class_type) {
        put_format(out, "%s%s", keyword, name ?: "(unnamed)");
    } else if (tag == DW_TAG_subroutine_type) {
        put_text(out, "(function_type)");
    } else {
        put_dwarf_name(out, type_of_entry(&type.entry), depth + 1);
        put_text(out, tag == DW_TAG_array_type ? "[]" : is_pointer_tag(tag) ? "*" : "");
    }
}

// ---- BTF

static struct variable_type btf_sibling(struct variable_type type, u32 id)
{
    return (struct variable_type){.btf = type.btf, .id = id};
}

static const struct btf_type *btf_peeled(struct variable_type type)
{
    int id = btf__resolve_type(type.btf, type.id);
    return btf__type_by_id(type.btf, MAX(id, 0));
}

static struct type_shape btf_shape(struct variable_type type)
{
    const struct btf_type *bare = btf_peeled(type);
    i64 size = btf__resolve_size(type.btf, type.id);
    struct type_shape shape = {.size = MAX(size, 0)};
    if (btf_is_ptr(bare)) {
        shape.kind = SHAPE_POINTER;
        shape.element = btf_sibling(type, bare->type);
    } else if (btf_is_array(bare)) {
        shape.kind = SHAPE_ARRAY;
        shape.element = btf_sibling(type, btf_array(bare)->type);
    } else if (btf_is_composite(bare)) {
        shape.kind = SHAPE_STRUCTURE;
    } else if (btf_is_int(bare) || btf_is_any_enum(bare)) {
        shape.kind = SHAPE_NUMBER;
        shape.is_signed =
            btf_is_int(bare) ? btf_int_encoding(bare) & BTF_INT_SIGNED : btf_kflag(bare);
    }
    return shape;
}

static void btf_list_members(struct variable_type type, member_vec *members)
{
    const struct btf_type *bare = btf_peeled(type);
    for (u32 i = 0; btf_is_composite(bare) && i < btf_vlen(bare); i++) {
        const struct btf_member *member = btf_members(bare) + i;
        vec_push(members,
                 (struct member){member->name_off ? btf__name_by_offset(type.btf, member->name_off)
                                                  : NULL,
                                 btf_sibling(type, member->type), btf_member_bit_offset(bare, i),
                                 btf_member_bitfield_size(bare, i)});
    }
}

static void put_btf_name(struct buffer *out, struct variable_type type)
{
    const struct btf_type *own = btf__type_by_id(type.btf, type.id);
    if (btf_is_ptr(own) || btf_is_mod(own) || btf_is_array(own)) {
        put_btf_name(out, btf_sibling(type, btf_is_array(own) ? btf_array(own)->type : own->type));
        put_text(out, btf_is_ptr(own) ? "*" : btf_is_array(own) ? "[]" : "");
    } else if (btf_is_void(own) || btf_is_func_proto(own)) {
        put_text(out, btf_is_void(own) ? "void" : "(function_type)");
    } else {
        put_format(out, "%s%s",
                   btf_is_struct(own) || btf_is_fwd(own) ? "struct "
                   : btf_is_union(own)                   ? "union "
                   : btf_is_any_enum(own)                ? "enum "
                                                         : "",
                   own->name_off ? btf__name_by_offset(type.btf, own->name_off) : "(unnamed)");
    }
}

// ---- Either

struct type_shape type_shape(struct variable_type type)
{
    return type.btf ? btf_shape(type) : dwarf_shape(type);
}

// A structure's own members come first, since they hide those of its bases.
static void add_members(struct program *program, struct variable_type type, u64 base, int depth,
                        member_vec *members, size_t *budget)
{
    autovec member_vec own = {0};
    if (type.btf)
        btf_list_members(type, &own);
    else
        dwarf_members(program, type, &own);
    *budget -= MIN(*budget, own.count);
    vec_each (member, &own) {
        member->bit_offset += base;
        if (member->name)
            vec_push(members, *member);
    }
    vec_each (member, &own)
        if (!member->name && depth < DEPTH_MAX && *budget)
            add_members(program, member->type, member->bit_offset, depth + 1, members, budget);
}

void type_members(struct program *program, struct variable_type type, member_vec *members)
{
    add_members(program, type, 0, 0, members, &(size_t){MEMBERS_MAX});
}

const char *type_name(struct program *program, struct variable_type type)
{
    autobuffer struct buffer name = {0};
    if (type.btf)
        put_btf_name(&name, type);
    else
        put_dwarf_name(&name, type, 0);
    return arena_strdup(&program->arena, buffer_string(&name));
}
