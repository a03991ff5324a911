#include "events/formula.h"

#include "base/buffer.h"

#include <ctype.h>
#include <math.h>

static double operate(char operation, double a, double b)
{
    if (isnan(a) || isnan(b))
        return NAN;
    switch (operation) {
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    case '/':
        return b != 0 ? a / b : NAN;
    case '%':
        return fmod(trunc(a), trunc(b));
    case '<':
        return a < b;
    case '>':
        return a > b;
    case '&':
        return a != 0 && b != 0;
    case '|':
        return a != 0 || b != 0;
    case '^':
        return (a != 0) != (b != 0);
    case STEP_MIN:
        return MIN(a, b);
    case STEP_MAX:
        return MAX(a, b);
    default:
        return b != 0 ? a / b : 0;
    }
}

double formula_evaluate(const struct formula_step *steps, size_t count, const double *operands)
{
    autofree double *values = xcalloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        const struct formula_step *step = &steps[i];
        if (step->operation == STEP_NUMBER)
            values[i] = step->number;
        else if (step->operation == STEP_OPERAND)
            values[i] = operands[step->left];
        else if (step->operation != STEP_CHOICE)
            values[i] = operate(step->operation, values[step->left], values[step->right]);
        else if (isnan(values[step->condition]))
            values[i] = NAN;
        else
            values[i] = values[values[step->condition] != 0 ? step->left : step->right];
    }
    return values[count - 1];
}

// ---- Building

static u32 add_step(struct formula_builder *builder, struct formula_step step)
{
    vec_push(&builder->steps, step);
    return builder->steps.count - 1;
}

u32 formula_number(struct formula_builder *builder, double number)
{
    return add_step(builder, (struct formula_step){STEP_NUMBER, .number = number});
}

u32 formula_operand(struct formula_builder *builder, u32 operand)
{
    return add_step(builder, (struct formula_step){STEP_OPERAND, operand});
}

static u32 combine(struct formula_builder *builder, char operation, u32 left, u32 right)
{
    const struct formula_step *a = &builder->steps.items[left], *b = &builder->steps.items[right];
    return a->operation == STEP_NUMBER && b->operation == STEP_NUMBER
               ? formula_number(builder, operate(operation, a->number, b->number))
               : add_step(builder, (struct formula_step){operation, left, right});
}

static bool is_leaf(const struct formula_step *step)
{
    return step->operation == STEP_NUMBER || step->operation == STEP_OPERAND;
}

void formula_prune(struct formula_builder *builder, u32 result)
{
    struct formula_step *steps = builder->steps.items;
    autofree u32 *places = xcalloc(result + 1, sizeof *places); // at first, whether it is needed
    places[result] = true;
    for (u32 i = result + 1; i-- > 0;)
        if (places[i] && !is_leaf(&steps[i]))
            places[steps[i].left] = places[steps[i].right] =
                places[steps[i].operation == STEP_CHOICE ? steps[i].condition : i] = true;
    builder->steps.count = 0;
    for (u32 i = 0; i <= result; i++) {
        if (!places[i])
            continue;
        struct formula_step step = steps[i];
        if (!is_leaf(&step))
            step = (struct formula_step){step.operation, places[step.left], places[step.right],
                                         places[step.condition]};
        places[i] = add_step(builder, step);
    }
}

// ---- Parsing

struct formula_parser {
    struct formula_builder *builder;
    const char *at;
};

static struct error *parse_choice(struct formula_parser *parser, u32 *step);

static bool is_in_name(char c)
{
    return isalnum((u8)c) || (c && strchr("_.:@?\\", c));
}

static bool take_word(struct formula_parser *parser, const char *word)
{
    parser->at += strspn(parser->at, " \t\r\n");
    size_t length = strlen(word);
    if (!starts_with(parser->at, word) || (isalpha((u8)*word) && is_in_name(parser->at[length])))
        return false;
    parser->at += length;
    return true;
}

static struct error *expect(struct formula_parser *parser, const char *word)
{
    return take_word(parser, word) ? NULL
                                   : error_new("'%s' is missing before '%.20s'", word, parser->at);
}

// A backslash keeps the next character, and an '@' stands for the slash of an event's terms.
static char *take_name(struct formula_parser *parser)
{
    struct buffer name = {0};
    if (take_word(parser, "#"))
        put_char(&name, '#');
    for (; is_in_name(*parser->at); parser->at++)
        if (*parser->at == '\\' && parser->at[1])
            put_char(&name, *++parser->at);
        else
            put_char(&name, (char)(*parser->at == '@' ? '/' : *parser->at));
    return buffer_take(&name);
}

static struct error *parse_call(struct formula_parser *parser, const char *function, u32 *step)
{
    int operation = streq(function, "min")       ? STEP_MIN
                    : streq(function, "max")     ? STEP_MAX
                    : streq(function, "d_ratio") ? STEP_RATIO
                                                 : 0;
    if (operation) {
        u32 left, right;
        TRY(parse_choice(parser, &left) ?: expect(parser, ",") ?: parse_choice(parser, &right));
        *step = combine(parser->builder, (char)operation, left, right);
    } else {
        autofree char *name = take_name(parser);
        TRY(parser->builder->resolve(parser->builder, function, name, step));
    }
    return expect(parser, ")");
}

static struct error *parse_primary(struct formula_parser *parser, u32 *step)
{
    if (take_word(parser, "("))
        return parse_choice(parser, step) ?: expect(parser, ")");
    char *end;
    double number = strtod(parser->at, &end);
    if ((isdigit((u8)*parser->at) || *parser->at == '.') && end > parser->at && !is_in_name(*end)) {
        parser->at = end;
        *step = formula_number(parser->builder, number);
        return NULL;
    }
    autofree char *name = take_name(parser);
    if (!*name)
        return error_new("a number or a name is missing before '%.20s'", parser->at);
    return take_word(parser, "(") ? parse_call(parser, name, step)
                                  : parser->builder->resolve(parser->builder, NULL, name, step);
}

static struct error *parse_operators(struct formula_parser *parser, size_t level, u32 *step)
{
    static const char *const levels[] = {"|", "^", "&", "<>", "+-", "*/%"}; // loosest first
    struct formula_builder *builder = parser->builder;
    if (builder->steps.count > FORMULA_STEPS_MAX)
        return error_new("it has more than %d steps", FORMULA_STEPS_MAX);
    if (level == ARRAY_SIZE(levels)) {
        bool is_negative = false;
        while (take_word(parser, "-"))
            is_negative = !is_negative;
        TRY(parse_primary(parser, step));
        *step = is_negative ? combine(builder, '-', formula_number(builder, 0), *step) : *step;
        return NULL;
    }
    TRY(parse_operators(parser, level + 1, step));
    while (take_word(parser, "") && *parser->at && strchr(levels[level], *parser->at)) {
        char operation = *parser->at++;
        u32 right;
        TRY(parse_operators(parser, level + 1, &right));
        *step = combine(builder, operation, *step, right);
    }
    return NULL;
}

static struct error *parse_branches(struct formula_parser *parser, u32 *step)
{
    u32 condition, otherwise;
    TRY(parse_operators(parser, 0, step));
    if (!take_word(parser, "if"))
        return NULL;
    TRY(parse_operators(parser, 0, &condition) ?: expect(parser, "else"));
    TRY(parse_choice(parser, &otherwise));
    const struct formula_step *known = &parser->builder->steps.items[condition];
    *step = known->operation != STEP_NUMBER || isnan(known->number)
                ? add_step(parser->builder,
                           (struct formula_step){STEP_CHOICE, *step, otherwise, condition})
            : known->number != 0 ? *step
                                 : otherwise;
    return NULL;
}

static struct error *parse_choice(struct formula_parser *parser, u32 *step)
{
    if (parser->builder->depth == FORMULA_DEPTH_MAX)
        return error_new("it refers to itself, or is nested more than %d deep", FORMULA_DEPTH_MAX);
    parser->builder->depth++;
    struct error *error = parse_branches(parser, step);
    parser->builder->depth--;
    return error;
}

struct error *formula_parse(struct formula_builder *builder, const char *text, u32 *step)
{
    struct formula_parser parser = {builder, text};
    TRY(parse_choice(&parser, step));
    return take_word(&parser, "") && *parser.at ? error_new("'%.20s' is not understood", parser.at)
                                                : NULL;
}
