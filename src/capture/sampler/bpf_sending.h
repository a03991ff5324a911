// Sends a copy of a stack, or as little of it as will do.
//
// Writing a page to the ring costs several times more than reading it, and the outer frames of a
// deep stack seldom change. So while one thread keeps a CPU, only the pages that differ are sent.
#pragma once

#include "capture/sampler/bpf_links.h"
#include "capture/sampler/bpf_plans.h"

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct linking));
} linkings SEC(".maps");

struct stretch {
    __u64 words[128];
};

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
    return __builtin_bswap64((hash ^ word) * 0x9e3779b97f4a7c15);
}

// Global functions are verified once, not at each call, which saves milliseconds at every start.
__noinline __u64 hash_stretch(const struct stretch *stretch, __u64 seed)
{
    if (!stretch)
        return 0;
    __u64 lanes[] = {1, 2, 3, 4}; // so that no product waits for the one before
#pragma unroll
    for (int i = 0; i < 128; i++)
        lanes[i % 4] = mix(lanes[i % 4], stretch->words[i]);
    return mix(seed, mix(mix(mix(lanes[0], lanes[1]), lanes[2]), lanes[3]));
}

static __always_inline __u64 hash_page(const struct stretch *page, __u64 hash)
{
#pragma unroll
    for (unsigned i = 0; i < COPIER_PAGE / sizeof *page; i++)
        hash = hash_stretch(&page[i], hash);
    return hash;
}

struct copying {
    void *context;
    struct piece *piece;
    struct recall *recall;
    __u64 at, end;
    __u64 hashed_from; // an address, or ~0
    __u64 began;
    long failure;
    bool end_is_known;
};

// Notes the page's hash for the next copy.
static __always_inline bool is_unchanged(struct copying *copying, __u64 at, const void *bytes,
                                         bool is_present)
{
    struct recall *recall = copying->recall;
    if (at < copying->hashed_from)
        return false;
    __u64 *noted = &recall->hashes[at / COPIER_PAGE % RECALLED_PAGES], before = *noted;
    *noted = is_present ? hash_page(bytes, at) : 0;
    return is_present && *noted == before && recall->start <= at && at < recall->end;
}

static __always_inline void send(struct copying *copying)
{
    struct piece *piece = copying->piece;
    piece->head.cost = bpf_ktime_get_ns() - copying->began;
    __u64 size = piece->head.size;
    if (size <= PIECE_MAX)
        copying->failure = bpf_perf_event_output(copying->context, &outlets, BPF_F_CURRENT_CPU,
                                                 piece, sizeof piece->head + size);
    piece->head.size = piece->head.unchanged = 0;
    piece->head.is_first = piece->head.has_words = false;
}

// Returns nonzero to stop.
static long copy_page(__u32 index, struct copying *copying)
{
    struct piece *piece = copying->piece;
    struct piece_head *head = &piece->head;
    __u64 at = copying->at, filled = head->size, size = COPIER_PAGE - at % COPIER_PAGE;
    if (copying->failure || at >= copying->end || filled > PIECE_MAX - COPIER_PAGE)
        return 1;
    copying->at += size;
    bool present = bpf_probe_read_user(piece->bytes + filled, size, (const void *)at) == 0;
    bool unchanged = is_unchanged(copying, at, piece->bytes + filled, present);
    if (present ? unchanged && head->size : head->size || head->unchanged)
        send(copying);
    if (present && !head->size && !head->unchanged)
        head->offset = at - head->start;
    if (present)
        *(unchanged ? &head->unchanged : &head->size) += size;
    if (head->size > PIECE_MAX - COPIER_PAGE)
        send(copying);
    // Where the end is not known, the first gap is taken for it.
    bool at_end = !present && !copying->end_is_known && (!head->is_first || index >= BLIND_PAGES);
    if (at_end || copying->failure)
        copying->end = 0;
    return 0;
}

// What a plan will save is known only afterwards, so the last copy stands in for this one.
__noinline __u64 expected_cost(const struct stack_slot *slot, __u64 size)
{
    if (!slot)
        return 0;
    return (slot->plan && slot->last_cost < size ? slot->last_cost : size) +
           2ULL * slot->linked_size;
}

// Returns how many of so many bytes have to be copied. The piece gets the words that stand for the
// rest.
__noinline __u64 shorten_by_plan(struct gathering *gathering, struct stack_slot *slot, __u64 end,
                                 __u64 size)
{
    if (!gathering || !slot || !end)
        return size;
    struct piece_head *head = &gathering->head;
    __u64 cut = slot->plan ? follow_plan(gathering, slot->plan - 1, end) : 0;
    head->has_words = cut != 0;
    size = cut && cut - head->sp < size ? cut - head->sp : size;
    head->wanted = cut || head->sp + size == end ? size + BELOW_SP : 0;
    slot->last_cost = size + head->size / sizeof(struct stack_word) * PLAN_WORD_COST;
    return size;
}

// Sends so many bytes above the stack pointer in the piece's head. `end` is the stack's, or 0 if
// that is unknown. Returns nonzero if the ring is full.
static __always_inline long send_stack(void *context, const struct sampler_state *shared,
                                       struct stack_slot *slot, struct piece *piece,
                                       enum scratch room, __u64 end, __u64 size, __u64 began)
{
    struct recall *recall = element(&recalls, 0);
    if (!recall)
        return 1;
    __u64 sp = piece->head.sp;
    __u32 thread = piece->head.thread;
    size = shorten_by_plan((struct gathering *)piece, slot, end, size);
    // The innermost page is always new.
    bool recalls_help = shared->may_recall && recall->thread == thread;
    __u64 hashed_from = recalls_help ? (sp | (COPIER_PAGE - 1)) + 1 : ~0ULL;
    struct copying copying = {context,     piece, recall, piece->head.start, sp + size,
                              hashed_from, began, 0,      end != 0};
    if (piece->head.has_words)
        send(&copying);
    bpf_loop(size / COPIER_PAGE + 3, copy_page, &copying, 0);
    if (!copying.failure && (piece->head.size || piece->head.unchanged || piece->head.is_first))
        send(&copying);
    recall->thread = thread;
    recall->start = hashed_from;
    recall->end = copying.failure ? 0 : copying.at;
    if (!copying.failure)
        copying.failure = copy_linked_stacks(context, shared, piece, slot, element(&linkings, room),
                                             copying.at, began);
    return copying.failure;
}
