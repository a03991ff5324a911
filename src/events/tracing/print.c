// Turns a raw sample into text, by its compiled print format.
#include "events/tracing/print.h"

#include <ctype.h>

struct format_printer {
    struct buffer *out;
    const struct tracepoints *set;
    struct bytes raw;
    const struct conversion *conversion;
};

static void put_string(const struct format_printer *printer, struct bytes text)
{
    const struct conversion *conversion = printer->conversion;
    size_t size = MIN(text.left, (size_t)conversion->precision);
    ptrdiff_t padding = conversion->width - (ptrdiff_t)size;
    put_repeated(printer->out, ' ', conversion->left ? 0 : padding);
    put_bytes(printer->out, text.at, size);
    put_repeated(printer->out, ' ', conversion->left ? padding : 0);
}

static void put_name(const struct format_printer *printer, const char *name)
{
    put_string(printer, bytes_of(name, strlen(name)));
}

static void put_address(struct buffer *out, u64 value)
{
    put_text(out, "0x");
    put_hex(out, value, 0, ' ');
}

// For the combinations of flags that are too rare to need speed.
static void put_integer_slowly(struct buffer *out, const struct conversion *conversion, u64 value)
{
    autofree char *format = xasprintf(
        "%%%s%s%s%s*.*ll%c", conversion->left ? "-" : "", conversion->zeros ? "0" : "",
        conversion->alternate ? "#" : "", conversion->plus ? "+" : "", conversion->letter);
    put_format(out, format, conversion->width, conversion->precision, (unsigned long long)value);
}

static void put_integer(struct buffer *out, const struct conversion *conversion, u64 value)
{
    char letter = conversion->letter, fill = conversion->zeros ? '0' : ' ';
    bool is_signed = letter == 'd' || letter == 'i';
    bool is_plain =
        !(conversion->left | conversion->alternate | conversion->plus) && conversion->precision < 0;
    value = is_signed ? (u64)sign_extend(value, conversion->size)
                      : zero_extend(value, conversion->size);
    if (is_plain && letter == 'x')
        put_hex(out, value, conversion->width, fill);
    else if (is_plain && (letter == 'u' || (is_signed && (i64)value >= 0)))
        put_decimal(out, value, conversion->width, fill);
    else if (is_plain && is_signed && !conversion->zeros)
        put_signed(out, (i64)value, conversion->width);
    else
        put_integer_slowly(out, conversion, value);
}

// An entry with a negative value names the absence of all flags.
static void put_flags(const struct format_printer *printer, const struct expression *call,
                      u64 value)
{
    const char *separator = "";
    for (const struct value_name *flag = call->names; flag; flag = flag->next) {
        if ((i64)flag->value < 0 && !value) {
            put_name(printer, flag->name);
            return;
        }
        if ((i64)flag->value > 0 && (value & flag->value) == flag->value) {
            put_text(printer->out, separator);
            put_name(printer, flag->name);
            separator = call->text;
            value &= ~flag->value;
        }
    }
    if (value) {
        put_text(printer->out, separator);
        put_address(printer->out, value);
    }
}

static void put_symbolic(const struct format_printer *printer, const struct expression *call,
                         u64 value)
{
    const struct value_name *entry = call->names;
    while (entry && entry->value != value)
        entry = entry->next;
    if (entry)
        put_name(printer, entry->name);
    else
        put_address(printer->out, value);
}

static void put_array(struct buffer *out, struct bytes array, u64 count, u64 size)
{
    for (u64 i = 0; i < count && is_integer_size(size) && array.left >= size; i++) {
        put_text(out, i ? " " : "");
        put_decimal(out, get_integer(&array, size), 0, ' ');
    }
}

// A mask is an array of longs. This is its byte number `index`, counted from the lowest bits.
static u8 mask_byte(struct bytes mask, size_t index, unsigned long_size)
{
    bool is_big_endian = mask.swap != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    index ^= is_big_endian ? long_size - 1 : 0;
    return index < mask.left ? mask.at[index] : 0;
}

// "00000000,0000000f"
static void put_bitmask(struct buffer *out, struct bytes mask, unsigned long_size)
{
    for (size_t i = mask.left; i-- > 0;) {
        put_hex(out, mask_byte(mask, i, long_size), 2, '0');
        put_text(out, i > 0 && i % 4 == 0 ? "," : "");
    }
}

// "0-3,8"
static void put_cpumask(struct buffer *out, struct bytes mask, unsigned long_size)
{
    const char *separator = "";
    for (size_t cpu = 0, run = 0; cpu <= 8 * mask.left; cpu++) {
        if (mask_byte(mask, cpu / 8, long_size) >> cpu % 8 & 1) {
            run++;
        } else if (run) {
            put_format(out, "%s%zu", separator, cpu - run);
            if (run > 1)
                put_format(out, "-%zu", cpu - 1);
            separator = ",";
            run = 0;
        }
    }
}

// A field given to %s holds text, or the address of one of the kernel's constant strings.
static void put_field_as_string(const struct format_printer *printer,
                                const struct trace_field *field)
{
    struct bytes contents = trace_field_bytes(field, printer->raw);
    if (field->kind != TRACE_INTEGER || field->size != printer->set->long_size) {
        put_string(printer, until_nul(contents));
        return;
    }
    u64 address = get_integer(&contents, field->size);
    u32 index = map_get(&printer->set->string_at, address);
    if (index == NO_ID)
        put_hex(printer->out, address, 0, ' ');
    else
        put_text(printer->out, printer->set->strings.items[index]);
}

static void put_as_string(const struct format_printer *printer, const struct expression *expression)
{
    const struct expression *const *operands = expression->operands;
    const struct bytes *raw = &printer->raw;
    switch (expression->operation) {
    case OP_NUMBER:
        return put_name(printer, expression->text ?: "");
    case OP_FIELD:
        return put_field_as_string(printer, expression->field);
    case OP_CAST:
        return put_as_string(printer, operands[0]);
    case OP_CHOOSE:
        return put_as_string(printer, operands[expression_value(operands[0], raw) ? 1 : 2]);
    case OP_FLAGS:
        return put_flags(printer, expression, expression_value(operands[0], raw));
    case OP_SYMBOLIC:
        return put_symbolic(printer, expression, expression_value(operands[0], raw));
    case OP_BITMASK:
        return put_bitmask(printer->out, expression_bytes(expression, raw),
                           printer->set->long_size);
    case OP_CPUMASK:
        return put_cpumask(printer->out, expression_bytes(expression, raw),
                           printer->set->long_size);
    case OP_ARRAY:
        return put_array(printer->out, expression_bytes(operands[0], raw),
                         expression_value(operands[1], raw), expression_value(operands[2], raw));
    case OP_HEX:
    case OP_HEX_STRING: {
        u64 count = expression_value(operands[1], raw);
        struct bytes bytes = expression_bytes(operands[0], raw);
        bytes.left = MIN(bytes.left, count);
        return put_hex_bytes(printer->out, bytes, expression->operation == OP_HEX ? " " : "");
    }
    default:
        return;
    }
}

static int count_from(const struct expression *expression, const struct bytes *raw, int otherwise)
{
    int count = expression ? (int)expression_value(expression, raw) : -1;
    return count < 0 ? otherwise : MIN(count, WIDEST_CONVERSION);
}

static void put_conversion(struct format_printer printer, const struct kernel_namer *namer)
{
    const struct conversion *conversion = printer.conversion;
    struct conversion sized;
    if (unlikely(conversion->width_from || conversion->precision_from)) {
        sized = *conversion;
        sized.width = count_from(sized.width_from, &printer.raw, sized.width);
        sized.precision = sized.precision_from ? count_from(sized.precision_from, &printer.raw, -1)
                                               : sized.precision;
        printer.conversion = conversion = &sized;
    }
    if (conversion->letter == 's') {
        put_as_string(&printer, conversion->argument);
    } else if (conversion->letter == 'p') {
        put_pointer(printer.out, conversion, &printer.raw, namer);
    } else if (conversion->letter == 'c') {
        char c = (char)expression_value(conversion->argument, &printer.raw);
        put_string(&printer, bytes_of(&c, c != '\0'));
    } else if (conversion->letter) {
        put_integer(printer.out, conversion, expression_value(conversion->argument, &printer.raw));
    }
}

// Whether an array of bytes is printable up to its padding.
static bool is_text(const struct trace_field *field, struct bytes contents)
{
    size_t length = until_nul(contents).left;
    for (size_t i = 0; i < contents.left; i++)
        if (i < length ? !isprint(contents.at[i]) : contents.at[i] != 0)
            return false;
    return field->element_size == 1 && length > 0;
}

// A field by its type alone. Longs usually hold addresses, and bytes sometimes hold text.
static void put_plain_field(struct buffer *out, const struct trace_field *field, struct bytes raw)
{
    struct bytes contents = trace_field_bytes(field, raw);
    if (field->kind == TRACE_STRING || (field->kind == TRACE_ARRAY && is_text(field, contents))) {
        put_bytes(out, contents.at, until_nul(contents).left);
    } else if (field->kind == TRACE_ARRAY) {
        put_text(out, "ARRAY[");
        put_hex_bytes(out, contents, ", ");
        put_char(out, ']');
    } else if (field->is_pointer || (!field->is_signed && strstr(field->type, "long"))) {
        put_address(out, get_integer(&contents, field->size));
    } else if (field->is_signed) {
        put_signed(out, (i64)trace_field_next(field, &contents), field->size == 2 ? 2 : 0);
    } else {
        put_decimal(out, trace_field_next(field, &contents), 0, ' ');
    }
}

void put_tracepoint(struct buffer *out, const struct tracepoint *tracepoint, struct bytes raw,
                    const struct kernel_namer *namer)
{
    const struct print_format *format = tracepoint->print;
    raw.swap = tracepoint->set->swap;
    if (likely(format)) {
        for (size_t i = 0; i < format->count; i++) {
            const struct conversion *conversion = &format->conversions[i];
            put_bytes(out, conversion->before, conversion->before_size);
            put_conversion((struct format_printer){out, tracepoint->set, raw, conversion}, namer);
        }
        return;
    }
    put_text(out, "[FAILED TO PARSE]");
    for (size_t i = 0; i < tracepoint->field_count; i++) {
        if (!tracepoint->fields[i].is_common) {
            put_format(out, " %s=", tracepoint->fields[i].name);
            put_plain_field(out, &tracepoint->fields[i], raw);
        }
    }
}

// Cuts the text from `start` on down to the word after "NAME=", if it has one.
static bool keep_labelled_word(struct buffer *out, size_t start, const char *name)
{
    size_t length = strlen(name);
    char *text = buffer_string(out) + start;
    for (const char *word = text; *word; word += strspn(word, " ")) {
        const char *end = strchrnul(word, ' ');
        if (strncmp(word, name, length) == 0 && word[length] == '=') {
            word += length + 1;
            memmove(text, word, end - word);
            out->size = start + (end - word);
            return true;
        }
        word = end;
    }
    return false;
}

void put_trace_field(struct buffer *out, const struct tracepoint *tracepoint,
                     const struct trace_field *field, struct bytes raw,
                     const struct kernel_namer *namer)
{
    size_t start = out->size;
    if (field->kind != TRACE_STRING && tracepoint->print) {
        put_tracepoint(out, tracepoint, raw, namer);
        if (keep_labelled_word(out, start, field->name))
            return;
    }
    out->size = start;
    put_plain_field(out, field, raw);
}

void put_bare_trace_field(struct buffer *out, const struct tracepoint *tracepoint,
                          const struct trace_field *field, struct bytes raw,
                          const struct kernel_namer *namer)
{
    raw.swap = tracepoint->set->swap;
    for (size_t i = 0; tracepoint->print && i < tracepoint->print->count; i++) {
        const struct conversion *conversion = &tracepoint->print->conversions[i];
        const struct expression *argument = conversion->argument;
        if (argument && argument->operation == OP_FIELD && argument->field == field) {
            if (conversion->before_size >= 2 &&
                !memcmp(conversion->before + conversion->before_size - 2, "0x", 2))
                put_text(out, "0x");
            put_conversion((struct format_printer){out, tracepoint->set, raw, conversion}, namer);
            return;
        }
    }
    put_plain_field(out, field, raw);
}
