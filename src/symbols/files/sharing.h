// Lets recordings that are merged read each binary, its debug data and the kernel's lists once.
//
// Every recording keeps images of its own, since it has its own mappings and stored names. But an
// image whose file an earlier recording has opened takes that recording's image as its *lender*,
// and uses its files and tables. The recordings must be read one after another, and none may be
// used once one has been closed.
#pragma once

#include "base/interner.h"

#include <pthread.h>

struct binary;
struct image;
struct images;

struct sharing {
    pthread_mutex_t lock;
    struct interner keys;
    VEC(void *) by_key;
};

// Call it for each recording before it is read, also for the `first` itself.
void images_share(struct images *images, struct images *first);

// The rest is for symbols/. It finds and keeps nothing for images that do not share.

void sharing_deinit(struct sharing *sharing);

// A lender by what the recording says of the image, which saves looking for its file; or NULL.
struct image *sharing_find_by_identity(struct image *image);
// A lender that found the same file as this image did, or NULL. `binary` is NULL if it found none.
struct image *sharing_find_by_file(struct image *image, const struct binary *binary);
// Makes a lender of an image that has just looked for its file.
void sharing_offer(struct image *image);

// What an earlier recording has put under a `kind` and a `name`, or NULL. The first to put stays.
void *sharing_get(struct images *images, const char *kind, const char *name);
void sharing_put(struct images *images, const char *kind, const char *name, void *thing);
