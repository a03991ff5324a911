// Writes messages into a lane.
#pragma once

#include "capture/heap/preload_state.h"

#include <errno.h>

#define PATIENCE UINT64_C(5000000000) // with a recorder that does not move

// ---- Taking a lane

static inline size_t lane_used(const struct lane *lane)
{
    return LOAD(lane->head) - LOAD(lane->tail);
}

struct patience {
    u64 pulse, since;
    u32 pulses; // that it has seen
};

static void nap(void)
{
    KERNEL(SYS_nanosleep, (&(struct timespec){.tv_nsec = 200000}));
}

static u64 stalled_at; // as in the segment, where another process could undo it

static bool is_stalled(u64 pulse)
{
    return LOAD(stalled_at) == pulse || LOAD(segment->stalled_at) == pulse;
}

// Sleeps briefly. False once the recorder has gone, or has not moved for too long.
static bool wait_for_recorder(struct patience *patience)
{
    u64 pulse = LOAD(bulletin->pulse), now = time_now();
    if (!patience->since || pulse != patience->pulse)
        *patience = (struct patience){pulse, now, patience->pulses + 1};
    if (KERNEL(SYS_kill, bulletin->recorder) == -ESRCH || now - patience->since > PATIENCE) {
        STORE(stalled_at, pulse);
        STORE(segment->stalled_at, pulse);
    }
    if (is_stalled(pulse) || LOAD(bulletin->is_closed))
        return false;
    nap();
    return true;
}

// Takes the first free lane that has the room. With `stays`, the first free lane must have it.
static struct lane *try_lanes(size_t room, bool stays, bool *found_free)
{
    u32 count = bulletin->lane_count;
    for (u32 tried = 0, index = self.lane; tried < count; tried++, index = (index + 1) % count) {
        struct lane *lane = &segment->lanes[index];
        if (LOAD(lane->owner) || !SWAP(lane->owner, 0, self.tid))
            continue;
        *found_free = true;
        if (lane_used(lane) + room <= LANE_RING) {
            self.lane = index;
            return lane;
        }
        STORE(lane->owner, 0);
        if (stays)
            break;
    }
    return NULL;
}

// NULL if none has the room. Only a recording of every call makes the program wait for that.
static struct lane *take_lane(size_t room)
{
    // Every lane may be in the hands of a preempted thread. Yielding does nothing for those on
    // another CPU, so the later tries sleep.
    enum {
        YIELDS = 100,
        TRIES_MAX = YIELDS + 5000,
    };
    identify_thread();
    struct patience patience = {0};
    bool waits = !bulletin->pace.interval && !is_stalled(LOAD(bulletin->pulse));
    for (int tries = 0; tries < TRIES_MAX;) {
        bool found_free = false;
        struct lane *lane = try_lanes(room, waits, &found_free);
        if (likely(lane) || (found_free && !waits) || time_now() < self.waits_again_at)
            return lane;
        if (found_free) {
            u32 seen = patience.pulses;
            waits = wait_for_recorder(&patience);
            tries += patience.pulses != seen; // the lanes have been emptied, and may be full again
        } else if (tries++ < YIELDS) {
            KERNEL(SYS_sched_yield);
        } else {
            nap();
        }
    }
    // Another process may keep all lanes taken or full, which must not cost every call this long.
    self.waits_again_at = time_now() + PATIENCE;
    return NULL;
}

// ---- Writing

struct letter {
    struct lane *lane;
    struct lane_message *message; // that is being written
    u64 at;                       // where that starts
    u64 time;
    u32 size; // of that so far
};

static void begin_message(struct letter *letter)
{
    u64 offset = (letter->at - LOAD(letter->lane->base)) % LANE_RING & -sizeof(u64);
    letter->message = (void *)(letter->lane->ring + offset);
    letter->size = sizeof(struct lane_message);
    *letter->message = (struct lane_message){.size = letter->size,
                                             .pid = self.pid,
                                             .tid = self.tid,
                                             .time = letter->time,
                                             .call.kind = HEAP_MORE};
}

// The time is read with the lane in hand, so that it never goes back within one.
static bool letter_open(struct letter *letter, size_t room)
{
    struct lane *lane = take_lane(room + sizeof(struct lane_message));
    if (!lane)
        return false;
    if (!lane_used(lane))
        STORE(lane->base, lane->head);
    *letter = (struct letter){lane, .at = lane->head, .time = time_now()};
    begin_message(letter);
    return true;
}

// Bytes that it may yet take without touching the reserve.
static ptrdiff_t letter_room(const struct letter *letter)
{
    u64 end = letter->at + letter->size + sizeof(struct lane_message);
    return (ptrdiff_t)(LOAD(letter->lane->tail) + LANE_RING - LANE_RESERVE - end);
}

// `size` is a multiple of eight, and the part fits in a message.
static void letter_add(struct letter *letter, u32 place, const void *bytes, u32 size)
{
    if (letter->size + sizeof(struct lane_part) + size > LANE_MESSAGE_MAX) {
        letter->at += letter->size;
        begin_message(letter);
    }
    struct lane_part *part = (void *)((u8 *)letter->message + letter->size);
    *part = (struct lane_part){place, size};
    memcpy(part + 1, bytes, size);
    letter->message->size = letter->size += sizeof *part + size;
}

static void letter_send(struct letter *letter, struct heap_call call)
{
    letter->message->call = call;
    STORE(letter->lane->head, letter->at + letter->size);
}

static void letter_close(struct letter *letter)
{
    STORE(letter->lane->owner, 0);
}
