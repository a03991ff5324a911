// Copies the calling thread's stack into a letter, for the recorder to walk.
#pragma once

#include "capture/heap/preload_lanes.h"

#include <pthread.h>
#include <sys/uio.h>

enum {
    STRIPE = 128,       // stacks are compared in pieces of this size
    RUN_MAX = 32 << 10, // of changed stripes in one part
    OWN_STACK_MAX = 1 << 30,
};

static pthread_t first_thread;
static u64 first_stack_top;

// Returns the stack pointer. The caller's frame must still be there when its stack is copied.
static inline __attribute__((always_inline)) u64 read_registers(struct lane_registers *registers)
{
#ifdef __x86_64__
    __asm__ volatile("mov %%rbx, (%0); mov %%rbp, 8(%0); mov %%rsp, 16(%0)\n"
                     "lea 0(%%rip), %%rax; mov %%rax, 24(%0)\n"
                     "mov %%r12, 32(%0); mov %%r13, 40(%0); mov %%r14, 48(%0); mov %%r15, 56(%0)"
                     :
                     : "D"(registers->values)
                     : "rax", "memory");
    return registers->values[2];
#else
    __asm__ volatile("stp x19, x20, [%0]\n stp x21, x22, [%0, 16]\n stp x23, x24, [%0, 32]\n"
                     "stp x25, x26, [%0, 48]\n stp x27, x28, [%0, 64]\n stp x29, x30, [%0, 80]\n"
                     "mov x16, sp\n adr x17, .\n stp x16, x17, [%0, 96]"
                     :
                     : "r"(registers->values)
                     : "x16", "x17", "memory");
    return registers->values[12];
#endif
}

// The end of the thread's own stack, or 0 if `start` is not in that. Both C libraries keep a new
// thread's descriptor just above its stack, and a guard below it.
static u64 own_stack_end(u64 start)
{
    pthread_t thread = pthread_self();
    u64 end = ALIGN_UP(thread == first_thread ? first_stack_top : (u64)thread, STRIPE);
    if (start >= end || end - start > OWN_STACK_MAX || start < self.stack_floor)
        return 0;
    u32 era = LOAD(unmappings); // without a guard, a coroutine's stack can pass for part of it
    self.stack_low = self.stack_checked_at == era ? self.stack_low : 0;
    self.stack_checked_at = era;
    u64 low = self.stack_low ?: end, first_page = start & -SMALLEST_PAGE;
    for (u64 page = first_page; page < low; page += SMALLEST_PAGE) {
        if (!is_readable(page)) {
            self.stack_floor = page + SMALLEST_PAGE;
            return 0;
        }
    }
    self.stack_low = MIN(low, first_page);
    return end;
}

// Whatever follows such a stack may be unmapped at any moment, so the kernel does the reading.
static const u8 *read_foreign_stack(u8 *room, u64 start)
{
    long size = KERNEL(SYS_process_vm_readv, self.tid, (&(struct iovec){room, FOREIGN_COPY}), 1,
                       (&(struct iovec){(void *)start, FOREIGN_COPY}), 1);
    memset(room + MAX(size, 0), 0, FOREIGN_COPY - MAX(size, 0));
    return room;
}

// Brings a stripe of the lane's copy up to date, and says whether that changed it.
static inline bool update_stripe(u8 *copy, const u8 *stack)
{
    typedef u64 chunk __attribute__((vector_size(16), may_alias));
    const chunk *from = (const chunk *)stack;
    chunk *to = (chunk *)copy, difference = {0};
#pragma GCC unroll 8
    for (size_t i = 0; i < STRIPE / sizeof(chunk); i++)
        difference |= from[i] ^ to[i];
    if (!(difference[0] | difference[1]))
        return false;
#pragma GCC unroll 8
    for (size_t i = 0; i < STRIPE / sizeof(chunk); i++)
        to[i] = from[i];
    return true;
}

// The most room in a lane that a stack of this size takes.
static size_t room_for_stack(size_t size)
{
    return size + size / 16 + sizeof(struct lane_part) + sizeof(struct lane_registers);
}

// Adds the stripes that the recorder lacks. `known` is how many bytes at the end it has.
static void add_stack(struct letter *letter, const u8 *stack, u32 size, u32 known)
{
    u8 *copy = letter->lane->stack;
    u32 run = LANE_STACK_MAX - size;
    for (u32 at = run; at < LANE_STACK_MAX; at += STRIPE, stack += STRIPE) {
        bool is_new = update_stripe(copy + at, stack) || at < LANE_STACK_MAX - known;
        if (is_new && at - run < RUN_MAX)
            continue;
        if (at > run)
            letter_add(letter, run, copy + run, at - run);
        run = is_new ? at : at + STRIPE;
    }
    if (run < LANE_STACK_MAX)
        letter_add(letter, run, copy + run, LANE_STACK_MAX - run);
}
