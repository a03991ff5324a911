#include "symbols/kernel/kallsyms.h"

#include "base/file.h"
#include "base/parse.h"
#include "symbols/elf/unpack.h"

enum {
    USUAL_LINE = 36,
    PAGE = 4096,
    FUNCTION_MAX = MIB
};

static const char *skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

// "ffffffff81000000 T _text", and after a module's symbols "\t[ext4]". Ends the name in place.
static void add_line(struct kallsyms *kallsyms, char *line, char *end)
{
    *end = '\0';
    const char *digits = skip_blanks(line), *cursor = digits;
    u64 address = scan_hex(&cursor);
    const char *letter = skip_blanks(cursor);
    if (cursor == digits || letter == cursor || !*letter || skip_blanks(letter + 1) == letter + 1)
        return;
    kallsyms->hidden |= !address;
    if (!address)
        return;
    char type = (char)(*letter | 0x20), *name = line + (skip_blanks(letter + 1) - line);
    bool in_module = false;
    if (end[-1] == ']' || end[-1] <= ' ') {
        char *after = name + strcspn(name, " \t\r");
        in_module = strchr(after, '[');
        *after = '\0';
    }
    if (type == 't' && !in_module)
        kallsyms->core_end = MAX(kallsyms->core_end, address + PAGE);
    if (name[0] == '_' && name[1] != '_') {
        kallsyms->text = streq(name, "_text") ? address : kallsyms->text;
        kallsyms->stext = streq(name, "_stext") ? address : kallsyms->stext;
    }
    // Of several names for an address perf shows the last, so later lines rank higher.
    bool wanted = kallsyms->of_data ? type == 'd' || type == 'b' : type == 't' || type == 'w';
    if (wanted && *name && *name != '$')
        symtab_add(&kallsyms->table, &(struct symbol){.start = address,
                                                      .name = name,
                                                      .rank = kallsyms->table.symbols.count});
}

// The list has no sizes. A function runs to the next one, unless that is in another region.
void kallsyms_infer_sizes(struct symtab *table)
{
    symtab_sort(table);
    vec_each (symbol, &table->symbols) {
        u64 gap =
            symbol == vec_last(&table->symbols) ? UINT64_MAX : symbol[1].start - symbol->start;
        symbol->size = gap <= FUNCTION_MAX ? gap : 2 * PAGE - symbol->start % PAGE;
    }
}

int kallsyms_list(struct kallsyms *kallsyms, const char *path)
{
    buffer_reserve(&kallsyms->contents, 8 * MIB);
    int failure = read_file(path, &kallsyms->contents, GIB);
    if (failure)
        return failure;
    autobuffer struct buffer plain = {0};
    if (unpack(bytes_of(kallsyms->contents.data, kallsyms->contents.size), &plain)) {
        kallsyms->contents.size = 0;
        put_bytes(&kallsyms->contents, plain.data, plain.size);
    }
    char *line = buffer_string(&kallsyms->contents), *last = line + kallsyms->contents.size;
    line += starts_with(line, "\xef\xbb\xbf") ? 3 : 0;
    kallsyms->is_utf16 = memchr(line, '\0', MIN(last - line, 8));
    vec_reserve(&kallsyms->table.symbols, kallsyms->contents.size / USUAL_LINE);
    for (char *end; line < last; line = end + 1)
        add_line(kallsyms, line, end = memchr(line, '\n', last - line) ?: last);
    kallsyms->hidden &= kallsyms->table.symbols.count == 0;
    return 0;
}

int kallsyms_load(struct kallsyms *kallsyms, const char *path)
{
    int failure = kallsyms_list(kallsyms, path);
    kallsyms_infer_sizes(&kallsyms->table);
    return failure;
}

const char *kallsyms_module(const struct symbol *symbol)
{
    const char *after = symbol->name + strlen(symbol->name) + 1;
    return *after == '[' ? after : NULL;
}

void kallsyms_deinit(struct kallsyms *kallsyms)
{
    symtab_deinit(&kallsyms->table);
    buffer_free(&kallsyms->contents);
    *kallsyms = (struct kallsyms){0};
}
