// One interface to the types of variables, whether DWARF or the kernel's BTF describes them.
#pragma once

#include "probes/entries.h"

// Zeroed, it is void.
struct variable_type {
    Dwarf_Die entry;
    unsigned dimension; // of a DWARF array: how many are already indexed
    const struct btf *btf;
    u32 id;
};

enum type_shape_kind {
    SHAPE_VOID,
    SHAPE_NUMBER,
    SHAPE_POINTER,
    SHAPE_ARRAY,
    SHAPE_STRUCTURE
};

// What a type comes to, under its typedefs and qualifiers.
struct type_shape {
    enum type_shape_kind kind;
    u64 size;
    bool is_signed, is_float;
    struct variable_type element; // what it points to or is an array of
};

struct member {
    const char *name;
    struct variable_type type;
    u64 bit_offset;
    u32 bit_size; // 0 unless it is a bit field
};

typedef VEC(struct member) member_vec;

// The type of a variable or a member, or what a function returns.
struct variable_type type_of_entry(Dwarf_Die *entry);
struct type_shape type_shape(struct variable_type type);
// Appends a structure's members, with those of its bases and its unnamed parts.
void type_members(struct program *program, struct variable_type type, member_vec *members);
// "struct file*", as perf writes it.
const char *type_name(struct program *program, struct variable_type type);
