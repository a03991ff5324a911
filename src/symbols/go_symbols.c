#include "symbols/go_symbols.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

// The words that follow the table's first eight bytes.
enum {
    FUNCTION_COUNT,
    TEXT_START = 2,
    NAMES_OFFSET,
    FUNCTIONS_OFFSET = 7,
    WORD_COUNT
};

static struct bytes from(struct bytes bytes, u64 offset)
{
    get_bytes(&bytes, offset);
    return bytes;
}

void go_symbols_add(struct symtab *table, const struct binary *binary)
{
    struct bytes all = binary_section_bytes(binary, ".gopclntab");
    if (all.overrun)
        all = binary_section_bytes(binary, ".data.rel.ro.gopclntab");
    struct bytes head = all;
    u32 magic = get_u32(&head);
    get_bytes(&head, 3);
    bool wide = get_u8(&head) == sizeof(u64);
    u64 words[WORD_COUNT];
    for (size_t i = 0; i < WORD_COUNT; i++)
        words[i] = wide ? get_u64(&head) : get_u32(&head);
    if (head.overrun || (magic != MAGIC_1_18 && magic != MAGIC_1_20) || !words[TEXT_START])
        return;

    // Each function has its start and the place of its description, and ends where the next starts.
    struct bytes names = from(all, words[NAMES_OFFSET]);
    struct bytes functions = from(all, words[FUNCTIONS_OFFSET]), list = functions;
    for (u64 count = words[FUNCTION_COUNT], start = get_u32(&list); count; count--) {
        struct bytes description = from(functions, (u64)get_u32(&list) + sizeof(u32));
        struct bytes text = from(names, get_u32(&description));
        const char *name = get_cstring(&text);
        u64 end = get_u32(&list);
        if (list.overrun || description.overrun || !*name || end < start)
            return;
        symtab_add(table, &(struct symbol){words[TEXT_START] + start, end - start, name,
                                           .rank = RANK_SIZED});
        start = end;
    }
}
