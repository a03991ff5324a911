// Addresses are cut into buckets of 64 bytes, and again of 512, of 4,096 and so on. A code goes
// into the smallest size that could hold it, so it touches at most two buckets and has few
// neighbours there.
#include "symbols/jit/table.h"

enum {
    LEVEL_BITS = 4,
    PROBES_MAX = 16384, // buckets of one size that are looked at for a range
    PIECES_MAX = 256    // in a bucket; only a file made to waste our time has more
};

static unsigned shift_of(unsigned level)
{
    return 6 + 3 * level;
}

static u64 bucket_key(u64 address, unsigned level)
{
    return address >> shift_of(level) << LEVEL_BITS | level;
}

static int compare_ages(const struct jit_code *a, const struct jit_code *b)
{
    return COMPARE(a->time, b->time) ?: COMPARE(a->order, b->order);
}

// Cuts off the end of an older piece that `fresh` hides.
static void trim(struct jit_piece *piece, const struct jit_piece *fresh)
{
    if (compare_ages(piece->code, fresh->code) > 0)
        return;
    if (fresh->start <= piece->start)
        piece->start = MAX(piece->start, fresh->end);
    else if (fresh->end >= piece->end)
        piece->end = MIN(piece->end, fresh->start);
}

static void add_piece(struct jit_table *table, u64 key, struct jit_code *code)
{
    struct jit_piece piece = {code->start, code->start + code->size, code,
                              map_get(&table->buckets, key)};
    map_set(&table->buckets, key, table->pieces.count);
    struct jit_piece *kept = vec_push(&table->pieces, piece);
    for (size_t count = 1; kept->next != NO_ID;) {
        struct jit_piece *other = &table->pieces.items[kept->next];
        trim(other, &piece);
        if (other->start < other->end && count++ < PIECES_MAX)
            kept = other;
        else
            kept->next = other->next;
    }
}

static void place(struct jit_table *table, struct jit_code *code)
{
    unsigned level = 0;
    while (code->size > UINT64_C(1) << shift_of(level))
        level++;
    table->levels |= 1U << level;
    u64 first = bucket_key(code->start, level);
    u64 last = bucket_key(code->start + code->size - 1, level);
    add_piece(table, first, code);
    if (last != first)
        add_piece(table, last, code);
}

bool jit_table_add(struct jit_table *table, struct jit_code code, u64 size)
{
    if (size == 0 || size > UINT32_MAX || size > UINT64_MAX - code.start)
        return size == 0;
    code.size = size;
    code.order = code.order ?: table->codes.count + 1;
    struct jit_code *copy = arena_alloc(&table->arena, sizeof *copy);
    *copy = code;
    vec_push(&table->codes, copy);
    if (code.time) {
        vec_push(&table->waiting, copy);
        table->shuffled = true;
    } else {
        place(table, copy);
    }
    return true;
}

static int soonest_last(const void *left, const void *right)
{
    return compare_ages(*(struct jit_code *const *)right, *(struct jit_code *const *)left);
}

static struct jit_code *latest_in(const struct jit_table *table, u64 first, u64 last)
{
    struct jit_code *latest = NULL;
    for (u32 levels = table->levels; levels; levels &= levels - 1) {
        unsigned level = __builtin_ctz(levels);
        u64 key = bucket_key(first, level), last_key = bucket_key(last, level);
        for (size_t i = 0; key <= last_key && i < PROBES_MAX; key += 1 << LEVEL_BITS, i++) {
            for (u32 id = map_get(&table->buckets, key); id != NO_ID;) {
                const struct jit_piece *piece = &table->pieces.items[id];
                if (last >= piece->start && first < piece->end &&
                    (!latest || compare_ages(piece->code, latest) > 0))
                    latest = piece->code;
                id = piece->next;
            }
        }
    }
    return latest;
}

struct jit_code *jit_table_find(struct jit_table *table, u64 address, u64 time)
{
    if (table->shuffled)
        vec_sort(&table->waiting, soonest_last);
    table->shuffled = false;
    while (table->waiting.count && (*vec_last(&table->waiting))->time <= time)
        place(table, vec_pop(&table->waiting));

    return latest_in(table, address, address);
}

const struct jit_code *jit_table_overlap(const struct jit_table *table, u64 start, u64 size)
{
    return size && size <= UINT64_MAX - start ? latest_in(table, start, start + size - 1) : NULL;
}

const char *jit_table_name(struct jit_table *table, const char *name)
{
    return arena_copy(&table->arena, name, strnlen(name, JIT_NAME_MAX));
}

const char *jit_table_file(struct jit_table *table, const char *file)
{
    return interned(&table->files, intern_bytes(&table->files, file, strnlen(file, JIT_NAME_MAX)));
}

void jit_table_set_lines(struct jit_table *table, struct jit_code *code,
                         const struct jit_line *lines, size_t count)
{
    code->line_count = count;
    code->lines = count ? arena_copy(&table->arena, lines, count * sizeof *lines) : NULL;
}

const struct jit_unwind *jit_table_unwind(struct jit_table *table, struct bytes data,
                                          u64 header_size, bool mapped)
{
    if (data.left <= header_size)
        return NULL;
    struct jit_unwind *unwind = arena_alloc(&table->arena, sizeof *unwind + data.left);
    *unwind = (struct jit_unwind){data.left, header_size, mapped};
    memcpy(unwind->data, data.at, data.left);
    return unwind;
}

const struct jit_line *jit_code_line(const struct jit_code *code, u64 address)
{
    struct {
        const struct jit_line *items;
        size_t count;
    } lines = {code->lines, code->line_count};
    size_t after = vec_upper_bound(&lines, offset, address - code->start);
    // What comes before the first line is the function's prologue.
    return lines.count ? &lines.items[after ? after - 1 : 0] : NULL;
}

void jit_table_deinit(struct jit_table *table)
{
    vec_free(&table->codes);
    vec_free(&table->waiting);
    vec_free(&table->pieces);
    map_deinit(&table->buckets);
    interner_deinit(&table->files);
    arena_deinit(&table->arena);
}
