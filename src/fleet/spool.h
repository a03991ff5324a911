// The profiles that wait for one back end: a queue of files, each one chunk, within a bound.
//
// A profile leaves it only when the server has taken it, so a kill loses nothing, and at worst
// makes us send one again. Beyond the bound, profiles are replaced by a *gap*: an interval without
// rows, whose losses count them. Those at the *front*, from which batches are taken, are spared,
// since a server that did not answer may have them all the same. So every sample is either
// delivered or counted as dropped, and never both.
//
// If the disk is full, a few megabytes wait in memory. One thread at a time may use a spool.
#pragma once

#include "profile/labelled/labelled.h"

enum {
    SPOOL_FRONT_MAX = 64, // profiles
};

struct spooled_chunk {
    u64 number;         // which names its file, and grows along the queue
    u64 size;           // in whole blocks
    struct buffer held; // the chunk, if it could not be written
    bool is_gap;
};

// Zero-initialise it.
struct profile_spool {
    char *path;
    VEC(struct spooled_chunk) queue;
    u64 dropped;      // profiles, since it was opened
    int disk_failure; // the errno of the last write, or 0

    // The rest is private.
    int directory;
    u64 size_max, size, size_held, last_number;
};

// Takes a directory in `parent` whose name starts with `name`, and that no other process is using.
// What earlier runs have left in any such directory joins the queue. Call profile_spool_close()
// whether or not this works.
MUST_CHECK struct error *profile_spool_open(struct profile_spool *spool, const char *parent,
                                            const char *name, u64 size_max);
void profile_spool_close(struct profile_spool *spool);

// Adds a chunk that stands by itself, and takes the buffer's contents.
void profile_spool_add(struct profile_spool *spool, struct buffer *chunk);
// Appends up to `count_max` profiles of the front to `batch`, and returns how many. One that cannot
// be read has become a gap.
size_t profile_spool_peek(struct profile_spool *spool, size_t count_max,
                          struct labelled_profile *batch);
// Removes those that were last peeked at.
void profile_spool_remove(struct profile_spool *spool, size_t count);
// Replaces the first, which the server will never take, by a gap, and returns true. One that has no
// rows is removed instead. Neither counts in `dropped`.
bool profile_spool_give_up(struct profile_spool *spool);
