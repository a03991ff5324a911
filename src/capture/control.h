// Switching events on and off during a run: after a delay (-D), or when another program says so
// (--control). Both arrive through one descriptor.
//
//     scoped(control_close) struct control control = {0};
//     TRY(control_open(&control, &settings.control, notes));
//     TRY(counters_open(…, (struct counter_options){.held = control_holds(&control)}));
//     …start the counters and the workload…
//     control_start(&control);
//     …whenever control.fd is readable:
//     for (enum control_command command; (command = control_next(&control, &counters));)
//         stop |= command == CONTROL_STOP;
#pragma once

#include "base/buffer.h"
#include "capture/counters.h"

// As it was typed. Zero-initialise it; commands/cli/control_options.h fills it in.
struct control_request {
    const char *delay;   // milliseconds: "500", "-1" for until told, or spans: "10-20,30-40"
    const char *channel; // "fifo:COMMANDS[,ACKS]" or "fd:N[,M]"
};

enum control_command {
    CONTROL_NONE,
    CONTROL_ENABLE,   // already done
    CONTROL_DISABLE,  // already done
    CONTROL_SNAPSHOT, // for the caller to do
    CONTROL_STOP,     // for the caller to do
};

struct control {
    int fd; // to poll; -1 if nothing was requested
    bool opened, holds, owes_ack;
    int commands, acks, timer;
    struct buffer pending; // commands read but not yet carried out
    u64_vec switches;      // when to switch on, off, on and so on, counted from `started`
    size_t switched;
    u64 started;
    struct notes *notes;
};

MUST_CHECK struct error *control_open(struct control *control,
                                      const struct control_request *request, struct notes *notes);
// Whether the events are to start switched off.
bool control_holds(const struct control *control);
// Starts the delay, afresh each time.
void control_start(struct control *control);
// Never blocks. Call it until it returns CONTROL_NONE: each call acknowledges the command before,
// so the sender hears back only once the caller has acted.
enum control_command control_next(struct control *control, const struct counters *counters);
void control_close(struct control *control);
