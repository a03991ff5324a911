#include "symbols/kallsyms.h"

#include "base/file.h"
#include "base/parse.h"

enum {
    PAGE = 4096,
    FUNCTION_MOST = MIB
};

// "ffffffff81000000 T _text", and after a module's symbols "\t[ext4]".
static void add_line(struct kallsyms *kallsyms, char *line)
{
    const char *cursor = line + strspn(line, "\xef\xbb\xbf ");
    u64 address = scan_hex(&cursor);
    cursor += strspn(cursor, " \t");
    char type = (char)(*cursor | 0x20);
    if (!address || !*cursor || (cursor[1] != ' ' && cursor[1] != '\t'))
        return;
    char *name = line + (cursor - line) + 1;
    name += strspn(name, " \t");
    name[strcspn(name, " \t\r")] = '\0';
    if (streq(name, "_text"))
        kallsyms->text = address;
    else if (streq(name, "_stext"))
        kallsyms->stext = address;
    // Of several names for an address perf shows the last, so later lines rank higher.
    if ((type == 't' || type == 'w') && *name && *name != '$')
        symtab_add(&kallsyms->table, &(struct symbol){.start = address,
                                                      .name = name,
                                                      .rank = kallsyms->table.symbols.count});
}

// The list has no sizes. A function runs to the next one, unless that is in another region.
static void infer_sizes(struct symtab *table)
{
    symtab_sort(table);
    vec_each (symbol, &table->symbols) {
        u64 gap =
            symbol == vec_last(&table->symbols) ? UINT64_MAX : symbol[1].start - symbol->start;
        symbol->size = gap <= FUNCTION_MOST ? gap : 2 * PAGE - symbol->start % PAGE;
    }
}

int kallsyms_load(struct kallsyms *kallsyms, const char *path)
{
    buffer_reserve(&kallsyms->contents, 8 * MIB);
    int failure = read_file(path, &kallsyms->contents, GIB);
    if (failure)
        return failure;
    char *rest = buffer_string(&kallsyms->contents);
    bool starts_with_zeros = starts_with(rest, "00000000");
    while (rest)
        add_line(kallsyms, strsep(&rest, "\n"));
    infer_sizes(&kallsyms->table);
    kallsyms->hidden = starts_with_zeros && kallsyms->table.symbols.count == 0;
    return 0;
}

void kallsyms_deinit(struct kallsyms *kallsyms)
{
    symtab_deinit(&kallsyms->table);
    buffer_free(&kallsyms->contents);
    *kallsyms = (struct kallsyms){0};
}
