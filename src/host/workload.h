// The command being measured. It is forked first and held just before exec, so that events can be
// opened on it and start counting with its first instruction.
//
//     scoped(workload_deinit) struct workload workload = {0};
//     TRY(workload_prepare(&workload, argv, false));
//     …open events on workload.pid…
//     TRY(workload_release(&workload));
//     while (!workload_has_ended(&workload))
//         poll(…workload.fd…);
//
// If we die before releasing it, it ends without having run.
#pragma once

#include "base/error.h"
#include "host/tasks.h"

struct workload {
    pid_t pid; // 0 if there is none
    int fd;    // poll this, and when it is readable ask workload_has_ended()
    const char *name;
    int gate; // our end of the socket on which it waits; -1 once released

    bool ended;            // and so these are known:
    int status;            // as a shell gives it: the exit code, or 128 plus the signal
    int signal;            // that killed it, or 0
    bool stopped;          // the signal was ours, from workload_stop()
    struct cpu_time usage; // with that of the children it waited for
};

// The program that a name stands for on PATH, or a copy if it has a slash; or NULL.
char *find_command(const char *name);

// `argv` must outlive the workload. `divert_output` sends its standard output to standard error,
// for when ours carries data.
MUST_CHECK struct error *workload_prepare(struct workload *workload, char *const *argv,
                                          bool divert_output);
// Returns once exec has worked, or with an error whose status is 127 or 126.
MUST_CHECK struct error *workload_release(struct workload *workload);

// Never blocks.
bool workload_has_ended(struct workload *workload);
// Blocks until it ends, and returns `status`.
int workload_wait(struct workload *workload);
// Ends it, if it has not ended: unrun if it is still held, else by SIGTERM, and by SIGKILL if two
// seconds do not suffice.
void workload_stop(struct workload *workload);
// Leaves it to run on by itself. Its status counts as 0 unless it has ended.
void workload_let_go(struct workload *workload);
// Stops it and releases everything. Does nothing if it is still zeroed.
void workload_deinit(struct workload *workload);
