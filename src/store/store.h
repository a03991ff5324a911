// A directory of labelled profiles, bounded in size and age: see docs/store-format.md.
//
// It is a set of *segments*, each a run of chunks that one agent appends to. Nothing is rewritten,
// so a reader needs no lock, and a kill or a full disk costs at most the chunk being written.
#pragma once

#include "base/clock.h"
#include "profile/labelled/destination.h"
#include "profile/labelled/query.h"

#define STORE_SIZE_MIN (64 * KIB)
#define STORE_INTERVAL_MAX HOUR

// A store remembers those that it was last given. One that is 0 stays as it was.
struct store_limits {
    u64 size; // in bytes, at least STORE_SIZE_MIN
    u64 age;
};

// Makes the directory if need be. Several agents may write to one store. No interval that is sent
// to it may be longer than STORE_INTERVAL_MAX.
MUST_CHECK struct error *store_open(const char *path, struct store_limits limits,
                                    struct notes *notes, struct profile_destination **destination);

extern const struct profile_source store_source;

// Where the agent keeps `name` unless it is told otherwise, for the caller to free.
char *state_directory(const char *name);
