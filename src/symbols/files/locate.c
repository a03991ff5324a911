#include "symbols/files/locate.h"

#include "base/file.h"
#include "host/kernel.h"
#include "host/narrow_vdso.h"
#include "symbols/files/search.h"

// These reach into containers, and to files that have been deleted.
static void try_the_process(struct search *search)
{
    struct image *image = search->image;
    struct images *images = image->all;
    struct pinned *pinned = &image->local.container;
    *pinned = pins_take(&images->pins, &image->key);
    image->local.copied_early = pinned->copied;
    if (pinned->copy)
        search_try_open(search, take(pinned->copy));
    if (pinned->file >= 0)
        search_try(search, "/proc/self/fd/%d", pinned->file);
    close_fd(&pinned->file);
    if (pinned->root >= 0 && ++images->containers > images->pins.capacity / 2) {
        pinned_release(pinned);
        images->containers--;
    }
    if (image->seen.pid <= 0)
        return;
    search_try(search, "/proc/%d/root%s", image->seen.pid, image->key.path);
    search_try(search, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, image->seen.pid,
               image->seen.start, image->seen.end);
    if (image->key.inode || image->build_id.size)
        search_try(search, "/proc/%d/exe", image->seen.pid);
}

static void explain_absence(const struct search *search)
{
    struct image *image = search->image;
    if ((image->stored.present && !image->stored.missed) ||
        (image->all->foreign && !image->all->options.symfs))
        return;
    if (search->wreck && image->build_id.size) // others may be of another format
        image_warn_of_damage(image, image->all->live ? image->key.path : search->wreck);
    else if (search->impostor && image->all->live)
        note_warning(image->all->notes,
                     "%s was replaced or deleted before it could be read, so its code has no names",
                     image->key.path);
    else if (search->impostor)
        note_warning(image->all->notes,
                     "%s is not the build that was recorded, so its code has no names.\n"
                     "Put the recorded build under a directory and name that with --symfs.",
                     search->impostor);
}

static struct binary *locate_file(struct image *image)
{
    struct search search = {image, image->build_id, doubt_own_file,
                            .mapped_offset = image->seen.offset};
    const char *path = image->key.path, *symfs = image->all->options.symfs;
    if (image->all->live)
        try_the_process(&search);
    search_try_archive(&search);
    search_try(&search, "%s%s", symfs ?: "", path);
    if (symfs && image->build_id.size)
        search_try(&search, "%s/%s", symfs, path_base(path));
    search_try_directories(&search, path_base(path));
    search_try_fingerprint(&search);
    search_try_caches(&search, KEPT_BINARY);
    if (!image->stored.present)
        search_try_server(&search, KEPT_BINARY);
    if (!search.found)
        explain_absence(&search);
    return search_end(&search);
}

static struct binary *locate_vdso(struct image *image)
{
    size_t size;
    bool is_wide = image->seen.start > UINT32_MAX;
    void *ours = is_wide ? host_vdso(&size) : host_narrow_vdso(&size);
    struct binary *binary = ours ? binary_from_memory(ours, size, image->name) : NULL;
    if (binary && (image->build_id.size ? build_id_equal(&image->build_id, &binary->build_id)
                                        : !image->all->foreign))
        return binary;
    binary_destroy(binary);
    struct search search = {image, image->build_id};
    search_try_caches(&search, KEPT_VDSO);
    return search_end(&search);
}

struct binary *locate_binary(struct image *image)
{
    switch (image->key.kind) {
    case IMAGE_FILE:
        return locate_file(image);
    case IMAGE_VDSO:
        return locate_vdso(image);
    case IMAGE_KERNEL:
        return locate_vmlinux(image);
    case IMAGE_MODULE:
        return locate_module(image);
    default:
        return NULL;
    }
}
