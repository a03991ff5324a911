#include "symbols/jit/doubt.h"

#include "symbols/jit/jit.h"

// A frame that a map names, and the table of that map.
struct claim {
    const struct jit_table *table;
    u64 address;
    const char *name; // NULL once it is in doubt
    frame_id frame;
};

typedef VEC(struct claim) claim_vec;

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;
    return COMPARE((uintptr_t)a->table, (uintptr_t)b->table) ?: COMPARE(a->address, b->address);
}

static void list_claims(const struct frames *frames, claim_vec *claims)
{
    vec_each (frame, &frames->list) {
        const struct jit_code *code =
            frame->image->jit && !frame->code ? frame_jit_code(frame) : NULL;
        if (!code)
            continue;
        u64 address = frame_code_offset(frame);
        struct jit *owner = jit_owner(frame->image->jit, code, address);
        bool is_stored = jit_table_find(&owner->stored_map, address, 0) == code;
        vec_push(claims, (struct claim){is_stored ? &owner->stored_map : &owner->map.table, address,
                                        code->name, frame - frames->list.items});
    }
    vec_sort(claims, compare_claims);
}

// `claims` are all of one table.
static void contest(claim_vec claims, struct map *doubted)
{
    const struct jit_table *table = claims.items->table;
    for (size_t i = table->settled; i < table->codes.count; i++) {
        const struct jit_code *code = table->codes.items[i];
        size_t at = code->start ? vec_upper_bound(&claims, address, code->start - 1) : 0;
        for (; at < claims.count && claims.items[at].address - code->start < code->size; at++) {
            struct claim *claim = &claims.items[at];
            if (claim->name && code->name && !streq(claim->name, code->name)) {
                claim->name = NULL;
                map_set(doubted, claim->frame, 0);
            }
        }
    }
}

void frames_find_jit_doubts(const struct frames *frames, struct map *doubted)
{
    autovec claim_vec claims = {0};
    list_claims(frames, &claims);
    for (size_t first = 0, after = 0; first < claims.count; first = after) {
        while (after < claims.count && claims.items[after].table == claims.items[first].table)
            after++;
        contest((claim_vec){claims.items + first, after - first}, doubted);
    }
}
