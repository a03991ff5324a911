#include "events/tracing/print.h"

#include <ctype.h>

struct compiler {
    const char *at;
    expression_vec arguments;
    size_t used;
    bool failed;
};

static const struct expression *next_argument(struct compiler *compiler)
{
    compiler->failed |= compiler->used == compiler->arguments.count;
    return compiler->failed ? NULL : compiler->arguments.items[compiler->used++];
}

static bool skip(struct compiler *compiler, char c)
{
    bool found = *compiler->at == c;
    compiler->at += found;
    return found;
}

// Reads up to the next conversion or the end.
static void read_literal(struct compiler *compiler, struct buffer *text)
{
    while (*compiler->at && (compiler->at[0] != '%' || compiler->at[1] == '%')) {
        char c = *compiler->at++;
        if (c == '%') {
            compiler->at++;
        } else if (c == '\\' && *compiler->at) {
            c = *compiler->at++;
            c = c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : c;
        }
        put_char(text, c);
    }
}

static int read_count(struct compiler *compiler, const struct expression **from)
{
    int count = 0;
    if (skip(compiler, '*'))
        *from = next_argument(compiler);
    for (; isdigit((u8)*compiler->at); compiler->at++)
        count = MIN(count * 10 + (*compiler->at - '0'), WIDEST_CONVERSION);
    return count;
}

static u8 read_size(struct compiler *compiler, u8 long_size)
{
    if (skip(compiler, 'h'))
        return skip(compiler, 'h') ? 1 : 2;
    if (skip(compiler, 'l'))
        return skip(compiler, 'l') ? 8 : long_size;
    if (skip(compiler, 'z') || skip(compiler, 'Z') || skip(compiler, 't'))
        return long_size;
    return skip(compiler, 'L') ? 8 : 4;
}

// After a "%".
static void read_conversion(struct compiler *compiler, u8 long_size, struct conversion *conversion)
{
    for (; *compiler->at && strchr("-0#+", *compiler->at); compiler->at++) {
        conversion->left |= *compiler->at == '-';
        conversion->zeros |= *compiler->at == '0';
        conversion->alternate |= *compiler->at == '#';
        conversion->plus |= *compiler->at == '+';
    }
    conversion->width = read_count(compiler, &conversion->width_from);
    conversion->precision =
        skip(compiler, '.') ? read_count(compiler, &conversion->precision_from) : -1;
    conversion->size = read_size(compiler, long_size);
    if (!*compiler->at || !strchr("cdiouxXsp", *compiler->at)) {
        compiler->failed = true;
        return;
    }
    conversion->letter = *compiler->at++;
    conversion->argument = next_argument(compiler);
    if (conversion->letter == 'p') {
        size_t length = pointer_extension_length(compiler->at);
        memcpy(conversion->extension, compiler->at, MIN(length, sizeof conversion->extension - 1));
        compiler->at += length;
    }
}

// perf shows a short of -1 as 65535. A probe's variable must read as the program has it.
static void keep_sign(const struct tracepoint *tracepoint, struct conversion *conversion)
{
    const struct expression *argument = conversion->argument;
    if (conversion->letter == 'd' && argument && argument->operation == OP_FIELD &&
        argument->field->is_signed && argument->field->kind == TRACE_INTEGER &&
        (tracepoint_field(tracepoint, "__probe_ip") ||
         tracepoint_field(tracepoint, "__probe_func")))
        conversion->size = MIN(conversion->size, argument->field->element_size);
}

const struct print_format *print_compile(struct arena *arena, const struct tracepoint *tracepoint,
                                         const char *text)
{
    struct compiler compiler = {0};
    compiler.failed = !expressions_parse(arena, tracepoint, text, &compiler.arguments);
    const struct expression *pattern = next_argument(&compiler);
    compiler.at = pattern ? pattern->text : NULL;

    autovec VEC(struct conversion) conversions = {0};
    while (compiler.at && *compiler.at && !compiler.failed) {
        autobuffer struct buffer literal = {0};
        read_literal(&compiler, &literal);
        struct conversion conversion = {
            .before = arena_copy(arena, literal.data, literal.size),
            .before_size = literal.size,
        };
        if (skip(&compiler, '%'))
            read_conversion(&compiler, tracepoint->set->long_size, &conversion);
        keep_sign(tracepoint, &conversion);
        vec_push(&conversions, conversion);
    }
    vec_free(&compiler.arguments);
    if (!compiler.at || compiler.failed)
        return NULL;

    struct print_format *format =
        arena_alloc(arena, sizeof *format + conversions.count * sizeof *conversions.items);
    format->count = 0;
    vec_each (conversion, &conversions)
        format->conversions[format->count++] = *conversion;
    return format;
}
