// The C expressions that follow a print format, such as `REC->state & 3 ? "busy" : "idle"`.
//
// They are evaluated as perf evaluates them, so that both show the same text: in unsigned 64-bit
// arithmetic, with no sign extension, and with 0 for the kernel's own variables and enumerators.
#pragma once

#include "events/tracing/format.h"

enum operation {
    OP_NUMBER,  // `number`, and `text` if it was a name or a string
    OP_FIELD,   // REC->field, __get_str(field), __get_dynamic_array(field)
    OP_LENGTH,  // __get_dynamic_array_len(field)
    OP_BITMASK, // __get_bitmask(field)
    OP_CPUMASK, // __get_cpumask(field)

    OP_FLAGS,      // __print_flags(0, text, names)
    OP_SYMBOLIC,   // __print_symbolic(0, names)
    OP_HEX,        // __print_hex(0, 1)
    OP_HEX_STRING, // __print_hex_str(0, 1)
    OP_ARRAY,      // __print_array(0, 1, 2)
    OP_ELEMENT,    // field[0]

    // From here on, the value depends on the operands alone.
    OP_CAST, // keeps `number` bytes
    OP_CHOOSE,
    OP_LOGICAL_OR,
    OP_LOGICAL_AND,
    OP_OR,
    OP_XOR,
    OP_AND,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_REMAINDER,
};

struct value_name {
    u64 value;
    const char *name;
    const struct value_name *next;
};

struct expression {
    enum operation operation;
    unsigned height;
    u64 number;
    const char *text;
    const struct trace_field *field;
    const struct value_name *names;
    const struct expression *operands[3];
};

typedef VEC(const struct expression *) expression_vec;

// Parses a list of expressions with commas between them. Strings keep their backslashes.
MUST_CHECK bool expressions_parse(struct arena *arena, const struct tracepoint *tracepoint,
                                  const char *text, expression_vec *list);

// The part of expression_value() that is not worth inlining.
u64 expression_compute(const struct expression *expression, const struct bytes *raw);

// What lies outside the sample, a division by zero and anything that is not a number are 0.
static inline u64 expression_value(const struct expression *expression, const struct bytes *raw)
{
    if (likely(expression->operation == OP_FIELD))
        return integer_at(*raw, expression->field->offset, expression->field->size);
    return expression_compute(expression, raw);
}

// The contents of the field that an expression names, under any casts; overrun if it names none.
struct bytes expression_bytes(const struct expression *expression, const struct bytes *raw);
