// Holds on to mapped files from the moment they are mapped. By the time a sample needs one, its
// process may be gone with its mount namespace, or the file may have been deleted or replaced.
#pragma once

#include "base/build_id.h"
#include "base/map.h"

#include <pthread.h>

struct images;
struct image_key;

// The fields of a PERF_RECORD_MMAP2 that tell which file it is and where to reach it.
struct mapped_file {
    i32 pid;
    u64 start, size;
    const char *path;
    struct build_id build_id;
    u64 inode;
};

// Call it for each executable mapping as soon as the kernel reports it. Any thread may. It reads
// nothing: a new file costs a few path lookups, a known one a hash. What is not a file is ignored.
void images_pin_mapping(struct images *images, const struct mapped_file *file);

// The rest is for symbols/.

enum {
    PINS_MOST = 256, // beyond this, or an eighth of the descriptors allowed, the oldest is let go
};

// O_PATH descriptors, or -1. What they lead to has yet to be checked.
struct pinned {
    int file;
    // Only for a process that has mounts of its own: where the file's debug data may be.
    int directory, root;
};

#define NOT_PINNED ((struct pinned){-1, -1, -1})
void pinned_release(struct pinned *pinned);

struct pins {
    pthread_mutex_t lock;
    struct pin {
        u64 identity;
        struct pinned fds;
    } ring[PINS_MOST];
    size_t capacity, count; // `count` is of all there ever were
    u64 our_mounts;         // the inode of our mount namespace
    struct map slots;       // by identity
};

void pins_init(struct pins *pins);
void pins_deinit(struct pins *pins);
// For the caller to release.
struct pinned pins_take(struct pins *pins, const struct image_key *key);
