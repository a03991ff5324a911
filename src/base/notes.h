// How the lower layers tell the user something without printing: warnings, details for -v, and
// progress. The command supplies the listener. Any thread may call these, and with NULL for the
// notes they do nothing.
#pragma once

#include "base/interner.h"

#include <pthread.h>

enum note_kind {
    NOTE_WARNING,
    NOTE_DETAIL,
    NOTE_PROGRESS
};

struct notes {
    // Called under the lock. NOTE_PROGRESS with "" means that the work is over.
    void (*listener)(struct notes *notes, enum note_kind kind, const char *text);
    int verbosity; // details need 1; below 0, nothing is heard
    pthread_mutex_t lock;
    struct interner said;
};

// A warning that repeats an earlier one is dropped.
PRINTF(2, 3) void note_warning(struct notes *notes, const char *format, ...);
PRINTF(2, 3) void note_detail(struct notes *notes, const char *format, ...);
// `total` is 0 when unknown. Cheap enough to call every few milliseconds.
void note_progress(struct notes *notes, const char *activity, u64 done, u64 total);
void note_progress_end(struct notes *notes);
