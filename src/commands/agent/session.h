// The agent's sink: it sums a live stream, and hands each interval to the destinations.
#pragma once

#include "profile/builder.h"
#include "profile/labelled/collect.h"
#include "profile/labelled/destination.h"
#include "record/session.h"

// Fill in the first part and zero the rest.
struct agent_session {
    struct live_session *live;
    const struct labelling *labelling;
    const destination_vec *destinations;
    u64 interval; // profiles end when the wall clock is at a multiple of it
    struct notes *notes;

    // Of all that has been handed over.
    u64 profiles;
    struct weight total;

    // The rest is private.
    struct sink sink;
    struct profile_request request;
    struct profile_builder builder;
    struct profile profiles_in_turn[2], *growing;
    int timer;
    u64 sender;
    u64 start, end; // of this interval, by the wall clock
    u64 ended_at;   // by the samples' clock, while its last samples are on their way; or 0
    u64 lost;       // samples, before this interval
    u64 forgot_at;
};

// Runs until the target ends or a signal comes.
MUST_CHECK struct error *agent_session_run(struct agent_session *session);
