// Sends a copy of a stack on a kernel that lacks bpf_loop(): see capture/bpf_old_kernel.h.
//
// Its verifier follows every turn of a loop. So the loops are short and nested, each in a global
// function, with their state in a map. Every page is sent, and no plan or link is followed.
#pragma once

#include "capture/sampler/bpf_pieces.h"

enum {
    PAGES_A_TURN = 64, // of which only a piece's worth can be in memory
    TURNS_A_PIECE = 64,
    PIECES_MAX = 512, // each run of pages that are not in memory ends one
};

struct cursor {
    __u64 at, end;
    __u64 began;
    __u32 end_is_known, has_sent;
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

// Returns whether the piece can take more.
__noinline int fill_piece(__u32 room)
{
#pragma nounroll
    for (int page = 0; page < PAGES_A_TURN; page++)
        if (!take_page(room))
            return false;
    return true;
}

// Returns how many bytes of the piece are to be sent, or 0 after the last.
__noinline __u64 next_piece(__u32 room)
{
    struct piece *piece = element(&scratch, room);
    struct cursor *cursor = element(&cursors, room);
    if (!piece || !cursor)
        return 0;
    struct piece_head *head = &piece->head;
    head->size = 0;
    head->is_first = !cursor->has_sent;
    cursor->has_sent = true;
#pragma nounroll
    for (int turn = 0; turn < TURNS_A_PIECE; turn++)
        if (!fill_piece(room))
            break;
    head->cost = bpf_ktime_get_ns() - cursor->began;
    return head->size || head->is_first ? sizeof *head + head->size : 0;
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
    *cursor = (struct cursor){piece->head.start, piece->head.sp + size, began, end != 0, false};
    piece->head.wanted = cursor->end == end ? size + BELOW_SP : 0;
#pragma nounroll
    for (int count = 0; count < PIECES_MAX; count++) {
        __u64 filled = next_piece(room);
        if (!filled)
            break;
        barrier_var(filled); // or the bound may be put on a copy of the register
        filled = filled < sizeof *piece ? filled : sizeof *piece;
        barrier_var(filled);
        if (bpf_perf_event_output(context, &outlets, BPF_F_CURRENT_CPU, piece, filled) != 0)
            return 1;
    }
    return 0;
}
