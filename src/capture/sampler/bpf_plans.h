// Spares a copy the outer frames of a large stack, of which a walk reads only a word or two each.
//
// The loader lists those words, as a walk of the thread has found them. They are read again at each
// sample, from the root inwards, for as long as they are the same. The copy then needs to reach
// only a little beyond the last of them.
//
// What is sent is what was read just now, so a plan that is out of date cannot make a stack wrong.
// At worst the walk needs a word that was left out, and the stack is cut.
#pragma once

#include "capture/sampler/bpf_pieces.h"

enum {
    WORDS_AT_ONCE = 4, // since a return from a function costs tens of nanoseconds on some CPUs
    SAME_FUNCTION = 1 << 15, // bytes between two return addresses
};

// How a piece's room is used meanwhile.
struct gathering {
    struct piece_head head;
    struct stack_word words[PLAN_WORDS_MAX];
    __u8 window[PLAN_WINDOW];
    __u64 base, sp, window_at;
    __u64 planned, count, cut;
};

_Static_assert(sizeof(struct gathering) <= sizeof(struct piece), "it borrows a piece's room");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct stack_plan));
} plans SEC(".maps");

struct gather_loop {
    const struct stack_plan *plan;
    struct gathering *gathering;
};

// False if no more words are to be read.
static __always_inline bool gather_word(struct gathering *gathering,
                                        const struct planned_word *word, struct stack_word *out)
{
    __u64 address = gathering->base - word->depth, size = word->window;
    if (gathering->count >= gathering->planned || address < gathering->sp)
        return false;
    if (size) {
        gathering->window_at = address + sizeof(__u64) - size;
        if (size > PLAN_WINDOW ||
            bpf_probe_read_user(gathering->window, size, (const void *)gathering->window_at) != 0)
            return false;
    }
    __u64 offset = address - gathering->window_at;
    barrier_var(offset);
    if (offset > PLAN_WINDOW - sizeof(__u64))
        return false;
    *out = (struct stack_word){address, *(const __u64 *)(gathering->window + offset)};
    // A function that has gone on to another call still has its frame, but its callees are new.
    __u32 change = (__u32)out->value - word->value;
    if (change + SAME_FUNCTION >= 2 * SAME_FUNCTION)
        return false;
    gathering->count++;
    gathering->cut = word->cut;
    return !change;
}

static long gather_words(__u32 turn, struct gather_loop *loop)
{
    __u32 first = turn % (PLAN_WORDS_MAX / WORDS_AT_ONCE) * WORDS_AT_ONCE;
    const struct planned_word *words = &loop->plan->words[first];
    struct stack_word *out = &loop->gathering->words[first];
#pragma unroll
    for (int i = 0; i < WORDS_AT_ONCE; i++)
        if (!gather_word(loop->gathering, &words[i], &out[i]))
            return 1;
    return 0;
}

// Puts the words of the current thread's plan that still hold into a piece's bytes, and their size
// into its head. Returns the address up to which the stack must be copied too; or 0 for all of it.
__noinline __u64 follow_plan(struct gathering *gathering, __u32 index, __u64 end)
{
    const volatile struct stack_plan *plan = element(&plans, index);
    if (!gathering || !plan)
        return 0;
    __u32 version = plan->version;
    gathering->base = plan->base;
    gathering->sp = gathering->head.sp;
    gathering->planned = plan->count;
    gathering->count = gathering->cut = 0;
    if (version % 2 || plan->thread != gathering->head.thread || gathering->base > end)
        return 0;
    struct gather_loop loop = {(const struct stack_plan *)plan, gathering};
    bpf_loop(PLAN_WORDS_MAX / WORDS_AT_ONCE, gather_words, &loop, 0);
    if (!gathering->cut || plan->version != version)
        return 0;
    gathering->head.size = gathering->count * sizeof(struct stack_word);
    return gathering->base - gathering->cut;
}
