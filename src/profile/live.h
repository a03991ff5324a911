// A profile of what is happening now: samples are added as they come, and the older ones fade.
//
// A sample fades by being dropped at random rather than by losing weight. Shares stay unbiased
// however thinly the samples are spread over stacks, and memory follows the rate, not the time.
#pragma once

#include "profile/profile.h"

// Fill in the last two, and call live_begin().
struct live_profile {
    struct profile profile;
    struct pairs places; // a sampled frame in a context
    u32 place_count;
    struct map tally_by_place;
    u64 dice;

    struct stream *stream;
    const struct profile_request *request; // without fields or branches
};

void live_begin(struct live_profile *live);
void live_deinit(struct live_profile *live);

// `trace` is NULL if stacks were not asked for.
void live_add(struct live_profile *live, const struct moment *moment, const struct trace *trace);
// Hands over the profile as it is, with its frames resolved, and carries on with a copy that has
// each of its samples by this chance.
struct profile live_take(struct live_profile *live, double chance);
