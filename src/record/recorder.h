// Makes a recording: opens the events, runs the command, and passes what the kernel reports through
// the stream and into a file, or to a watcher.
#pragma once

#include "capture/control.h"
#include "capture/copier.h"
#include "capture/drain.h"
#include "capture/feeder.h"
#include "capture/sampling.h"
#include "host/workload.h"
#include "record/accounts.h"
#include "record/spool.h"
#include "record/waits.h"
#include "record/watcher.h"

// When to finish one file and start the next.
struct switch_request {
    bool on_signal; // SIGUSR2
    u64 size, interval;
};

// Zero-initialise it; commands/cli/record_options.h fills it in.
struct record_request {
    struct event_list events;
    struct target_request target;
    struct sampling_request sampling;
    struct wait_request waiting;
    struct control_request control;
    struct switch_request switching;
    struct spool_options output;
    struct feeder *feeder; // or NULL
    u64 maps_timeout;      // for reading the mappings of one running process; 0 for none
    bool no_inherit, overwrite, dry_run;
    bool owns_stdout; // so the command's goes to standard error
    u64 size_most;    // stop at this size; 0 for never
};

struct recorder {
    // What the command needs afterwards.
    struct stream stream;
    struct spool spool;
    int status; // the command's, or 0
    // Called once sampling has begun, just before the file takes its name. May be NULL.
    struct error *(*on_start)(const struct recorder *recorder, void *context);
    // Called for each file that a switch finishes. May be NULL.
    void (*on_switch)(const struct recorder *recorder, void *context);
    void *context;
    struct watcher *watcher; // or NULL

    // The rest is private.
    struct record_request *request;
    struct notes *notes;
    struct target target;
    struct workload workload;
    struct control control;
    struct rings rings;
    struct counters counters;
    struct sampler sampler;
    struct copier copier;
    struct header header; // the events as opened
    struct drain drain;
    struct trace trace;
    struct waits waits;
    struct accounts accounts;
    u64_vec samples; // of each event, as they came from the drain
    u64 flushed_at, measured_at, switched_at;
    bool stopping;
};

// Records until the command or the target ends, or a signal comes. `command` may be empty;
// `command_line` is stored. Zero-initialise the recorder, and deinitialise it in any case.
MUST_CHECK struct error *recorder_run(struct recorder *recorder, struct record_request *request,
                                      char *const *command, char *const *command_line,
                                      struct notes *notes);
void recorder_deinit(struct recorder *recorder);
