// Decides which calls the recorder hears of, and tells it.
//
// Points fall at random among the bytes that a thread allocates, and a block that has one is a
// sample. A block counts as a byte more than it is, so that empty ones have a chance too.
#pragma once

#include "capture/heap/preload_held.h"
#include "capture/heap/preload_python.h"

enum {
    STACK_FOR_A_COST = 8 << 10, // comparing so many bytes takes as long as the rest of a sample
    FRAMES_FOR_A_COST = 4,      // and so does reading so many of Python's frames
    BACKED_UP = LANE_RING / 8,  // bytes in a lane
    NEARLY_FULL = LANE_RING / 8 * 5,
    BACKLOG_FOR_A_HALVING = 96 << 10,
};

static inline bool is_recording(void)
{
    return LOAD(bulletin) && likely(!LOAD(bulletin->is_closed));
}

// ---- Reporting

static void charge_backlog(struct lane *lane, u16 caller, size_t size)
{
    bool is_backed_up = lane_used(lane) > BACKED_UP;
    if (unlikely(is_backed_up))
        lane->backlog_by_caller[caller] += size;
    else if (unlikely(lane->is_backed_up))
        memset(lane->backlog_by_caller, 0, sizeof lane->backlog_by_caller);
    lane->is_backed_up = is_backed_up;
}

static __attribute__((noinline)) bool send_stack(const struct heap_call *call, u64 sp)
{
    struct lane_registers registers = self.registers;
    u64 start = registers.stack_start = sp & -STRIPE;
    u64 end = own_stack_end(start);
    u32 size = end ? MIN(end - start, LANE_STACK_MAX) : FOREIGN_COPY;
    size_t notes = python.minor ? 4 * sizeof(struct python_scan) : 0;
    struct letter letter;
    if (!letter_open(&letter, room_for_stack(size) + notes + LANE_RESERVE)) {
        COUNT(segment->losses.lost);
        return false;
    }
    struct lane *lane = letter.lane;
    u32 known = lane->known;
    STORE(lane->known, 0); // in case the thread is killed
    add_stack(&letter, end ? (const u8 *)start : read_foreign_stack(lane->foreign_stack, start),
              size, known);
    letter_add(&letter, PART_REGISTERS, &registers, sizeof registers);
    size_t frames = python.minor ? add_python_frames(&letter) : 0;
    letter.message->cost = MIN(1 + size / STACK_FOR_A_COST + frames / FRAMES_FOR_A_COST, UINT8_MAX);
    letter.message->stack_size = size;
    charge_backlog(lane, call->caller, letter.at + letter.size - lane->head);
    letter_send(&letter, *call);
    STORE(lane->known, MAX(known, size));
    letter_close(&letter);
    return true;
}

// False if there was no room. This frame is copied, so it holds as little as it can.
static __attribute__((noinline)) bool report_with_stack(const struct heap_call *call)
{
    bool is_sent = send_stack(call, read_registers(&self.registers));
    __asm__ volatile(""); // or a tail call would do away with the frame
    return is_sent;
}

static bool report(enum heap_call_kind kind, const void *address, size_t size)
{
    struct letter letter;
    if (!letter_open(&letter, 0)) {
        COUNT(segment->losses.lost);
        STORE(segment->losses.release_lost_at[self.pid % HEAP_LOSS_SLOTS], time_now());
        return false;
    }
    letter_send(&letter, (struct heap_call){(u64)address, size, .kind = kind});
    letter_close(&letter);
    return true;
}

// ---- Chance

static u64 random_bits(void)
{
    self.random += 0xa0761d6478bd642f;
    unsigned __int128 product = (unsigned __int128)self.random * (self.random ^ 0xe7037ed1a0b428db);
    return (u64)(product >> 64) ^ (u64)product;
}

// Exponentially distributed with a mean of 1, by a series for the logarithm that is good to 1e-6.
static double random_gap(void)
{
    u64 bits = random_bits() | 1;
    int halvings = __builtin_clzll(bits);
    double fraction = (double)(i64)(bits << halvings >> 11) * 0x1p-53; // from 1/2 to 1
    double z = (1 - fraction) / (1 + fraction), square = z * z;
    double series = 1 + square * (1. / 3 + square * (1. / 5 + square * (1. / 7 + square / 9)));
    return halvings * 0.6931471805599453 + 2 * z * series;
}

static void draw_next_point(void)
{
    self.interval = LOAD(bulletin->pace.interval);
    self.left = (i64)(random_gap() * self.interval);
}

// As a lane fills up, ever fewer samples are sent, and each stands for more. So a recorder that
// lags makes the estimates rougher, and not too low. The callers that fill it are the first to go
// short, so that a rare, large block is still sure to be sent.
static u32 thinning_for_backlog(u16 caller)
{
    const struct lane *lane = &segment->lanes[self.lane];
    size_t used = lane_used(lane);
    if (likely(used <= BACKED_UP))
        return 0;
    return LOAD(lane->backlog_by_caller[caller]) / BACKLOG_FOR_A_HALVING +
           (used > NEARLY_FULL ? (used - NEARLY_FULL) / (LANE_RING / 128) : 0);
}

// For a block that has reached the thread's next point. False if it is not to be sent after all.
static bool choose_sample(struct heap_call *call, const void *return_address)
{
    identify_thread();
    if (unlikely(!self.interval)) {
        draw_next_point();
        if (call->size < self.left) {
            self.left -= call->size + 1;
            return false;
        }
    }
    call->interval = self.interval;
    draw_next_point();
    call->caller = heap_caller((u64)return_address, call->size);
    u32 paced = MIN(bulletin->pace.thinning[call->caller], HEAP_THINNING_MAX);
    u32 random = random_bits();
    if (!heap_survives(random, paced))
        return false;
    u32 thinning = paced + thinning_for_backlog(call->caller);
    call->thinning = MIN(thinning, HEAP_THINNING_MAX);
    if (heap_survives(random, call->thinning))
        return true;
    COUNT(segment->losses.shed);
    return false;
}

// ---- Blocks

static inline bool takes_all(void)
{
    return !held_mask;
}

// For a block that did not fit in the thread's `left`. NULL is one that could not be had.
static inline void sample_block(const void *block, size_t size, const void *return_address)
{
    struct heap_call call = {(u64)block, size, .kind = HEAP_ALLOCATE};
    if (takes_all()) {
        call.caller = heap_caller((u64)return_address, 0);
        if (block)
            report_with_stack(&call);
    } else if (choose_sample(&call, return_address) && block) {
        if (!held_add(block))
            COUNT(segment->losses.lost);
        else if (!report_with_stack(&call))
            held_remove(block);
    }
}

// For a block that may be held. Returns whether it was.
static __attribute__((noinline)) bool release_block(const void *block, enum heap_call_kind kind)
{
    if (!is_recording()) {
        if (takes_all())
            held_filter[0] = 0;
        return false;
    }
    return block && block != self.freeing && (takes_all() || held_remove(block)) &&
           report(kind, block, 0);
}

// Undoes a HEAP_RESIZE.
static void keep_block(const void *block)
{
    if (takes_all() || held_add(block))
        report(HEAP_KEEP, block, 0);
}
