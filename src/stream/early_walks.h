// Spreads the walking of live stacks over the drain's shards.
//
// The stream walks a stack that has anything new in it, and teaches the shards its process's
// mappings and its frames' rules (unwind/known.h). Each shard keeps its own copy of those, walks
// the stacks that need nothing else, and passes on their steps in place of their bytes.
//
// A shard runs ahead of the stream, so it may go by mappings that have changed since. The stream
// notices that, and takes the steps only if the true mappings give them the same rules.
#pragma once

#include "capture/drain.h"
#include "unwind/known.h"

struct stream;
struct thread;

// One for each shard.
struct pupil {
    pthread_mutex_t lock;
    struct known_code inbox;
    _Atomic bool has_mail;

    struct known_code known;
    step_vec steps;
    struct buffer result;
    u64 large_copies;
    u8 apart[64]; // from the next one's cache lines
};

struct early_walks {
    struct early_walker walker; // for the drain
    u64 taken;                  // stacks that the shards have walked

    // The rest is private.
    struct stream *stream;
    struct known_code lessons; // since they were last sent
    u64 sent_generation;
    u64 epoch;           // of the stream's images, to which the generation belongs
    VEC(bool) is_taught; // by frame
    size_t taught_count;
    struct map stamps; // of the spaces that were taught, by pid
    struct pupil pupils[SHARDS_MAX];
};

struct early_walks *early_walks_create(struct stream *stream);
// Call it once the drain has stopped. It takes NULL.
void early_walks_destroy(struct early_walks *walks);

// Notes what a sample's stack, whose user part starts at step `first`, has to teach.
void early_walks_learn(struct early_walks *walks, const struct thread *thread,
                       const struct sample *sample, const step_vec *steps, size_t first);
// Sends that to so many shards.
void early_walks_teach(struct early_walks *walks, size_t shards);

// Appends the steps in a copy that `is_walked`, and sets the stream's walker as a walk would.
enum walk_end early_walks_take(struct early_walks *walks, struct thread *thread,
                               const struct sample *sample, const struct stack_copy *copy,
                               step_vec *steps);

// Tells a walk that starts at `sp` of the parts of a copy besides the stack from there up.
void stack_copy_offer_parts(const struct stack_copy *copy, u64 sp, struct stack_parts *more);
