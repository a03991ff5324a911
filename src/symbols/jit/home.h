// Where a running process keeps its map or its jitdump, and who it is. In a container the map has
// another number and lies in another /tmp, which goes when the container does unless we hold it.
#pragma once

#include "symbols/jit/growth.h"

#include <pthread.h>
#include <sys/types.h>

#define NO_USER ((uid_t)-1)

// What is known of the process that should have written a file.
struct jit_author {
    uid_t user;    // or NO_USER
    i32 inner_pid; // its number in its own PID namespace
    i64 born;      // seconds since 1970, or 0
};

struct jit_home {
    i32 pid;
    bool of_dump;
    struct jit_author author;
    int directory; // an O_PATH descriptor, or -1
};

enum {
    JIT_HOMES_MAX = 64 // beyond this, the oldest is let go
};

struct jit_homes {
    pthread_mutex_t lock;
    struct jit_home ring[JIT_HOMES_MAX];
    size_t count;             // of all there ever were
    struct map_growth growth; // of the maps in those that were held
};

// False, with `author` untouched, if the process is not running.
MUST_CHECK bool jit_author_of(i32 pid, struct jit_author *author);

// The running process that one was forked from, if neither has called exec since; or 0.
i32 jit_forked_from(i32 pid);

// `dump` is the path of a jitdump, or NULL for the map. Any thread may hold a home.
void jit_homes_hold(struct jit_homes *homes, i32 pid, const char *dump);
// The one that is held, or else what can be found now. The caller closes its directory.
MUST_CHECK bool jit_homes_take(struct jit_homes *homes, i32 pid, const char *dump,
                               struct jit_home *home);
void jit_homes_deinit(struct jit_homes *homes);
