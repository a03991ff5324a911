#include "symbols/jit/stored.h"

#include "base/statistics.h"

enum jit_entry_kind {
    ENTRY_PROCESS,
    ENTRY_MAP,
    ENTRY_DUMP
};

// ---- Choosing
//
// A runtime may tell us of its code before a sample hits it or long after. So a hit picks what is
// known to be there, and each code that comes in later is held against all the hits so far.

static void pick(struct jit *jit, struct jit_code *code)
{
    if (code && !code->stored) {
        code->stored = true;
        vec_push(&jit->all->picks, (struct jit_pick){jit, code});
    }
}

void jit_hit(struct jit *jit, u64 address)
{
    jit->hit = true;
    if (!jit->all->storing)
        return;
    struct jit_code *code = jit_timed_code(jit, address) ?: jit_untimed_code(jit, address);
    struct jit *owner = code ? jit_owner(jit, code, address) : NULL;
    for (; jit; jit = jit->parent) {
        if (!jit->addresses.count && !jit->new_addresses.count)
            vec_push(&jit->all->picks, (struct jit_pick){jit});
        vec_push(&jit->new_addresses, address);
    }
    pick(owner, code);
}

static void merge_addresses(u64_vec *sorted, u64_vec *fresh)
{
    sort_u64s(fresh);
    size_t old = sorted->count;
    vec_extend(sorted, old + fresh->count, 0);
    for (size_t at = sorted->count; fresh->count;)
        sorted->items[--at] = old && sorted->items[old - 1] > *vec_last(fresh)
                                  ? sorted->items[--old]
                                  : vec_pop(fresh);
}

static int compare_with_code(const void *key, const void *item)
{
    const struct jit_code *code = key;
    u64 address = *(const u64 *)item;
    return address < code->start ? 1 : address - code->start < code->size ? 0 : -1;
}

static bool was_hit(const u64_vec *addresses, const struct jit_code *code)
{
    return bsearch(code, addresses->items, addresses->count, sizeof(u64), compare_with_code);
}

static void pick_newcomers(struct jit *jit)
{
    struct jit_table *tables[] = {&jit->dump.table, &jit->map.table, &jit->map.dated};
    merge_addresses(&jit->addresses, &jit->new_addresses);
    for (size_t i = 0; jit->addresses.count && i < ARRAY_SIZE(tables); i++) {
        size_t *id = &jit->checked[i];
        for (*id = MAX(*id, tables[i]->settled); *id < tables[i]->codes.count; ++*id)
            if (was_hit(&jit->addresses, tables[i]->codes.items[*id]))
                pick(jit, tables[i]->codes.items[*id]);
    }
}

void jits_reset_stored(struct jits *jits)
{
    vec_each (each, &jits->picks)
        if (each->code)
            each->code->stored = false;
    vec_free(&jits->picks);
    vec_each (jit, &jits->list) {
        vec_free(&(*jit)->addresses);
        vec_free(&(*jit)->new_addresses);
    }
}

// ---- Writing

static void put_lines(struct buffer *out, const struct jit_code *code)
{
    struct jit_line previous = {0};
    for (const struct jit_line *line = code->lines; line && line < code->lines + code->line_count;
         line++) {
        if (line->file == previous.file && line->line == previous.line)
            continue;
        put_varint(out, line->offset - previous.offset);
        put_varint(out, line->line);
        put_cstring(out, line->file == previous.file ? "" : line->file);
        previous = *line;
    }
}

static void put_code(struct buffer *out, const struct jit_code *code)
{
    const struct jit_unwind *unwind = code->unwind ?: &(struct jit_unwind){0};
    const u64 numbers[] = {code->order,    code->start,         code->size,     code->time,
                           code->bytes_at, unwind->header_size, unwind->mapped, unwind->size};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        put_varint(out, numbers[i]);
    put_bytes(out, unwind->data, unwind->size);
    put_cstring(out, code->name ?: "");
    put_lines(out, code);
}

size_t jits_put_stored(struct buffer *out, struct jits *jits, size_t first)
{
    vec_each (jit, &jits->list)
        pick_newcomers(*jit);
    autobuffer struct buffer entry = {0};
    for (size_t i = first; i < jits->picks.count; i++, entry.size = 0) {
        const struct jit *jit = jits->picks.items[i].jit;
        const struct jit_code *code = jits->picks.items[i].code;
        put_varint(&entry, (u32)jit->pid);
        if (code) {
            put_code(&entry, code);
        } else {
            put_varint(&entry, jit->author.user);
            put_varint(&entry, jit->author.born);
            put_varint(&entry, jit->parent ? (u32)jit->parent->pid : 0);
        }
        put_varint(out, !code ? ENTRY_PROCESS : code->from_dump ? ENTRY_DUMP : ENTRY_MAP);
        put_varint(out, entry.size);
        put_bytes(out, entry.data, entry.size);
    }
    return jits->picks.count;
}

// ---- Reading

static void get_lines(struct bytes *bytes, struct jit_table *table, struct jit_code *code)
{
    autovec VEC(struct jit_line) lines = {0};
    for (struct jit_line line = {.file = ""}; bytes->left; vec_push(&lines, line)) {
        line.offset += get_varint(bytes);
        line.line = get_varint(bytes);
        const char *file = get_cstring(bytes);
        line.file = *file ? jit_table_file(table, file) : line.file;
    }
    jit_table_set_lines(table, code, lines.items, lines.count);
}

static bool get_code(struct bytes bytes, struct jit *jit, bool from_dump)
{
    struct jit_code code = {.order = get_varint(&bytes), .from_dump = from_dump};
    code.start = get_varint(&bytes);
    u64 size = get_varint(&bytes);
    code.time = get_varint(&bytes);
    bool is_dated = !from_dump && code.time;
    struct jit_table *table = from_dump  ? &jit->stored_dump
                              : is_dated ? &jit->stored_dated
                                         : &jit->stored_map;
    u32 fresh = jit->stored_orders.count;
    if (map_intern(&jit->stored_orders, pair_key(from_dump + 2 * is_dated, code.order), fresh) !=
        fresh)
        return true;
    code.bytes_at = get_varint(&bytes);
    u64 header_size = get_varint(&bytes);
    bool mapped = get_varint(&bytes);
    code.unwind =
        jit_table_unwind(table, get_slice(&bytes, get_varint(&bytes)), header_size, mapped);
    const char *name = get_cstring(&bytes);
    code.name = *name ? jit_table_name(table, name) : NULL;
    get_lines(&bytes, table, &code);
    return !bytes.overrun && jit_table_add(table, code, size);
}

// The fork may have come before the file began.
static bool get_process(struct bytes bytes, struct jit *jit)
{
    struct jit_author author = {.user = get_varint(&bytes)};
    author.born = (i64)(get_varint(&bytes) & INT64_MAX);
    i32 parent = (i32)get_varint(&bytes);
    if (bytes.overrun)
        return false;
    if (parent && !jit->parent)
        jit_set_parent(jit, jits_get(jit->all, parent));
    jit->author = author;
    return true;
}

bool jits_get_stored(struct bytes *bytes, struct jits *jits)
{
    u64 kind = get_varint(bytes);
    struct bytes entry = get_slice(bytes, get_varint(bytes));
    i32 pid = (i32)get_varint(&entry);
    if (entry.overrun || kind > ENTRY_DUMP)
        return !entry.overrun;
    struct jit *jit = jits_get(jits, pid);
    return kind == ENTRY_PROCESS ? get_process(entry, jit)
                                 : get_code(entry, jit, kind == ENTRY_DUMP);
}
