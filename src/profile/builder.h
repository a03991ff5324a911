// The sink that builds a profile. It can hand the profile over and start on another while the
// stream runs on.
//
//     scoped(profile_builder_deinit) struct profile_builder builder;
//     profile_builder_init(&builder, &profile, stream, &request);
//     TRY(stream_run(stream, request.filter, &builder.sink));
#pragma once

#include "profile/parallelism.h"
#include "profile/profile.h"
#include "stream/shards.h"

// A thread's name at its latest sample.
struct last_comm {
    const char *comm;
    u64 time;
};

struct profile_builder {
    struct sink sink; // whose end finishes the profile

    // The rest is private.
    struct profile *profile; // NULL once it is finished
    struct stream *stream;
    const struct profile_request *request;
    struct callchain callchain;
    struct parallelism parallelism;
    struct aggregator *aggregator;
    struct context context; // the last one
    u32 context_id;
    struct buffer text;
    struct access_namer namer;
    struct map thread_by_tid;
    VEC(struct last_comm *) last_comms; // for each of those
    u64 dice;
};

// `profile` must be zeroed. It and the request must stay where they are until it is finished.
void profile_builder_init(struct profile_builder *builder, struct profile *profile,
                          struct stream *stream, const struct profile_request *request);
// If the profile was not finished, it may afterwards only be passed to profile_deinit().
void profile_builder_deinit(struct profile_builder *builder);

// Finishes the profile, with its frames resolved, and goes on with `next`, which must be zeroed.
void profile_builder_rotate(struct profile_builder *builder, struct profile *next);
// Finishes the profile, moves it to `finished` and starts another in its place. The stream forgets
// (stream/forget.h), and `finished` keeps the frames, names and binaries that it needs until it is
// deinitialised. No other profile of that stream's frames may be used afterwards.
void profile_builder_hand_over(struct profile_builder *builder, struct profile *finished);
// Copies each sample of a finished profile of the same stream with probability `chance`, from 0 to
// 1. Samples fade by being dropped at random rather than by losing weight, so shares stay unbiased
// however thinly the samples are spread over stacks, and memory use depends on the sampling rate
// and not on the length of the run.
void profile_builder_carry_over(struct profile_builder *builder, const struct profile *old,
                                double chance);

// ---- For builder.c and builder_parts.c

// NULL if such a profile cannot be built in parts.
const struct splitting *profile_builder_splitting(const struct profile_request *request);
// Finds or makes that of a thread, which is zeroed at first.
struct last_comm *profile_builder_last_comm(struct profile_builder *builder, i32 tid);
// Gives the profile what has been tallied, and drops all that refers to it.
void profile_builder_close(struct profile_builder *builder);
