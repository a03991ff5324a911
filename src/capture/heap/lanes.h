// The recorder's end of the lanes that the preloaded sampler writes to: see lanes_shared.h.
//
// A thread of its own empties them, and wraps each message in a sample. The lanes are also a record
// source, which adds those samples to the kernel's records, so that the stream puts them in order
// with mappings, forks and exits. A sink then unwraps them. A program can write anything in the
// lanes, so no step trusts them.
#pragma once

#include "capture/heap/lanes_shared.h"
#include "capture/heap/pacer.h"
#include "perfdata/record.h"

#include <pthread.h>

// What the recorder keeps of one lane.
struct lane_reader {
    // Under the lock.
    u64 tail;
    u64 suspect; // the owner and head at the last look, if that owner was gone

    // For the stream's thread.
    u8 *stack; // a mirror of the lane's
    struct lane_registers registers;
    struct buffer notes;
};

// Wrapped messages of one lane, oldest first.
struct lane_batch {
    struct block *block;
    size_t given; // bytes
};

typedef VEC(struct lane_batch) lane_batch_vec;

// Zero-initialise it.
struct lanes {
    struct record_source source;
    struct lanes_bulletin *bulletin;
    struct lanes_segment *segment;
    struct heap_pacer pacer;
    char *address; // the value for HEAP_VARIABLE
    // Its reader sets this: the kernel's source has given all its records until then.
    u64 settled;
    u64 delivered; // likewise for this source, once the stream has passed on the latest round

    // The rest is private.
    u32 count;
    struct lane_reader *readers;
    u32 pythons;
    u64 event_id;

    pthread_t thread;
    _Atomic bool is_running;
    _Atomic size_t backlog; // bytes that have yet to be given
    pthread_mutex_t lock;
    lane_batch_vec collected, spare;
    u64 collected_at, searched_at;

    struct record_source *kernel;
    const struct header *header;
    u64 newest;     // of the kernel's records so far
    bool is_giving; // messages up to `bound`, and then `round_end`
    u64 bound;
    struct record round_end;
    lane_batch_vec waiting, lent;
    size_t next_batch;
};

// See pacer_init() for `interval`.
MUST_CHECK struct error *lanes_open(struct lanes *lanes, u64 interval);
// The messages become samples of the header's first event, which must have none of its own.
MUST_CHECK struct error *lanes_start(struct lanes *lanes, struct header *header,
                                     struct record_source *kernel);
// Tells the samplers to stop. Programs that run on are then as fast as without them.
void lanes_stop(struct lanes *lanes);
void lanes_close(struct lanes *lanes);

// A call, whose bytes last until the next is read.
struct lane_call {
    struct heap_call call;
    const struct lane_registers *registers;
    struct bytes stack; // from the registers' `stack_start` up; empty if the call has none
    struct bytes python_notes;
};

// Reads the raw data of each of that event's samples, in order. False if it is damaged.
MUST_CHECK bool lanes_read(struct lanes *lanes, struct bytes raw, struct lane_call *read);
// Answers a hello that has this key. `target` is NULL if that Python cannot be read.
void lanes_describe_python(struct lanes *lanes, u64 key, const struct python_target *target);
