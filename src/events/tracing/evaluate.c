#include "events/tracing/expression.h"

static u64 calculate(enum operation operation, u64 a, u64 b)
{
    // clang-format off
    switch (operation) {
    case OP_LOGICAL_OR:  return a || b;
    case OP_LOGICAL_AND: return a && b;
    case OP_OR:          return a | b;
    case OP_XOR:         return a ^ b;
    case OP_AND:         return a & b;
    case OP_EQUAL:       return a == b;
    case OP_UNEQUAL:     return a != b;
    case OP_LESS:        return a < b;
    case OP_AT_MOST:     return a <= b;
    case OP_GREATER:     return a > b;
    case OP_AT_LEAST:    return a >= b;
    case OP_SHIFT_LEFT:  return a << b % 64;
    case OP_SHIFT_RIGHT: return a >> b % 64;
    case OP_ADD:         return a + b;
    case OP_SUBTRACT:    return a - b;
    case OP_MULTIPLY:    return a * b;
    case OP_DIVIDE:      return b ? a / b : 0;
    case OP_REMAINDER:   return b ? a % b : 0;
    default:             return 0;
    }
    // clang-format on
}

// A string's length counts its NUL, so it is not that of trace_field_bytes().
static u64 dynamic_length(const struct trace_field *field, const struct bytes *raw)
{
    bool is_inside = !trace_field_bytes(field, *raw).overrun;
    return is_inside ? integer_at(*raw, field->offset, field->size) >> 16 & 0xffff : 0;
}

static u64 element(const struct trace_field *field, u64 index, const struct bytes *raw)
{
    u64 offset = index * field->element_size;
    if (field->place == TRACE_FIXED)
        return integer_at(*raw, field->offset + offset, field->element_size);
    return integer_at(trace_field_bytes(field, *raw), offset, field->element_size);
}

u64 expression_compute(const struct expression *expression, const struct bytes *raw)
{
    const struct expression *const *operands = expression->operands;
    const struct trace_field *field = expression->field;
    switch (expression->operation) {
    case OP_NUMBER:
        return expression->number;
    case OP_LENGTH:
        return dynamic_length(field, raw);
    case OP_ELEMENT:
        return element(field, expression_value(operands[0], raw), raw);
    case OP_CAST:
        return zero_extend(expression_value(operands[0], raw), expression->number);
    case OP_CHOOSE:
        return expression_value(operands[expression_value(operands[0], raw) ? 1 : 2], raw);
    case OP_LOGICAL_OR ... OP_REMAINDER:
        return calculate(expression->operation, expression_value(operands[0], raw),
                         expression_value(operands[1], raw));
    default:
        return 0;
    }
}

struct bytes expression_bytes(const struct expression *expression, const struct bytes *raw)
{
    while (expression->operation == OP_CAST)
        expression = expression->operands[0];
    const struct trace_field *field = expression->field;
    if (!field)
        return (struct bytes){.overrun = true};
    // All of it, even if it is declared as text: a MAC address in a char[6] may hold a NUL.
    struct trace_field whole = *field;
    whole.kind = TRACE_ARRAY;
    return trace_field_bytes(&whole, *raw);
}
