#include "capture/copier.h"

#include <sys/uio.h>

#define PLANS_FAILED UINT32_MAX

enum {
    WASTE_TOLERATED = 32 * KIB,
    THREAD_DATA_TOLERATED = 3 * COPIER_PAGE, // a thread's own variables lie above its stack
    GAPS_REMEMBERED = 4096,

    // A frame that has ended may leave its return address behind. So a frame counts as unchanged
    // only if so many more further in are too; or if it is so large that both its ends prove it.
    WITNESS_FRAMES = 12,
    LARGE_FRAME = 32 * KIB,
    WINDOW_GAP = 1536, // bytes that are read sooner than another read is begun
    SAVING_MIN = 16 * KIB,
};

void copier_deinit(struct copier *copier)
{
    map_deinit(&copier->bridged);
    free(take(copier->draft));
    vec_free(&copier->returns);
}

// NULL if the copy's thread has lost it.
static struct stack_slot *slot_of(const struct copier *copier, const struct stack_copy *copy)
{
    struct stack_slot *slot = &copier->tables.slots[copy->slot % copier->tables.slot_count];
    return slot->thread == copy->thread ? slot : NULL;
}

// ---- Where stacks end

void copier_learn(struct copier *copier, const struct stack_copy *copy, u64 root)
{
    // Most copies end near their root. Their slots are left alone, since other CPUs write to them.
    if (root && copy->start + copy->own_size - root <= COPIER_PAGE * 2)
        return;
    struct stack_slot *slot = slot_of(copier, copy);
    if (!slot)
        return;
    if (!root && copy->word_count) {
        slot->plan = 0;
        slot->unplanned = PLANS_FAILED;
        return;
    }
    if (!root) {
        slot->top = slot->reach = 0;
        slot->deepest = MAX(slot->deepest, copy->own_size);
        return;
    }
    u64 used = root - copy->start, top = root + COPIER_PAGE;
    if (root < copy->start || used > copy->own_size)
        return;
    if (copy->own_size - used >
        WASTE_TOLERATED / 2) // or else the mapping's end was enough to go by
        slot->deepest = MAX(slot->deepest, used);
    bool has_moved = slot->reach || (slot->top && slot->top - root > WASTE_TOLERATED);
    if (has_moved) { // it runs on many stacks, so only their depth can be foreseen
        slot->reach = MIN(4 * (u64)slot->deepest + WASTE_TOLERATED, copier->state->copy_max);
        slot->top = 0;
    } else if (slot->end - root >
                   (slot->thread == slot->process ? WASTE_TOLERATED : THREAD_DATA_TOLERATED) &&
               slot->end > root) {
        slot->top = MAX(slot->top, top);
    }
}

void copier_learn_linked_root(struct copier *copier, const struct stack_copy *copy, u64 root)
{
    struct stack_slot *slot = slot_of(copier, copy);
    if (slot)
        slot->linked_top = root ? root + sizeof(u64) : 0;
}

void copier_learn_link(struct copier *copier, const struct stack_copy *copy, enum link_marker kind,
                       u64 return_address)
{
    const struct stack_slot *slot = slot_of(copier, copy);
    if (!slot || !return_address)
        return;
    u32 process = slot->process;
    struct process_links *links = &copier->state->links[process % LINKED_PROCESSES];
    if (links->process != process)
        *links = (struct process_links){process};
    if (kind == MARKER_CGO && links->markers[kind] != return_address)
        links->markers[MARKER_CGO_BEFORE] = links->markers[kind];
    links->markers[kind] = return_address;
}

// ---- Plans

void copier_plan_word(struct copier *copier, process_addr address, u32 value,
                      bool is_return_address)
{
    struct stack_plan *draft = copier->draft = copier->draft ?: xcalloc(1, sizeof *draft);
    if (!draft->count)
        draft->base = address + sizeof(u64);
    if (draft->count == PLAN_WORDS_MAX || draft->base - address > INT32_MAX)
        return;
    struct planned_word *word = &draft->words[draft->count++];
    const struct planned_word before = draft->count > 1 ? word[-1] : (struct planned_word){0};
    *word = (struct planned_word){draft->base - address, value, before.cut};
    if (!is_return_address)
        return;
    u32_vec *returns = &copier->returns;
    vec_push(returns, word->depth - (u32)sizeof(u64));
    if (word->depth - before.depth >= LARGE_FRAME)
        word->cut = *vec_last(returns);
    else if (returns->count > WITNESS_FRAMES)
        word->cut = MAX(word->cut, returns->items[returns->count - 1 - WITNESS_FRAMES]);
}

// Words that lie close together are read at once.
static void choose_windows(struct stack_plan *plan)
{
    struct planned_word *first = plan->words;
    for (struct planned_word *word = first; word < plan->words + plan->count; word++) {
        if (word > first && (word->depth - word[-1].depth > WINDOW_GAP ||
                             word->depth - first->depth + sizeof(u64) > PLAN_WINDOW))
            first = word;
        first->window = word->depth - first->depth + sizeof(u64);
    }
}

// The program may be reading the plan, and drops what it read if the version has changed.
static void install_plan(struct copier *copier, struct stack_slot *slot)
{
    const struct copier_tables *tables = &copier->tables;
    u32 index = slot->plan - 1U;
    if (index >= tables->plan_count || tables->plans[index].thread != slot->thread)
        index = copier->plans_given++ % tables->plan_count;
    struct stack_plan *plan = &tables->plans[index];
    const struct stack_plan *draft = copier->draft;
    __atomic_add_fetch(&plan->version, 1, __ATOMIC_SEQ_CST);
    plan->thread = slot->thread;
    plan->base = draft->base;
    plan->count = draft->count;
    memcpy(plan->words, draft->words, draft->count * sizeof *draft->words);
    __atomic_add_fetch(&plan->version, 1, __ATOMIC_SEQ_CST);
    slot->plan = index + 1;
    slot->last_cost = 0;
}

void copier_finish_plan(struct copier *copier, const struct stack_copy *copy)
{
    struct stack_plan *draft = copier->draft;
    struct stack_slot *slot = slot_of(copier, copy);
    u64 count = draft ? draft->count : 0, saving = count ? draft->words[count - 1].cut : 0;
    if (slot && slot->unplanned != PLANS_FAILED) {
        bool pays = copier->tables.plan_count && saving >= SAVING_MIN + count * PLAN_WORD_COST;
        slot->unplanned = pays ? draft->base - saving - copy->start : copy->own_size;
        if (pays) {
            choose_windows(draft);
            install_plan(copier, slot);
        }
    }
    if (draft)
        draft->count = copier->returns.count = 0;
}

// ---- Without BPF

void copier_bridge_gap(struct copier *copier, pid_t tid, u64 gap, u64 end)
{
    if (copier->bridged.count >= GAPS_REMEMBERED)
        map_clear(&copier->bridged);
    u32 fresh = copier->bridged.count;
    if (map_intern(&copier->bridged, pair_key(tid, gap / COPIER_PAGE), fresh) != fresh)
        return;
    char byte;
    for (struct iovec there = {(void *)gap, 1}; (u64)there.iov_base < end;
         there.iov_base += COPIER_PAGE)
        if (process_vm_readv(tid, &(struct iovec){&byte, 1}, 1, &there, 1, 0) != 1)
            break;
}
