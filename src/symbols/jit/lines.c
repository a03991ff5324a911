#include "symbols/jit/lines.h"

#define SAME_FILE "\xff"

enum {
    V8_BIAS = 0x40, // the size of an ELF header, which it adds to addresses for perf's sake
    FREED_BYTES = 16
};

struct jit_line_reader {
    struct bytes rest;
    u64 base, size;
    const char *script; // for V8: the function's own file
};

// "JS:*name /path/file.js:12:3"
static char *script_of(const char *function)
{
    char *script = xstrdup(strchr(function, ' ') ? strchr(function, ' ') + 1 : "");
    for (int i = 0; i < 2 && strrchr(script, ':'); i++)
        *strrchr(script, ':') = '\0';
    return script;
}

static bool is_text(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((u8)text[i] < ' ')
            return false;
    return true;
}

// Node 20 writes a name from memory that it has freed, so its length is right but its start is
// noise, NULs included. It ends where the next entry's address follows.
static const char *get_v8_file(struct jit_line_reader *reader)
{
    struct bytes *rest = &reader->rest;
    const char *name = (const char *)rest->at;
    size_t length = 0;
    for (; length + 1 + sizeof(u64) <= rest->left; length++)
        if (!name[length] && load_u64(name + length + 1) - reader->base <= reader->size)
            break;
    length += strnlen(name + length, rest->left - length);
    if (!get_bytes(rest, length + 1))
        return "";
    while (length && !name[length - 1]) // the record's padding
        length--;
    size_t noise = MIN(length, FREED_BYTES);
    if (length > noise && ends_with(reader->script, name + noise) &&
        length == strlen(reader->script))
        return reader->script;
    if (length && is_text(name, length))
        return name;
    return length > noise && is_text(name + noise, length - noise) ? name + noise : reader->script;
}

static int compare_lines(const void *left, const void *right)
{
    return COMPARE(((const struct jit_line *)left)->offset,
                   ((const struct jit_line *)right)->offset);
}

bool jit_read_lines(struct jit_table *table, struct jit_code *code, struct bytes record,
                    bool from_v8)
{
    if (get_u64(&record) != code->start)
        return !record.overrun;
    autofree char *script = from_v8 && !record.swap ? script_of(code->name) : NULL;
    struct jit_line_reader reader = {record, code->start + (from_v8 ? V8_BIAS : 0), code->size,
                                     script};
    struct bytes *rest = &reader.rest;
    autovec VEC(struct jit_line) lines = {0};
    const char *file = "";
    for (u64 count = get_u64(rest); count && !rest->overrun; count--) {
        u64 offset = get_u64(rest) - reader.base;
        u32 line = get_u32(rest);
        get_u32(rest); // the column
        const char *name = script ? get_v8_file(&reader) : get_cstring(rest);
        if (!streq(name, SAME_FILE) && !streq(name, file))
            file = jit_table_file(table, name);
        if (offset < code->size && *file && !rest->overrun)
            vec_push(&lines, (struct jit_line){offset, line, file});
    }
    vec_sort(&lines, compare_lines);
    jit_table_set_lines(table, code, lines.items, lines.count);
    return !rest->overrun || script;
}
