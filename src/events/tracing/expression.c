// A recursive-descent parser that folds constants as it goes, since the kernel's macros leave
// hundreds of them in one format.
//
// A failure moves the parser to the end of the text and yields a stand-in, so no caller checks.
#include "events/tracing/expression.h"

#include <ctype.h>

// Bounds the recursion of both parsing and evaluation. An expanded ilog2() needs about 70.
#define DEEPEST 256

struct expression_parser {
    const char *at;
    struct arena *arena;
    const struct tracepoint *tracepoint;
    unsigned depth;
    bool failed;
};

// Longer spellings come before their prefixes.
static const struct binary {
    const char *spelling;
    enum operation operation;
    int precedence;
} binaries[] = {
    {"||", OP_LOGICAL_OR, 1}, {"&&", OP_LOGICAL_AND, 2}, {"|", OP_OR, 3},
    {"^", OP_XOR, 4},         {"&", OP_AND, 5},          {"==", OP_EQUAL, 6},
    {"!=", OP_UNEQUAL, 6},    {"<<", OP_SHIFT_LEFT, 8},  {">>", OP_SHIFT_RIGHT, 8},
    {"<=", OP_AT_MOST, 7},    {">=", OP_AT_LEAST, 7},    {"<", OP_LESS, 7},
    {">", OP_GREATER, 7},     {"+", OP_ADD, 9},          {"-", OP_SUBTRACT, 9},
    {"*", OP_MULTIPLY, 10},   {"/", OP_DIVIDE, 10},      {"%", OP_REMAINDER, 10},
};

// The kernel's helpers. Each letter is an argument: a Field's name, an Expression, a String, a
// Table of names, or the name of an Array, which stands for the array and a count of all of it.
static const struct helper {
    const char *name;
    enum operation operation;
    const char *arguments;
} helpers[] = {
    {"__get_str", OP_FIELD, "F"},
    {"__get_rel_str", OP_FIELD, "F"},
    {"__get_dynamic_array", OP_FIELD, "F"},
    {"__get_rel_dynamic_array", OP_FIELD, "F"},
    {"__get_sockaddr", OP_FIELD, "F"},
    {"__get_rel_sockaddr", OP_FIELD, "F"},
    {"__get_dynamic_array_len", OP_LENGTH, "F"},
    {"__get_rel_dynamic_array_len", OP_LENGTH, "F"},
    {"__get_bitmask", OP_BITMASK, "F"},
    {"__get_rel_bitmask", OP_BITMASK, "F"},
    {"__get_cpumask", OP_CPUMASK, "F"},
    {"__get_rel_cpumask", OP_CPUMASK, "F"},
    {"__print_flags", OP_FLAGS, "EST"},
    {"__print_flags_u64", OP_FLAGS, "EST"},
    {"__print_symbolic", OP_SYMBOLIC, "ET"},
    {"__print_symbolic_u64", OP_SYMBOLIC, "ET"},
    {"__print_hex", OP_HEX, "EE"},
    {"__print_hex_str", OP_HEX_STRING, "EE"},
    {"__print_array", OP_ARRAY, "EEE"},
    {"__print_dynamic_array", OP_ARRAY, "AE"},
    {"__builtin_expect", OP_CAST, "EE"},
};

static const struct expression *parse_expression(struct expression_parser *parser);
static const struct expression *parse_unary(struct expression_parser *parser);

static const struct expression *fail(struct expression_parser *parser)
{
    static const struct expression stand_in = {.operation = OP_NUMBER};
    parser->failed = true;
    parser->at = "";
    return &stand_in;
}

static char peek(struct expression_parser *parser)
{
    while (isspace((u8)*parser->at))
        parser->at++;
    return *parser->at;
}

static bool accept(struct expression_parser *parser, const char *token)
{
    bool found = peek(parser) == *token && starts_with(parser->at, token);
    parser->at += found ? strlen(token) : 0;
    return found;
}

static void expect(struct expression_parser *parser, const char *token)
{
    if (!accept(parser, token))
        fail(parser);
}

static const char *parse_word(struct expression_parser *parser)
{
    peek(parser);
    const char *start = parser->at;
    while (is_word_character(*parser->at))
        parser->at++;
    return arena_copy(parser->arena, start, parser->at - start);
}

// Joins adjacent literals.
static const char *parse_string(struct expression_parser *parser)
{
    autobuffer struct buffer text = {0};
    expect(parser, "\"");
    do {
        const char *end = parser->at;
        while (*end && *end != '"')
            end += end[0] == '\\' && end[1] ? 2 : 1;
        put_bytes(&text, parser->at, end - parser->at);
        parser->at = end;
        expect(parser, "\"");
    } while (accept(parser, "\""));
    return arena_strdup(parser->arena, buffer_string(&text));
}

static const struct trace_field *parse_field(struct expression_parser *parser)
{
    const struct trace_field *field = tracepoint_field(parser->tracepoint, parse_word(parser));
    if (!field)
        fail(parser);
    return field;
}

static const struct expression *node(struct expression_parser *parser, struct expression made)
{
    bool is_constant = made.operation >= OP_CAST;
    for (size_t i = 0; i < ARRAY_SIZE(made.operands) && made.operands[i]; i++) {
        is_constant &= made.operands[i]->operation == OP_NUMBER;
        made.height = MAX(made.height, made.operands[i]->height + 1);
    }
    if (parser->failed || made.height > DEEPEST)
        return fail(parser);
    if (made.operation == OP_CHOOSE && made.operands[0]->operation == OP_NUMBER)
        return made.operands[made.operands[0]->number ? 1 : 2];
    if (is_constant)
        made =
            (struct expression){OP_NUMBER, .number = expression_value(&made, &(struct bytes){0})};
    return arena_copy(parser->arena, &made, sizeof made);
}

static const struct expression *number(struct expression_parser *parser, u64 value)
{
    return node(parser, (struct expression){OP_NUMBER, .number = value});
}

static const struct expression *combine(struct expression_parser *parser, enum operation operation,
                                        const struct expression *a, const struct expression *b)
{
    return node(parser, (struct expression){operation, .operands = {a, b}});
}

// `, {1, "ONE"}, {2, "TWO"}`. An enumerator that the kernel left as a name gets the value -1.
static const struct value_name *parse_table(struct expression_parser *parser)
{
    const struct value_name *first = NULL, **link = &first;
    while (accept(parser, ",") && accept(parser, "{")) {
        if (accept(parser, "}"))
            continue;
        const struct expression *value = parse_expression(parser);
        expect(parser, ",");
        const struct expression *name = parse_expression(parser);
        expect(parser, "}");
        struct value_name *entry = arena_alloc(parser->arena, sizeof *entry);
        *entry = (struct value_name){.value = value->text ? UINT64_MAX : value->number,
                                     .name = name->text ?: "0"};
        *link = entry;
        link = &entry->next;
    }
    return first;
}

static const struct expression *parse_call(struct expression_parser *parser, const char *name)
{
    const struct helper *helper = helpers;
    while (!streq(helper->name, name))
        if (++helper == helpers + ARRAY_SIZE(helpers))
            return fail(parser);
    struct expression call = {helper->operation, .number = sizeof(u64)};
    const struct expression **operand = call.operands;
    for (size_t i = 0; helper->arguments[i]; i++) {
        char kind = helper->arguments[i];
        if (i > 0 && kind != 'T')
            expect(parser, ",");
        if (kind == 'F') {
            call.field = parse_field(parser);
        } else if (kind == 'A') {
            *operand++ = node(parser, (struct expression){OP_FIELD, .field = parse_field(parser)});
            *operand++ = number(parser, UINT64_MAX);
        } else if (kind == 'E') {
            *operand++ = parse_expression(parser);
        } else if (kind == 'S') {
            call.text = parse_string(parser);
        } else {
            call.names = parse_table(parser);
        }
    }
    expect(parser, ")");
    return node(parser, call);
}

// Reads what may be a type, and the ")" after it; or returns NULL and reads nothing.
static const char *parse_type(struct expression_parser *parser)
{
    peek(parser);
    const char *start = parser->at, *end = start;
    while (is_word_character(*end) || *end == ' ')
        end++;
    end += strspn(end, "* ");
    if (*end != ')' || !is_word_character(*start) || isdigit((u8)*start) ||
        starts_with(start, "REC)"))
        return NULL;
    parser->at = end + 1;
    while (end[-1] == ' ')
        end--;
    return arena_copy(parser->arena, start, end - start);
}

static unsigned size_of_type(const struct expression_parser *parser, const char *type)
{
    return c_type_size(type, parser->tracepoint->set->long_size);
}

static const struct expression *parse_sizeof(struct expression_parser *parser)
{
    const char *type = parse_type(parser);
    if (type)
        return size_of_type(parser, type) ? number(parser, size_of_type(parser, type))
                                          : fail(parser);
    const struct expression *operand = parse_expression(parser);
    expect(parser, ")");
    return operand->operation == OP_FIELD ? number(parser, operand->field->size) : fail(parser);
}

// After a "(". Typedefs are unknown here, so `(name)` is a cast if an operand follows it.
static const struct expression *parse_parenthesised(struct expression_parser *parser)
{
    const char *start = parser->at, *type = parse_type(parser);
    if (type) {
        unsigned size = size_of_type(parser, type);
        char next = peek(parser);
        if (size || is_word_character(next) || next == '(' || next == '~')
            return node(parser, (struct expression){OP_CAST, .number = size ?: sizeof(u64),
                                                    .operands = {parse_unary(parser)}});
    }
    parser->at = start;
    const struct expression *inner = parse_expression(parser);
    expect(parser, ")");
    return inner;
}

static const struct expression *parse_primary(struct expression_parser *parser)
{
    if (accept(parser, "REC->") || accept(parser, "(REC)->"))
        return node(parser, (struct expression){OP_FIELD, .field = parse_field(parser)});
    if (accept(parser, "("))
        return parse_parenthesised(parser);
    if (peek(parser) == '"')
        return node(parser, (struct expression){OP_NUMBER, .text = parse_string(parser)});
    if (accept(parser, "'") && *parser->at) {
        u8 character = *parser->at++;
        expect(parser, "'");
        return number(parser, character);
    }
    const char *word = parse_word(parser);
    if (!*word)
        return fail(parser);
    if (isdigit((u8)*word))
        return number(parser, strtoull(word, NULL, 0));
    if (accept(parser, "("))
        return streq(word, "sizeof") ? parse_sizeof(parser) : parse_call(parser, word);
    return node(parser, (struct expression){OP_NUMBER, .text = word});
}

// A fixed place in a fixed array is a field like any other, and as quick to read.
static const struct expression *element(struct expression_parser *parser,
                                        const struct trace_field *array,
                                        const struct expression *index)
{
    if (array->place != TRACE_FIXED || index->operation != OP_NUMBER || index->number > UINT16_MAX)
        return node(parser, (struct expression){OP_ELEMENT, .field = array, .operands = {index}});
    struct trace_field *field = arena_copy(parser->arena, array, sizeof *array);
    field->kind = TRACE_INTEGER;
    field->size = array->element_size;
    field->offset += index->number * field->size;
    return node(parser, (struct expression){OP_FIELD, .field = field});
}

static const struct expression *parse_postfix(struct expression_parser *parser)
{
    const struct expression *array = parse_primary(parser);
    if (!accept(parser, "["))
        return array;
    while (array->operation == OP_CAST)
        array = array->operands[0];
    const struct expression *index = parse_expression(parser);
    expect(parser, "]");
    return array->operation == OP_FIELD ? element(parser, array->field, index) : fail(parser);
}

static const struct expression *parse_unary(struct expression_parser *parser)
{
    const struct expression *result;
    if (++parser->depth > DEEPEST)
        result = fail(parser);
    else if (accept(parser, "-"))
        result = combine(parser, OP_MULTIPLY, parse_unary(parser), number(parser, UINT64_MAX));
    else if (accept(parser, "~"))
        result = combine(parser, OP_XOR, parse_unary(parser), number(parser, UINT64_MAX));
    else if (accept(parser, "!"))
        result = combine(parser, OP_EQUAL, parse_unary(parser), number(parser, 0));
    else if (accept(parser, "+") || accept(parser, "&"))
        result = parse_unary(parser); // %pI4 and its kin take a field's address
    else
        result = parse_postfix(parser);
    parser->depth--;
    return result;
}

static const struct binary *peek_binary(struct expression_parser *parser)
{
    char first = peek(parser);
    for (size_t i = 0; i < ARRAY_SIZE(binaries); i++)
        if (first == *binaries[i].spelling && starts_with(parser->at, binaries[i].spelling))
            return &binaries[i];
    return NULL;
}

// Takes the operators that bind tighter than `precedence`.
static const struct expression *parse_binary(struct expression_parser *parser, int precedence)
{
    const struct expression *left = parse_unary(parser);
    for (const struct binary *next;
         (next = peek_binary(parser)) && next->precedence > precedence;) {
        expect(parser, next->spelling);
        left = combine(parser, next->operation, left, parse_binary(parser, next->precedence));
    }
    return left;
}

static const struct expression *parse_expression(struct expression_parser *parser)
{
    const struct expression *condition = parse_binary(parser, 0);
    if (!accept(parser, "?"))
        return condition;
    struct expression choice = {OP_CHOOSE, .operands = {condition}};
    parser->depth++;
    choice.operands[1] = parse_expression(parser);
    expect(parser, ":");
    choice.operands[2] = parse_expression(parser);
    parser->depth--;
    return node(parser, choice);
}

bool expressions_parse(struct arena *arena, const struct tracepoint *tracepoint, const char *text,
                       expression_vec *list)
{
    struct expression_parser parser = {.at = text, .arena = arena, .tracepoint = tracepoint};
    do
        vec_push(list, parse_expression(&parser));
    while (accept(&parser, ","));
    return !parser.failed && !peek(&parser);
}
