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
// nothing: a new file costs one path lookup, a known one a hash. What is not a file is ignored.
void images_pin_mapping(struct images *images, const struct mapped_file *file);

// The rest is for symbols/.

enum {
    PINS_MOST = 256, // beyond this, or a quarter of the descriptors allowed, the oldest is let go
};

struct pins {
    pthread_mutex_t lock;
    struct pin {
        u64 identity;
        int fd;
    } ring[PINS_MOST];
    size_t capacity, count; // `count` is of all there ever were
    struct map slots;       // by identity
};

void pins_init(struct pins *pins);
void pins_deinit(struct pins *pins);
// An O_PATH descriptor for the caller to close, or -1. What it leads to has yet to be checked.
int pins_take(struct pins *pins, const struct image_key *key);
