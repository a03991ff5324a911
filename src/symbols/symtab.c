#include "symbols/symtab.h"

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

// Most of a table is often in order already, as the kernel's is up to its modules. Only the rest is
// sorted, and then merged in from the end.
static void put_in_order(struct symbol *symbols, size_t count)
{
    size_t head = 1;
    while (head < count && symbols[head - 1].start <= symbols[head].start)
        head++;
    if (head >= count)
        return;
    size_t left = count - head;
    qsort(symbols + head, left, sizeof *symbols, compare_symbols);
    autofree struct symbol *tail = xmemdup(symbols + head, left * sizeof *symbols);
    while (left)
        symbols[--count] =
            head && symbols[head - 1].start > tail[left - 1].start ? symbols[--head] : tail[--left];
}

void symtab_order(struct symtab *table)
{
    put_in_order(table->symbols.items, table->symbols.count);
}

void symtab_sort(struct symtab *table)
{
    symtab_order(table);
    struct symbol *kept = NULL;
    vec_each (symbol, &table->symbols) {
        if (!kept || kept->start != symbol->start)
            *(kept = kept ? kept + 1 : symbol) = *symbol;
        else if (symbol->rank > kept->rank)
            *kept = *symbol;
    }
    table->sorted = table->symbols.count = kept ? kept + 1 - table->symbols.items : 0;
}

struct symbol *symtab_find(struct symtab *table, u64 address)
{
    if (table->sorted != table->symbols.count)
        symtab_sort(table);
    struct symbol *symbols = table->symbols.items;
    size_t after = vec_upper_bound(&table->symbols, start, address);
    // Assembly code sometimes has small symbols inside a large one.
    enum {
        NESTED_MAX = 8
    };
    for (size_t back = 1; back <= MIN(after, NESTED_MAX); back++)
        if (address - symbols[after - back].start < symbols[after - back].size)
            return &symbols[after - back];
    return NULL;
}

const struct symbol *symtab_find_name(const struct symtab *table, const char *name)
{
    vec_each (symbol, &table->symbols)
        if (streq(symbol->name, name))
            return symbol;
    return NULL;
}

void symtab_deinit(struct symtab *table)
{
    vec_free(&table->symbols);
    arena_deinit(&table->names);
    table->sorted = 0;
}
