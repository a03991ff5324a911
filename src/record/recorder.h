// Makes a recording: a live session, and the sink that writes its stream to a file.
#pragma once

#include "record/gauge_watch.h"
#include "record/session.h"

struct recorder {
    struct live_session session;
    struct spool spool;
    // Called once sampling has begun, just before the file takes its name. May be NULL.
    struct error *(*on_start)(const struct recorder *recorder, void *context);
    // Called for each file that a switch finishes. May be NULL.
    void (*on_switch)(const struct recorder *recorder, void *context);
    void *context;

    // The rest is private.
    struct sink sink;
    struct record_request *request;
    char *const *command_line;
    struct callchain callchain;
    struct gauge_watch gauges;   // for --wall
    u64 flushed_at, switched_at; // 0 until sampling has begun
    bool wants_switch;
};

// Records until the command or the target ends, or a signal comes. `command` may be empty;
// `command_line` is stored. Zero-initialise the recorder, and deinitialise it in any case.
MUST_CHECK struct error *recorder_run(struct recorder *recorder, struct record_request *request,
                                      char *const *command, char *const *command_line,
                                      struct notes *notes);
void recorder_deinit(struct recorder *recorder);
