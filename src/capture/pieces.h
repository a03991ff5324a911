// Puts together the pieces in which BPF sends a copy of a stack through a ring.
#pragma once

#include "capture/rings.h"
#include "capture/sampler/shared.h"
#include "perfdata/sample.h"

// What a page that was not in memory reads as. No walk mistakes it for the end of a stack.
enum {
    ABSENT_BYTE = 0xff
};

// What the program that copies stacks knows of threads.
struct copier_tables {
    struct stack_slot *slots;
    struct stack_plan *plans;
    u32 slot_count, plan_count;
};

// A stack that the thread switched from. Its bytes follow it.
struct linked_stack {
    u64 start, size;
    u64 from; // the address of the return address that leads to it
};

struct stack_copy {
    struct perf_event_header header; // for when it lies among records
    u64 start;
    u64 pc, sp, fp;  // at the interrupt
    const u8 *bytes; // those of the present stack, and then the linked stacks
    u32 size;     // 0 if the thread has no stack any more: it is exiting, or in the middle of exec
    u32 own_size; // without the linked stacks
    u32 wanted;   // what that would be if the last pages had been in memory; 0 if unknown
    u32 word_count;
    const struct stack_word *words; // from beyond the bytes, highest first: see sampler/bpf_plans.h
    u32 thread;
    u32 cost; // nanoseconds that the copying took
    u16 slot, stands_for;
    i32 tid;
    bool is_walked; // so `bytes` and `size` are what an early walker made of it: see drain.h
};

// One for each ring. Zero-initialise it.
struct assembly {
    struct stack_copy copy;
    struct buffer bytes, words;
    struct buffer before; // the bytes of the copy before this one
    u64 before_start;
    struct linked_stack linked; // the latest
    size_t linked_at;           // in `bytes`
};

// The event through which the pieces come. Its records begin and end as other events' do that have
// PERF_SAMPLE_IDENTIFIER.
struct perf_event_attr piece_event_attr(int clock);
// Takes in a sample of that event.
void assembly_add(struct assembly *assembly, const struct record *record);
void assembly_deinit(struct assembly *assembly);
static inline size_t assembly_footprint(const struct assembly *assembly)
{
    return assembly->bytes.capacity + assembly->before.capacity;
}

// The copy so far, valid until the next piece is added.
static inline struct stack_copy assembly_copy(const struct assembly *assembly)
{
    struct stack_copy copy = assembly->copy;
    copy.bytes = (const u8 *)assembly->bytes.data;
    copy.words = (const struct stack_word *)assembly->words.data;
    return copy;
}

// The time in any other record of that event.
u64 piece_record_time(const struct record *record);

// The time that a copy took, less an allowance of a small part of the sample's period. A cost
// within the allowance does not skew a profile noticeably.
static inline u64 copy_excess_cost(const struct stack_copy *copy, u64 period)
{
    return copy->cost - MIN(copy->cost, period / 64);
}

// Whether it is worth looking for a plan that makes the next ones smaller.
static inline bool stack_copy_is_large(const struct stack_copy *copy)
{
    return copy->own_size >= 32 * KIB;
}

// The part of a copy from an address up; overrun if the address is not in it.
static inline struct bytes stack_copy_from(const struct stack_copy *copy, u64 address)
{
    struct bytes bytes = bytes_of(copy->bytes, copy->own_size);
    get_bytes(&bytes, address - copy->start);
    return bytes;
}

static inline struct bytes stack_copy_links(const struct stack_copy *copy)
{
    return bytes_range(bytes_of(copy->bytes, copy->size), copy->own_size,
                       copy->size - copy->own_size);
}

// Reads the next of those. Returns its bytes, or NULL after the last.
static inline const u8 *get_linked_stack(struct bytes *links, struct linked_stack *stack)
{
    const void *head = links->left ? get_bytes(links, sizeof *stack) : NULL;
    if (!head)
        return NULL;
    memcpy(stack, head, sizeof *stack);
    return get_bytes(links, stack->size);
}
