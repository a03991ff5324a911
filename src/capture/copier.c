#include "capture/copier.h"

#include <sys/uio.h>

enum {
    WASTE_TOLERATED = 32 * KIB,
    GAPS_REMEMBERED = 4096,
};

void copier_deinit(struct copier *copier)
{
    map_deinit(&copier->bridged);
}

void copier_learn(struct copier *copier, const struct stack_copy *copy, u64 root)
{
    struct stack_slot *slot = &copier->state->slots[copy->slot % STACK_SLOTS];
    if (slot->thread != copy->thread)
        return;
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
    } else if (slot->end > root + WASTE_TOLERATED) {
        slot->top = MAX(slot->top, top);
    }
}

void copier_learn_linked_root(struct copier *copier, const struct stack_copy *copy, u64 root)
{
    struct stack_slot *slot = &copier->state->slots[copy->slot % STACK_SLOTS];
    if (slot->thread == copy->thread)
        slot->linked_top = root ? root + sizeof(u64) : 0;
}

void copier_learn_link(struct copier *copier, const struct stack_copy *copy, enum link_marker kind,
                       u64 return_address)
{
    const struct stack_slot *slot = &copier->state->slots[copy->slot % STACK_SLOTS];
    u32 process = slot->process;
    struct process_links *links = &copier->state->links[process % LINKED_PROCESSES];
    if (slot->thread != copy->thread || !return_address)
        return;
    if (links->process != process)
        *links = (struct process_links){process};
    if (kind == MARKER_CGO && links->markers[kind] != return_address)
        links->markers[MARKER_CGO_BEFORE] = links->markers[kind];
    links->markers[kind] = return_address;
}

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
