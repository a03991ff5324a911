// Copies the stacks that the thread switched to its present one from.
//
// A walk that runs into such a switch tells the loader the return address that marks it. From then
// on that process's stacks are searched for the marker, and what lies beside it leads to the next
// stack. Other processes pay nothing. The layouts are x86-64's.
#pragma once

#include "capture/sampler/bpf_pieces.h"

enum {
    LINKED_BLIND_BYTES = 256 * 1024, // of a stack whose end is unknown
    LINKED_GAP_PAGES = 16,           // so many that are not in memory are taken for its end
    LINKED_PAGES_MAX = 256,          // searched or copied, in all
    SIGNAL_SP_WORD = 21,             // above the return address into the trampoline
    CGO_FRAME_WORDS = 8,
};

// This lies in a map, whose contents the verifier does not follow. On the stack, kernels before 6.7
// would remove the code that the first turn of a loop does not reach, and 6.12 would try every
// combination of the counts until it gave up.
struct linking {
    __u64 segment;              // the outermost of __morestack's frame pointers so far
    __u64 top;                  // of the last of the thread's stacks, if known
    __u64 at, end;              // what is left of the present stack
    __u64 next, next_end, from; // the stack that was found, and where its marker lies
    __u64 began;
    __u64 hops, gap, pages;
    long failure;
};

// What the loops get. Pointers cannot be kept in a map.
struct link_loop {
    void *context;
    struct piece *piece;
    const struct process_links *links;
    struct linking *linking;
};

// Go saves the goroutine, and how much of its stack is in use. A goroutine starts with the bounds
// of its stack. Returns the stack pointer, or 0.
__noinline __u64 goroutine_sp(__u64 pair)
{
    __u64 depth = user_word(pair), goroutine = user_word(pair + 8);
    if (!depth || depth >> 30 || !goroutine)
        return 0;
    __u64 low = user_word(goroutine), high = user_word(goroutine + 8);
    return low < high && (high - low) >> 30 == 0 && depth <= high - low ? high - depth : 0;
}

// __morestack leaves its frame pointer on the old segment, and whichever callee needs that register
// saves it. It lies under a return address, near __morestack itself, of a lone return instruction.
__noinline int is_morestack_frame(__u64 fp, __u64 marker)
{
    if (fp % 8 || fp >> 44 != 7) // not among the mappings
        return false;
    __u64 caller = user_word(fp + 8);
    return caller - marker + (1 << 30) < 1U << 31 && (__u8)user_word(caller) == 0xc3;
}

static long try_goroutine(__u32 index, struct link_loop *loop)
{
    struct linking *linking = loop->linking;
    __u64 pair = linking->from + 8 * (index + 1);
    linking->next = goroutine_sp(pair);
    linking->next_end = linking->next + user_word(pair);
    return linking->next != 0;
}

static long search_word(__u32 index, struct link_loop *loop)
{
    struct linking *linking = loop->linking;
    const __u64 *markers = loop->links->markers;
    __u64 word = ((const __u64 *)loop->piece->bytes)[index % (COPIER_PAGE / 8)];
    if (!word)
        return 0;
    linking->from = linking->at + 8 * (__u64)index;
    if (word == markers[MARKER_SIGNAL]) {
        __u64 sp = user_word(linking->from + 8 * SIGNAL_SP_WORD);
        linking->next = linking->from < sp && sp < linking->end ? 0 : sp; // on the same stack
        linking->next_end = sp + LINKED_BLIND_BYTES;
    } else if (word == markers[MARKER_CGO] || word == markers[MARKER_CGO_BEFORE]) {
        bpf_loop(CGO_FRAME_WORDS, try_goroutine, loop, 0);
    } else if (word == markers[MARKER_SEGMENT]) {
        linking->next = linking->segment;
        linking->next_end = linking->next + LINKED_BLIND_BYTES;
        linking->segment = 0;
    } else if (markers[MARKER_SEGMENT] && is_morestack_frame(word, markers[MARKER_SEGMENT])) {
        linking->segment = word;
    }
    return linking->next != 0;
}

// Sends a page of a linked stack, and searches a page of any. Returns nonzero to stop.
static long link_page(__u32 index, struct link_loop *loop)
{
    struct linking *linking = loop->linking;
    struct piece *piece = loop->piece;
    struct piece_head *head = &piece->head;
    if (linking->at >= linking->end || linking->gap >= LINKED_GAP_PAGES) {
        if (!linking->next || ++linking->hops > LINKED_STACKS_MAX)
            return 1;
        head->start = linking->at = linking->next;
        head->linked_from = linking->from;
        bool is_last = linking->top - linking->next < LINKED_PAGES_MAX * COPIER_PAGE;
        linking->end = is_last && linking->next_end - linking->next == LINKED_BLIND_BYTES
                           ? linking->top
                           : linking->next_end;
        linking->next = linking->gap = 0;
    }
    __u64 at = linking->at, size = COPIER_PAGE - at % COPIER_PAGE;
    if (bpf_probe_read_user(piece->bytes, size, (const void *)at) != 0) {
        linking->gap += linking->hops != 0;
        linking->at += size;
        return 0;
    }
    linking->gap = 0;
    linking->pages++;
    if (linking->hops) {
        head->offset = at - head->start;
        head->size = size;
        head->cost = bpf_ktime_get_ns() - linking->began;
        linking->failure = bpf_perf_event_output(loop->context, &outlets, BPF_F_CURRENT_CPU, piece,
                                                 sizeof *head + size);
    }
    if (!linking->next) {
        bpf_loop(size / 8, search_word, loop, 0);
        if (linking->next) // the frame that links them may reach into the next page
            linking->end = linking->hops ? at + size + 1 : 0;
    }
    linking->at += size;
    return linking->failure != 0;
}

// For after the stack from `sp` to `end` has been sent. Returns nonzero if the ring is full.
static __always_inline long copy_linked_stacks(void *context, const struct sampler_state *shared,
                                               struct piece *piece, struct stack_slot *slot,
                                               struct linking *linking, __u64 end, __u64 began)
{
    __u32 process = bpf_get_current_pid_tgid() >> 32;
    const struct process_links *links = &shared->links[process % LINKED_PROCESSES];
    if (!linking || links->process != process)
        return 0;
    __u64 sp = piece->head.sp & ~7ULL;
    __u64 fp = piece->head.fp, marker = links->markers[MARKER_SEGMENT];
    *linking = (struct linking){
        .segment = marker && is_morestack_frame(fp, marker) ? fp : 0,
        .top = slot->linked_top,
        .at = sp,
        .end = end,
        .began = began,
    };
    piece->head.start = sp;
    struct link_loop loop = {context, piece, links, linking};
    bpf_loop(LINKED_PAGES_MAX, link_page, &loop, 0);
    slot->linked_size = linking->pages * COPIER_PAGE;
    return linking->failure;
}
