// A format file reads:
//
//     name: sched_wakeup
//     ID: 318
//     format:
//         field:int common_pid;   offset:4;   size:4;    signed:1;
//
//         field:char comm[16];    offset:8;   size:16;   signed:0;
//
//     print fmt: "comm=%s", REC->comm
#include "events/tracing/format.h"

#include "base/parse.h"
#include "events/tracing/print.h"

#include <ctype.h>

// Offsets and lengths within a sample have 16 bits.
#define LARGEST_SAMPLE (64 * KIB)
// Several times what any kernel has, and few enough to search one by one.
#define FIELDS_MAX 1024

unsigned c_type_size(const char *type, unsigned long_size)
{
    static const struct {
        const char *name;
        unsigned size; // 0 for that of a long
    } types[] = {
        {"char", 1},  {"bool", 1},      {"u8", 1},       {"s8", 1},       {"uint8_t", 1},
        {"short", 2}, {"u16", 2},       {"s16", 2},      {"uint16_t", 2}, {"int", 4},
        {"u32", 4},   {"s32", 4},       {"uint32_t", 4}, {"unsigned", 4}, {"u64", 8},
        {"s64", 8},   {"long long", 8}, {"uint64_t", 8}, {"long", 0},     {"size_t", 0},
    };
    static const char *const prefixes[] = {"const ", "unsigned ", "signed ", "__"};
    if (strchr(type, '*'))
        return long_size;
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (starts_with(type, prefixes[i]))
            type += strlen(prefixes[i]);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (streq(type, types[i].name))
            return types[i].size ?: long_size;
    return 0;
}

static char *trim(char *text)
{
    char *end = text + strlen(text);
    while (end > text && isspace((u8)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

static bool parse_attribute(const char *line, const char *key, u32 *value)
{
    const char *found = strstr(line, key);
    u64 number = found ? strtoull(found + strlen(key), NULL, 10) : UINT64_MAX;
    *value = number;
    return number <= LARGEST_SAMPLE;
}

// Settles how to read a field from its type, such as "__data_loc u32[]" or "char[16]".
static void classify(struct trace_field *field, unsigned long_size)
{
    const char *type = field->type;
    if (starts_with(type, "__data_loc") || starts_with(type, "__rel_loc")) {
        field->place = type[2] == 'd' ? TRACE_DATA_LOC : TRACE_REL_LOC;
        type = strchrnul(type, ' ');
    }
    const char *bracket = strchr(type, '[');
    field->is_pointer = strchr(type, '*');
    if (!bracket && field->place == TRACE_FIXED && is_integer_size(field->size)) {
        field->kind = TRACE_INTEGER;
        field->element_size = field->size;
        return;
    }
    autofree char *copy = xstrndup(type, strcspn(type, "["));
    const char *element = trim(copy);
    u64 count = bracket ? strtoull(bracket + 1, NULL, 0) : 0;
    u64 size = count ? field->size / count : c_type_size(element, long_size);
    field->kind = streq(element, "char") || streq(element, "const char") || streq(element, "")
                      ? TRACE_STRING
                      : TRACE_ARRAY;
    field->element_size = is_integer_size(size) ? size : 1;
}

// `line` is what follows "field:". It is cut up in the process.
static bool parse_field(struct tracepoints *set, char *line, struct trace_field *field)
{
    char *declaration = trim(strsep(&line, ";"));
    *field = (struct trace_field){.swap = set->swap};
    if (!line || !parse_attribute(line, "offset:", &field->offset) ||
        !parse_attribute(line, "size:", &field->size))
        return false;
    field->is_signed = strstr(line, "signed:1");

    char *end = declaration + strlen(declaration);
    if (ends_with(declaration, "]") && !(end = strchr(declaration, '[')))
        return false;
    char *name = end;
    while (name > declaration && is_word_character(name[-1]))
        name--;
    if (name == end)
        return false;
    field->name = arena_copy(&set->arena, name, end - name);
    *name = '\0';
    field->type = arena_format(&set->arena, "%s%s", trim(declaration), end);
    field->is_common = starts_with(field->name, "common_");
    classify(field, set->long_size);
    return true;
}

// Reads the lines before the print format, cutting them up.
static bool parse_layout(struct tracepoints *set, const char *system, char *lines,
                         struct tracepoint *tracepoint)
{
    autovec VEC(struct trace_field) fields = {0};
    bool has_id = false;
    for (char *line; (line = strsep(&lines, "\n")) && fields.count < FIELDS_MAX;) {
        const char *key = trim(strsep(&line, ":"));
        struct trace_field field;
        if (!line)
            continue;
        if (streq(key, "name")) {
            tracepoint->name = arena_format(&set->arena, "%s:%s", system, trim(line));
        } else if (streq(key, "ID")) {
            has_id = parse_u64(trim(line), &tracepoint->id);
        } else if (starts_with(key, "field") && parse_field(set, line, &field)) {
            vec_push(&fields, field);
        }
    }
    tracepoint->fields = arena_copy(&set->arena, fields.items, fields.count * sizeof *fields.items);
    tracepoint->field_count = fields.count;
    return has_id && tracepoint->name;
}

const struct tracepoint *format_add(struct tracepoints *set, const char *system, struct bytes text)
{
    static const char print_key[] = "\nprint fmt:";
    struct tracepoint *tracepoint = arena_alloc(&set->arena, sizeof *tracepoint);
    const char *copy = arena_copy(&set->arena, text.at, text.left);
    *tracepoint = (struct tracepoint){.text = copy, .set = set};

    const char *print = strstr(copy, print_key);
    autofree char *layout = xstrndup(copy, print ? (size_t)(print - copy) : strlen(copy));
    if (!parse_layout(set, system, layout, tracepoint))
        return NULL;
    u32 index = map_intern(&set->by_id, tracepoint->id, set->all.count);
    if (index < set->all.count)
        return set->all.items[index];
    if (print)
        tracepoint->print = print_compile(&set->arena, tracepoint, print + strlen(print_key));
    return *vec_push(&set->all, tracepoint);
}

const struct trace_field *tracepoint_field(const struct tracepoint *tracepoint, const char *name)
{
    for (size_t i = 0; i < tracepoint->field_count; i++)
        if (streq(tracepoint->fields[i].name, name))
            return &tracepoint->fields[i];
    return NULL;
}

struct bytes trace_field_bytes(const struct trace_field *field, struct bytes raw)
{
    raw.swap = field->swap;
    u64 rest = raw.left - MIN(field->offset, raw.left);
    struct bytes contents = bytes_range(raw, field->offset, field->size ?: rest);
    if (field->place != TRACE_FIXED && !contents.overrun) {
        u64 location = get_integer(&contents, field->size);
        u64 base = field->place == TRACE_REL_LOC ? field->offset + field->size : 0;
        contents = bytes_range(raw, base + (location & 0xffff), location >> 16 & 0xffff);
    }
    return field->kind == TRACE_STRING ? until_nul(contents) : contents;
}

u64 trace_field_next(const struct trace_field *field, struct bytes *contents)
{
    u64 value = get_integer(contents, field->element_size);
    return field->is_signed ? (u64)sign_extend(value, field->element_size) : value;
}
