#include "symbols/files/sharing.h"

#include "symbols/image.h"

#include <assert.h>
#include <unistd.h>

void images_share(struct images *images, struct images *first)
{
    assert(!images->live);
    images->first = first;
    autofree char *archive =
        images->directory ? xasprintf("%s/" PERF_CACHE, images->directory) : NULL;
    images->has_archive = archive && access(archive, F_OK) == 0;
}

void sharing_deinit(struct sharing *sharing)
{
    interner_deinit(&sharing->keys);
    vec_free(&sharing->by_key);
}

// What is under the key, which becomes `fresh` if that is nothing. An empty key has nothing.
static void *look_up(struct images *images, const struct buffer *key, void *fresh)
{
    if (!images->first || !key->size)
        return NULL;
    struct sharing *sharing = &images->first->sharing;
    pthread_mutex_lock(&sharing->lock);
    u32 id = intern_bytes(&sharing->keys, key->data, key->size);
    vec_extend(&sharing->by_key, id + 1, 0);
    void *found = sharing->by_key.items[id] = sharing->by_key.items[id] ?: fresh;
    pthread_mutex_unlock(&sharing->lock);
    return found;
}

static void *look_up_name(struct images *images, const char *kind, const char *name, void *fresh)
{
    autobuffer struct buffer key = {0};
    put_cstring(&key, kind);
    put_cstring(&key, name);
    return look_up(images, &key, fresh);
}

void *sharing_get(struct images *images, const char *kind, const char *name)
{
    return look_up_name(images, kind, name, NULL);
}

void sharing_put(struct images *images, const char *kind, const char *name, void *thing)
{
    look_up_name(images, kind, name, thing);
}

// ---- Lenders

// All that the search for its files goes by, but for an archive.
static void put_identity(struct buffer *key, const struct image *image)
{
    if (!image->build_id.size && !image->stored.fingerprint)
        return;
    put_cstring(key, "identity");
    put_cstring(key, image->key.path);
    put_bytes(key, (char[]){(char)image->key.kind, image->stored.present, image->all->foreign}, 3);
    put_bytes(key, image->build_id.bytes, sizeof image->build_id.bytes);
    put_u64(key, image->stored.fingerprint);
    vec_each (segment, &image->stored.segments)
        put_bytes(key, (u64[]){segment->offset, segment->link_address, segment->size},
                  3 * sizeof(u64));
}

static void put_file(struct buffer *key, const struct image *image, const struct binary *binary)
{
    const struct stat *status = &binary->status;
    if (!status->st_ino)
        return;
    const u64 numbers[] = {image->key.kind, status->st_dev,   status->st_ino,
                           status->st_size, status->st_ctime, binary->base};
    put_cstring(key, "file");
    put_cstring(key, image->key.path);
    put_bytes(key, numbers, sizeof numbers);
}

// An archive beside the recording may hold what the lender could not find.
static bool has_all_to_be_had(const struct image *lender, const struct images *images)
{
    const struct binary *binary = lender->local.binary;
    return !images->has_archive || streq(lender->all->directory ?: "", images->directory) ||
           (binary && binary_has_dwarf(lender->local.debug ?: binary));
}

// The images of one recording are named in parallel, so no two of them get the same lender.
static struct image *borrow(struct image *image, const struct buffer *key)
{
    struct images *images = image->all;
    struct image *lender = look_up(images, key, NULL);
    return lender && lender->all != images &&
                   atomic_exchange(&lender->local.lent_to, images) != images &&
                   has_all_to_be_had(lender, images)
               ? lender
               : NULL;
}

// Where the kernel and its modules lay is worked out during the search, which they cannot skip.
struct image *sharing_find_by_identity(struct image *image)
{
    autobuffer struct buffer key = {0};
    if (image->all->first && !image_is_in_kernel(image))
        put_identity(&key, image);
    return borrow(image, &key);
}

struct image *sharing_find_by_file(struct image *image, const struct binary *binary)
{
    autobuffer struct buffer key = {0};
    if (image->all->first && binary)
        put_file(&key, image, binary);
    else if (image->all->first && image_is_in_kernel(image))
        put_identity(&key, image);
    struct image *lender = borrow(image, &key);
    return lender && !lender->local.binary == !binary ? lender : NULL;
}

void sharing_offer(struct image *image)
{
    const struct binary *binary = image->local.binary;
    autobuffer struct buffer identity = {0}, file = {0};
    if (!image->all->first)
        return;
    if (!binary || !binary->base) // a member may lie elsewhere in another recording's file
        put_identity(&identity, image);
    if (binary)
        put_file(&file, image, binary);
    look_up(image->all, &identity, image);
    look_up(image->all, &file, image);
}
