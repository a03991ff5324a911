#include "record/heap/shortcuts.h"

enum {
    SETS = 2048,
    WAYS = 8,
    WORDS_MAX = 256,
};

#define UNSIGNED_BITS (UINT64_MAX >> 16) // of a return address, which Arm may sign

static struct stack_shortcut **set_of(const struct shortcuts *shortcuts,
                                      const struct stack_view *view)
{
    return shortcuts->slots + hash_u64(view->sp ^ view->circumstances) % SETS * WAYS;
}

static bool matches(const struct stack_shortcut *shortcut, const struct stack_view *view)
{
    if (shortcut->sp != view->sp || shortcut->size != view->words.left ||
        shortcut->circumstances != view->circumstances)
        return false;
    for (u32 i = 0; i < shortcut->count; i++)
        if (load_u64(view->words.at + shortcut->words[i].offset) != shortcut->words[i].value)
            return false;
    return true;
}

u32 shortcuts_find(const struct shortcuts *shortcuts, const struct stack_view *view)
{
    if (!shortcuts->slots)
        return NO_ID;
    struct stack_shortcut **set = set_of(shortcuts, view);
    for (size_t way = 0; way < WAYS && set[way]; way++)
        if (matches(set[way], view))
            return set[way]->stack;
    return NO_ID;
}

// Numbers the distinct return addresses. False if some code is of the kind that moves.
static bool list_returns(struct map *returns, const struct frames *frames, const step_vec *steps)
{
    for (const struct step *step = steps->items + 1; step < steps->items + steps->count; step++) {
        const struct image *image = frames->list.items[step->frame].image;
        if (!image->language && image->key.kind != IMAGE_FILE)
            return false;
        if (!image->language)
            map_set(returns, step->address + 1, false);
    }
    return true;
}

void shortcuts_learn(struct shortcuts *shortcuts, const struct stack_view *view,
                     const struct frames *frames, const step_vec *steps, u32 stack)
{
    scoped(map_deinit) struct map returns = {0}; // to whether each has been found
    if (steps->count > WORDS_MAX || !list_returns(&returns, frames, steps))
        return;
    u64 offsets[WORDS_MAX];
    size_t count = 0, found = 0;
    for (u64 offset = 0; offset + sizeof(u64) <= view->words.left; offset += sizeof(u64)) {
        u64 address = load_u64(view->words.at + offset) & UNSIGNED_BITS;
        u32 was_found = map_get(&returns, address);
        if (was_found == NO_ID)
            continue;
        if (count == WORDS_MAX)
            return;
        offsets[count++] = offset;
        found += !was_found;
        map_set(&returns, address, true);
    }
    if (found < returns.count) // a signal's frame, say, has no return address
        return;
    struct stack_shortcut *shortcut = xmalloc(sizeof *shortcut + count * sizeof *shortcut->words);
    *shortcut =
        (struct stack_shortcut){view->sp, view->words.left, view->circumstances, stack, count};
    for (size_t i = 0; i < count; i++) {
        shortcut->words[i].offset = offsets[i];
        shortcut->words[i].value = load_u64(view->words.at + offsets[i]);
    }
    shortcuts->slots = shortcuts->slots ?: xcalloc(SETS * WAYS, sizeof *shortcuts->slots);
    struct stack_shortcut **set = set_of(shortcuts, view);
    free(set[WAYS - 1]);
    memmove(set + 1, set, (WAYS - 1) * sizeof *set);
    set[0] = shortcut;
}

void shortcuts_deinit(struct shortcuts *shortcuts)
{
    for (size_t i = 0; shortcuts->slots && i < SETS * WAYS; i++)
        free(shortcuts->slots[i]);
    free(take(shortcuts->slots));
}
