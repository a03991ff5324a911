// Live commands. A recorder that is given a watcher writes no file: it hands over every record as
// it happens, in time order, and with the tasks and mappings brought up to date.
//
//     struct recorder recorder = {.watcher = &mine.watcher};
//     TRY(recorder_run(&recorder, &request, command, NULL, notes));
//
// A watcher may take its time. Records wait for it up to `backlog`, and are then counted as lost.
#pragma once

#include "stream/stream.h"

struct recorder;

enum watcher_wish {
    WATCHER_GOES_ON,
    WATCHER_SITS_OUT, // measure no more, but wait for a command that was being measured
    WATCHER_LEAVES,   // end now, and let such a command run on
};

struct watcher {
    // Called once the events are open, before any is on and before the command runs.
    struct error *(*begin)(struct watcher *watcher, struct recorder *recorder);
    // Ends of rounds are among the records, and come even when nothing happens.
    void (*see)(struct watcher *watcher, const struct moment *moment);
    // May be NULL. Called after every wake-up, which `fd` becoming readable also causes.
    void (*attend)(struct watcher *watcher);
    int fd;
    u64 round;      // the longest that one takes; a record is seen within two. 0 for the usual.
    size_t backlog; // bytes; 0 for the usual
    bool names_kernel;
    bool names_nothing; // so mapped files need not be held
    enum watcher_wish wish;
};
