// Keeps mapped files open from the moment they are mapped. By the time a sample needs one, its
// process may be gone with its mount namespace, or the file may have been deleted or replaced.
#pragma once

#include "base/build_id.h"
#include "base/map.h"

#include <pthread.h>
#include <sys/stat.h>

struct binary;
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

// Call it for each executable mapping as soon as the kernel reports it. Any thread may. A known
// build id costs a hash, and any other file a few path lookups. What is not a file is ignored. Only
// a small file without a build id is read, since the next program may be written over it at any
// moment.
//
// Returns its *edition*, which tells the programs apart that are written into one inode in turn. It
// is 0 for a file that has a build id, or has not changed since the images were made.
u32 images_pin_mapping(struct images *images, const struct mapped_file *file);
// Call it every few milliseconds, from any thread, to date what runtimes add to their maps.
void images_watch(struct images *images);

// The rest is for symbols/.

enum {
    PINS_MAX = 256, // beyond this, or an eighth of the descriptors allowed, the oldest is let go
};

// O_PATH descriptors, or -1. What they lead to has yet to be checked.
struct pinned {
    int file;
    // Only for a process that has mounts of its own: where the file's debug data may be.
    int directory, root;
    struct binary *copy; // of a small file that has no build id, or NULL
    size_t copied;       // what that counts for in the pins' `copied`
};

#define NOT_PINNED ((struct pinned){-1, -1, -1})
void pinned_release(struct pinned *pinned);

struct pins {
    pthread_mutex_t lock;
    struct pin {
        u64 identity;
        struct pinned fds;
    } ring[PINS_MAX];
    size_t capacity, count; // `count` is of all there ever were
    u64 our_mounts;         // the inode of our mount namespace
    u64 copied;             // bytes, of the copies that pins and images still have
    u64 began;              // by the clock that files are stamped by
    struct map slots;       // by identity
};

void pins_init(struct pins *pins);
void pins_deinit(struct pins *pins);
// Whether a file is still that edition of itself.
bool pins_is_edition(const struct pins *pins, const struct stat *status, u32 edition);
// For the caller to release.
struct pinned pins_take(struct pins *pins, const struct image_key *key);
// Call it when an image is released, with the number of bytes that were copied for it. The next
// mapping of its file is then pinned anew.
void pins_forget(struct pins *pins, const struct image_key *key, size_t copied);
