#include "symbols/jit.h"

#include "base/file.h"
#include "base/parse.h"

#define MAP_PREFIX "/tmp/perf-"

char *jit_path(i32 pid)
{
    return xasprintf(MAP_PREFIX "%d.map", pid);
}

i32 jit_pid(const char *path)
{
    return starts_with(path, MAP_PREFIX) ? (i32)strtol(path + strlen(MAP_PREFIX), NULL, 10) : 0;
}

static u64 scan_field(const char **line)
{
    *line += starts_with(*line, "0x") ? 2 : 0;
    u64 value = scan_hex(line);
    *line += strspn(*line, " \t");
    return value;
}

// Each line is "START SIZE NAME", in hexadecimal. A later line for an address wins.
static void load_map(struct symtab *table, const char *path)
{
    autofree char *contents = read_text("%s", path);
    for (char *rest = contents; rest;) {
        const char *line = strsep(&rest, "\r\n");
        struct symbol symbol = {.start = scan_field(&line), .rank = table->symbols.count};
        symbol.size = scan_field(&line);
        symbol.name = arena_strdup(&table->names, line);
        if (symbol.size && *line)
            symtab_add(table, &symbol);
    }
}

bool jit_find_function(struct image *image, u64 address, struct symbol *function)
{
    if (!image->local.loaded_functions && !image->all->foreign && !image->stored.present)
        load_map(&image->local.functions, image->key.path);
    image->local.loaded_functions = true;
    const struct symbol *symbol = symtab_find(&image->local.functions, address);
    if (symbol)
        *function = *symbol;
    return symbol;
}
