#include "symbols/files/search.h"

#include "base/file.h"
#include "symbols/elf/fingerprint.h"
#include "symbols/elf/member.h"
#include "symbols/files/paths.h"

#include <errno.h>

// While recording, a build may write over a file that we have mapped. So files are copied, up to
// these sizes for one and for all.
#define COPY_MAX (64 * MIB)
#define COPIES_MAX (256 * MIB)

static struct binary *open_candidate(const struct search *search, const char *path)
{
    struct image *image = search->image;
    struct images *images = image->all;
    struct stat status;
    if (image->key.kind == IMAGE_MODULE &&
        (ends_with(path, ".xz") || ends_with(path, ".zst") || ends_with(path, ".gz")))
        return binary_read(path);
    if (!images->live || image->key.kind != IMAGE_FILE || is_distribution_path(image->key.path) ||
        stat(path, &status) != 0 || (size_t)status.st_size > COPY_MAX ||
        images->copied + status.st_size > COPIES_MAX)
        return binary_open(path);
    size_t size = status.st_size;
    struct binary *copy = images->is_lean ? binary_read_lean(path, &size) : binary_read(path);
    images->copied += copy ? size : 0;
    image->local.copied += copy ? size : 0;
    return copy;
}

static const char *why_unread(int failure)
{
    return failure == ENOENT || failure == ENOTDIR ? "nothing there"
           : failure == ENOEXEC                    ? DAMAGED
           : failure == EINVAL                     ? "not a regular file"
                                                   : strerror(failure);
}

// The file may well be the right one, so it must not pass for missing.
static void warn_of_shortage(const struct search *search, int failure)
{
    if (failure == ENOMEM)
        image_warn_of_memory(search->image);
    else if (failure == EMFILE || failure == ENFILE)
        note_warning(search->image->all->notes,
                     "too many files are open, so names in %s may be missing.\n"
                     "Raise the limit with 'ulimit -n'.",
                     search->image->name);
}

// Call it straight after opening the candidate, which it takes over.
static void judge(struct search *search, const char *path, struct binary *candidate)
{
    const char *objection = NULL;
    if (!candidate) {
        int failure = errno;
        objection = why_unread(failure);
        warn_of_shortage(search, failure);
    } else if (search->build_id.size && !candidate->build_id.size && candidate->damaged) {
        objection = DAMAGED;
    } else if (search->build_id.size && !build_id_equal(&search->build_id, &candidate->build_id)) {
        objection = ANOTHER_BUILD;
    } else if (search->objection) {
        objection = search->objection(search, candidate);
    }
    if (objection && streq(objection, ANOTHER_BUILD))
        search->impostor = search->impostor ?: xstrdup(path);
    if (objection && streq(objection, DAMAGED))
        search->wreck = search->wreck ?: xstrdup(path);
    note_detail(search->image->all->notes, "%s: tried %s: %s", search->image->name, path,
                objection ?: "found");
    if (objection)
        binary_destroy(candidate);
    else
        search->found = candidate;
}

static void try_path(struct search *search, const char *path)
{
    if (search->found)
        return;
    struct binary *candidate = open_candidate(search, path);
    if (!candidate && errno == ENOEXEC && search->mapped_offset)
        candidate = binary_open_member(path, search->mapped_offset);
    judge(search, path, candidate);
}

void search_try_open(struct search *search, struct binary *candidate)
{
    if (search->found)
        binary_destroy(candidate);
    else
        judge(search, search->image->key.path, candidate);
}

#define FORMAT_INTO(text, format)            \
    autobuffer struct buffer text = {0};     \
    va_list arguments;                       \
    va_start(arguments, format);             \
    put_vformat(&(text), format, arguments); \
    va_end(arguments)

void search_try(struct search *search, const char *format, ...)
{
    FORMAT_INTO(path, format);
    try_path(search, buffer_string(&path));
}

void search_try_rooted(struct search *search, const char *format, ...)
{
    FORMAT_INTO(path, format);
    const struct image *image = search->image;
    search_try(search, "%s%s", image->all->options.symfs ?: "", buffer_string(&path));
    const struct pinned *container = &image->local.container;
    size_t directory = path_base(image->key.path) - image->key.path;
    if (container->directory >= 0 && strncmp(path.data, image->key.path, directory) == 0)
        search_try(search, "/proc/self/fd/%d/%s", container->directory, path.data + directory);
    else if (container->root >= 0)
        search_try(search, "/proc/self/fd/%d%s", container->root, path.data);
    else if (image->all->live && image->seen.pid > 0)
        search_try(search, "/proc/%d/root%s", image->seen.pid, path.data);
}

// Overlay file systems put the number of the layer in an inode's top bits.
static bool has_its_inode(const struct binary *candidate, const struct image *image)
{
    return (u32)image->key.inode == (u32)candidate->status.st_ino;
}

static bool shares_its_path(const struct image *image)
{
    vec_each (other, &image->all->list)
        if (*other && (*other)->key.path == image->key.path && (*other)->key.inode &&
            image->key.inode && (u32)(*other)->key.inode != (u32)image->key.inode)
            return true;
    return false;
}

const char *doubt_unidentified(struct search *search, struct binary *candidate)
{
    const struct image *image = search->image;
    const struct images *images = image->all;
    if (search->build_id.size || images->options.symfs)
        return NULL;
    if (images->live)
        return image->key.inode &&
                       (!has_its_inode(candidate, image) ||
                        !pins_is_edition(&images->pins, &candidate->status, image->key.edition))
                   ? ANOTHER_BUILD
                   : NULL;
    if (image->stored.missed)
        return ANOTHER_BUILD;
    bool is_newer = images->recorded_at && candidate->status.st_mtime > images->recorded_at;
    bool is_untouched = images->recorded_at && !is_newer && has_its_inode(candidate, image) &&
                        !image->seen.reused && !image->key.edition;
    if (images->foreign || (image->stored.present && !is_untouched))
        return "no build id to know it by";
    if (!has_its_inode(candidate, image) && shares_its_path(image))
        return ANOTHER_BUILD;
    if (is_newer || image->seen.reused)
        note_warning(images->notes,
                     "%s %s the recording, which has no build id for it, so its names may be wrong",
                     candidate->path, is_newer ? "is newer than" : "was replaced during");
    return NULL;
}

const char *doubt_own_file(struct search *search, struct binary *candidate)
{
    u64 recorded = search->image->stored.fingerprint;
    u64 found = recorded ? binary_fingerprint(candidate) : 0;
    if (!found)
        return doubt_unidentified(search, candidate);
    return found == recorded ? NULL : candidate->damaged ? DAMAGED : ANOTHER_BUILD;
}

char *archived_path(const struct image *image)
{
    u64 mapping = hash_bytes(image->key.path, strlen(image->key.path)) + image->key.inode;
    return xasprintf(PERF_CACHE "/.unidentified/%" PRIu64 "/%016" PRIx64, image->all->size,
                     mapping);
}

void search_try_archive(struct search *search)
{
    const char *directory = search->image->all->directory;
    if (search->build_id.size || !directory)
        return;
    autofree char *path = archived_path(search->image);
    struct search trusting = {search->image};
    search_try(&trusting, "%s/%s", directory, path);
    search->found = search_end(&trusting);
}

void search_try_directories(struct search *search, const char *name)
{
    const string_vec *directories = search->image->all->options.directories;
    for (size_t i = 0; directories && i < directories->count; i++)
        search_try(search, "%s/%s", directories->items[i], name);
}

void search_try_installed(struct search *search)
{
    struct build_id_text id = build_id_text(&search->build_id);
    if (search->build_id.size)
        search_try_rooted(search, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id.hex, id.hex + 2);
}

void perf_cache_paths(const struct images *images, const struct build_id *id, enum kept_kind kind,
                      string_vec *paths)
{
    if (!id->size)
        return;
    autofree char *entry = perf_cache_entry(id, kind);
    const char *chosen = getenv("PERF_BUILDID_DIR");
    const char *parents[] = {images->directory, images->options.symfs,
                             chosen ? NULL : getenv("HOME")};
    for (size_t i = 0; i < ARRAY_SIZE(parents); i++)
        if (parents[i])
            vec_push(paths, xasprintf("%s/" PERF_CACHE "/%s", parents[i], entry));
    if (chosen)
        vec_push(paths, xasprintf("%s/%s", chosen, entry));
}

void search_try_caches(struct search *search, enum kept_kind kind)
{
    struct images *images = search->image->all;
    if (search->found || !search->build_id.size)
        return;
    autofree char *ours = cache_path(&search->build_id, kind);
    if (ours)
        judge(search, ours, cache_open(&search->build_id, kind));
    scoped(string_vec_free) string_vec paths = {0};
    perf_cache_paths(images, &search->build_id, kind, &paths);
    vec_each (path, &paths)
        try_path(search, *path);
}

void search_try_fingerprint(struct search *search)
{
    struct build_id id = fingerprint_as_id(search->image->stored.fingerprint);
    autofree char *path = id.size && !search->found ? cache_path(&id, KEPT_BINARY) : NULL;
    if (path)
        judge(search, path, cache_open(&id, KEPT_BINARY));
}

void search_try_server(struct search *search, enum kept_kind kind)
{
    struct images *images = search->image->all;
    if (search->found || !search->build_id.size)
        return;
    autofree char *earlier = server_cache_path(&search->build_id, kind);
    struct stat status;
    if (earlier && stat(earlier, &status) == 0 && status.st_size) // an empty one marks a miss
        try_path(search, earlier);
    // A recorder must keep up with its samples, so it never waits for the network.
    if (search->found || images->live)
        return;
    autofree char *fetched = server_fetch(&(images->first ?: images)->server, &search->build_id,
                                          kind, search->image->name);
    if (fetched)
        try_path(search, fetched);
}

struct binary *search_end(struct search *search)
{
    free(search->impostor);
    free(search->wreck);
    return search->found;
}
