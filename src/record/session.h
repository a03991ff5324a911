// The live source of a stream. It opens the events, runs the command, and feeds what the kernel
// reports to the sinks until the command or the target ends, or a signal comes.
//
//     scoped(live_session_deinit) struct live_session session = {0};
//     TRY(live_session_open(&session, &request, command, (struct live_options){0}, notes));
//     TRY(stream_run(&session.stream, NULL, &sink));
//
// Sinks begin before any event is on, and tick after every wake-up, of which there is one at least
// every round. A sink may take its time: records wait for it up to `backlog`, and are then lost.
#pragma once

#include "base/clock.h"
#include "capture/control.h"
#include "capture/copier.h"
#include "host/workload.h"
#include "record/accounts.h"
#include "record/request.h"
#include "runtimes/runtimes.h"
#include "stream/sieve.h"
#include "stream/sink.h"

struct live_options {
    u64 round;      // the longest that one takes; a record is delivered within two. 0 for the usual
    u64 look_every; // for newly mapped files, which are held from then on; 0 for the usual
    size_t backlog; // bytes; 0 for the usual
    bool names_kernel;  // so its names are read ahead
    bool names_nothing; // so mapped files need not be held
    bool shows_the_end; // of its targets, which therefore needs no message
    enum frame_choice shown_frames;
};

struct live_session {
    struct stream stream;
    struct target target;
    struct counters counters;
    struct rings rings;
    struct accounts accounts;
    int status;  // the command's, or 0
    int wake_fd; // a sink may set this to be ticked when it is readable; -1 at first

    // The rest is private.
    struct record_request *request;
    char *const *command;
    struct live_options options;
    struct notes *notes;
    struct workload workload;
    struct control control;
    struct sampler sampler;
    struct copier copier;
    struct runtimes runtimes;
    struct header header; // of the events as sinks see them
    struct header opened; // as the kernel writes them, if waits make that differ
    struct drain drain;
    struct sieve sieve;
    struct waits waits;
    struct sink bookkeeper;
    u64_vec samples; // of each event
    u64 measured_at;
    bool stopping;
};

// `command` may be empty. Zero-initialise the session, do not move it, and deinitialise it whether
// or not this works. The command is held until the stream is run.
MUST_CHECK struct error *live_session_open(struct live_session *session,
                                           struct record_request *request, char *const *command,
                                           struct live_options options, struct notes *notes);

// The time that a sample would have now.
static inline u64 live_session_now(const struct live_session *session)
{
    return clock_read(sampling_clock(&session->request->sampling));
}

// For a sink's tick: the next tick is to come at once, with what the kernel has by then.
static inline void live_session_hurry(struct live_session *session)
{
    drain_hurry(&session->drain);
}

void live_session_deinit(struct live_session *session);
