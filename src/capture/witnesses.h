// Finds out which counters a new thread has inherited, which the kernel does not tell.
//
// A witness is an inherited event that only reports context switches. A row of them, one for each
// CPU, is opened on a thread before its counters and another row after them. A child inherits what
// its parent had at one instant, so the witnesses that report its first run say what else it has.
#pragma once

#include "capture/rings.h"

enum inheritance {
    INHERITED_NOTHING,
    INHERITED_SOME, // or perhaps nothing, or all
    INHERITED_ALL,
};

struct witness {
    int fd; // -1 once dismissed
    pid_t source;
    enum inheritance proves;
};

struct witnesses {
    struct rings rings;
    VEC(struct witness) list;
    struct map by_id;
    struct map heard; // the witness that proves most, by the id of the thread that it saw
    bool overflowed;  // some reports may have been lost
};

// Zero-initialise them, and close them whether or not this works.
MUST_CHECK struct error *witnesses_open(struct witnesses *witnesses, const int_vec *cpus);
// Opens a row on a thread, unless that has ended or may not be traced.
MUST_CHECK struct error *witnesses_post(struct witnesses *witnesses, pid_t tid,
                                        enum inheritance proves);
// Closes a thread's rows, and forgets what they reported.
void witnesses_dismiss(struct witnesses *witnesses, pid_t tid);
// Reads the witnesses' reports so far. Call it often, since a busy server fills the rings.
void witnesses_listen(struct witnesses *witnesses);
// Returns what a thread has inherited, and sets `source` to the thread that it inherited from.
// Trust INHERITED_NOTHING only for a thread that had run before the last witnesses_listen().
enum inheritance witnesses_testify(const struct witnesses *witnesses, pid_t tid, pid_t *source);
void witnesses_close(struct witnesses *witnesses);
