// Sends a copy of a stack on a kernel that lacks bpf_loop(): see capture/bpf_old_kernel.h.
//
// Its verifier follows every turn of a loop. So the loops are short and nested, each in a global
// function, with their state in a map. Every page is sent, and no plan or link is followed.
#pragma once

#include "capture/sampler/bpf_pieces.h"

enum {
    PAGES_A_TURN = 64, // of which only a piece's worth can be in memory
    TURNS_MAX = 1024,
};

struct cursor {
    __u64 at, end;
    __u64 end_is_known;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct cursor));
} cursors SEC(".maps");

// Returns whether the piece can take another.
__noinline int take_page(__u32 room)
{
    struct piece *piece = element(&scratch, room);
    struct cursor *cursor = element(&cursors, room);
    if (!piece || !cursor)
        return false;
    struct piece_head *head = &piece->head;
    __u64 at = cursor->at, filled = head->size, size = COPIER_PAGE - at % COPIER_PAGE;
    if (at >= cursor->end || filled > PIECE_MAX - COPIER_PAGE)
        return false;
    cursor->at += size;
    if (bpf_probe_read_user(piece->bytes + filled, size, (const void *)at) == 0) {
        head->offset = at - filled - head->start;
        head->size += size;
        return true;
    }
    // Where the end is not known, the first gap is taken for it.
    if (!cursor->end_is_known &&
        (filled || !head->is_first || at - head->start >= BLIND_PAGES * COPIER_PAGE))
        cursor->end = 0;
    return !filled;
}

// Returns whether there is more to copy.
__noinline int fill_piece(__u32 room)
{
#pragma nounroll
    for (int page = 0; page < PAGES_A_TURN; page++)
        if (!take_page(room))
            break;
    const struct cursor *cursor = element(&cursors, room);
    return cursor && cursor->at < cursor->end;
}

// Returns how many bytes of the piece are to be sent, if any.
__noinline __u64 seal_piece(__u32 room, __u64 began, int is_last)
{
    struct piece *piece = element(&scratch, room);
    if (!piece || (!piece->head.size && !(is_last && piece->head.is_first)))
        return 0;
    piece->head.cost = bpf_ktime_get_ns() - began;
    return sizeof piece->head + piece->head.size;
}

// ---- The same two functions as in bpf_sending.h

static __always_inline __u64 expected_cost(const struct stack_slot *slot, __u64 size)
{
    return size;
}

static __always_inline long send_stack(void *context, const struct sampler_state *shared,
                                       struct stack_slot *slot, struct piece *piece,
                                       enum scratch room, __u64 end, __u64 size, __u64 began)
{
    struct cursor *cursor = element(&cursors, room);
    if (!cursor)
        return 1;
    *cursor = (struct cursor){piece->head.start, piece->head.sp + size, end != 0};
    piece->head.wanted = cursor->end == end ? size + BELOW_SP : 0;
#pragma nounroll
    for (int turn = 0; turn < TURNS_MAX; turn++) {
        int goes_on = fill_piece(room);
        __u64 sealed = seal_piece(room, began, !goes_on);
        if (sealed) {
            barrier_var(sealed); // or the bound may be put on a copy of the register
            sealed = sealed < sizeof *piece ? sealed : sizeof *piece;
            barrier_var(sealed);
            if (bpf_perf_event_output(context, &outlets, BPF_F_CURRENT_CPU, piece, sealed) != 0)
                return 1;
            piece->head.size = piece->head.is_first = 0;
        }
        if (!goes_on)
            break;
    }
    return 0;
}
