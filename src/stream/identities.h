// Each process's command line and cgroup. The kernel reports neither, so a live stream reads them
// from /proc for the processes that it gets samples of, and a recording stores what was read. Only
// with --all-cgroups does each sample have the id of its cgroup, and a record the path for that id.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "stream/tasks.h"

// What was found at a sample of this time.
struct identity {
    u64 time;
    i32 pid;
    const char *cmdline, *cgroup; // either may be NULL
};

// Zero-initialise it.
struct identities {
    bool reads_proc, stores; // set these for a live stream
    struct buffer chunk;     // if it stores: what has been read, for the caller to empty

    // The rest is private.
    VEC(struct identity) stored; // in order of time from `next` on
    size_t next;
    struct interner paths;
    struct map path_by_id;
};

void identities_deinit(struct identities *identities);

// Takes in a CHUNK_IDENTITIES. False if it is damaged.
MUST_CHECK bool identities_read(struct identities *identities, struct bytes chunk,
                                struct tasks *tasks);
// Takes in a PERF_RECORD_CGROUP.
void identities_name_cgroup(struct identities *identities, struct bytes body);
// The path for a sample's id, or NULL.
const char *identities_cgroup(const struct identities *identities, u64 id);
// Adds all that is known of the processes to `chunk`, for a file that lacks what came before.
void identities_store_all(struct identities *identities, const struct tasks *tasks);

static inline bool identities_may_change(const struct identities *identities)
{
    return identities->reads_proc || identities->next < identities->stored.count;
}

// Brings the processes up to date for a sample of this thread and time.
void identities_update(struct identities *identities, struct tasks *tasks,
                       const struct thread *thread, u64 time);

// What the path of a cgroup says. Each is empty if it does not.
struct cgroup_owner {
    const char *runtime; // "docker"
    char container[13];  // the start of its id
    char unit[256];      // of systemd, the innermost: "nginx.service"
};

struct cgroup_owner cgroup_owner(const char *path);
// Appends the path, and then the container or systemd unit that it gives: " (docker 3f4e8a1b2c9d)".
void put_cgroup(struct buffer *out, const char *path);
