#include "symbols/files/cache.h"

#include "base/clock.h"
#include "base/new_file.h"
#include "base/parse.h"
#include "symbols/elf/fingerprint.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define USUAL_SIZE GIB

static const char *const kind_names[] = {
    [KEPT_BINARY] = "elf",
    [KEPT_DEBUG] = "debug",
    [KEPT_VDSO] = "vdso",
    [KEPT_KALLSYMS] = "kallsyms",
};

char *perf_cache_entry(const struct build_id *id, enum kept_kind kind)
{
    struct build_id_text text = build_id_text(id);
    return xasprintf(".build-id/%.2s/%s/%s", text.hex, text.hex + 2, kind_names[kind]);
}

// ---- The directory

static char *directory_path(void)
{
    const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (chosen && *chosen == '/')
        return xasprintf("%s/stethos/binaries", chosen);
    return home && *home == '/' ? xasprintf("%s/.cache/stethos/binaries", home) : NULL;
}

static bool is_trusted(int fd, struct stat *status)
{
    if (fd < 0 || fstat(fd, status) != 0)
        return false;
    errno = EPERM;
    return status->st_uid == 0 || status->st_uid == geteuid();
}

// One step down. A link is followed only if we or root made it, and to a directory of ours.
static int descend(int parent, const char *name, bool create)
{
    struct stat status;
    if (create && mkdirat(parent, name, 0700) != 0 && errno != EEXIST)
        return -1;
    int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (is_trusted(fd, &status) && S_ISLNK(status.st_mode)) {
        close_fd(&fd);
        fd = openat(parent, name, O_PATH | O_CLOEXEC);
    }
    if (!is_trusted(fd, &status))
        close_fd(&fd);
    return fd;
}

int open_own_directory(const char *path, bool create)
{
    autofree char *steps = xstrdup(path);
    int fd = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (char *rest = steps; fd >= 0 && rest;) {
        const char *name = strsep(&rest, "/");
        autoclose int parent = fd;
        fd = descend(parent, *name ? name : ".", create);
    }
    return fd;
}

// Returns -1 and sets errno on failure.
static int open_directory(bool create)
{
    autofree char *path = directory_path();
    errno = ENOENT;
    int fd = path ? open_own_directory(path, create) : -1;
    struct stat status;
    if (fd >= 0 && (!is_trusted(fd, &status) || status.st_mode & (S_IWGRP | S_IWOTH)))
        close_fd(&fd);
    return fd;
}

static char *entry_name(const struct build_id *id, enum kept_kind kind)
{
    return xasprintf("%s.%s", build_id_text(id).hex, kind_names[kind]);
}

char *cache_path(const struct build_id *id, enum kept_kind kind)
{
    autofree char *directory = directory_path(), *name = entry_name(id, kind);
    return directory ? xasprintf("%s/%s", directory, name) : NULL;
}

struct binary *cache_open(const struct build_id *id, enum kept_kind kind)
{
    autofree char *path = cache_path(id, kind);
    autoclose int directory = open_directory(false);
    struct stat status;
    if (directory < 0 || fstatat(directory, path_base(path), &status, AT_SYMLINK_NOFOLLOW) != 0)
        return NULL;
    errno = EINVAL;
    if (!S_ISREG(status.st_mode))
        return NULL;
    return binary_from_fd(openat(directory, path_base(path), O_RDONLY | O_NOFOLLOW | O_CLOEXEC),
                          path);
}

// ---- Making room

struct cache_entry {
    const char *name;
    u64 size, used_at;
};

static int oldest_first(const void *left, const void *right)
{
    return COMPARE(((const struct cache_entry *)left)->used_at,
                   ((const struct cache_entry *)right)->used_at);
}

// "BUILD_ID.KIND".
static bool is_entry(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdef");
    return digits && (starts_with(name + digits, ".elf") || starts_with(name + digits, ".debug"));
}

static void trim(int directory, u64 size_max)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "/proc/self/fd/%d", directory);
    autovec VEC(struct cache_entry) entries = {0};
    u64 total = 0;
    vec_each (name, &names) {
        struct stat status;
        if (!is_entry(*name) || fstatat(directory, *name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        total += status.st_size;
        vec_push(&entries,
                 (struct cache_entry){*name, status.st_size, timespec_nanoseconds(status.st_mtim)});
    }
    vec_sort(&entries, oldest_first);
    vec_each (entry, &entries)
        if (total > size_max && unlinkat(directory, entry->name, 0) == 0)
            total -= entry->size;
}

bool cache_remove(const struct build_id *id, enum kept_kind kind)
{
    autofree char *name = entry_name(id, kind);
    autoclose int directory = open_directory(false);
    return directory >= 0 && unlinkat(directory, name, 0) == 0;
}

void cache_empty(void)
{
    autoclose int directory = open_directory(false);
    if (directory >= 0)
        trim(directory, 0);
}

void cache_list(string_vec *paths)
{
    autofree char *path = directory_path();
    autoclose int directory = open_directory(false);
    scoped(string_vec_free) string_vec names = {0};
    if (directory >= 0)
        list_directory(&names, "/proc/self/fd/%d", directory);
    vec_each (name, &names)
        if (is_entry(*name))
            vec_push(paths, xasprintf("%s/%s", path, *name));
}

// ---- Keeping

// A stripped copy has the build id of the whole file, so of two the larger stays.
static bool refresh(int directory, const char *name, u64 size)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
           (u64)status.st_size >= size &&
           utimensat(directory, name, NULL, AT_SYMLINK_NOFOLLOW) == 0;
}

// Returns 0 or an errno. The cache never takes the last of a disk, which a recording may need.
static int write_entry(int directory, const char *name, struct bytes contents)
{
    struct statvfs disk;
    if (fstatvfs(directory, &disk) == 0 && disk.f_blocks &&
        disk.f_bavail * disk.f_frsize / 4 < contents.left)
        return ENOSPC;
    struct error *error = write_new_file(directory, name, FILE_PRIVATE, contents.at, contents.left);
    int failure = error ? error->number ?: EEXIST : 0;
    error_free(error);
    return failure;
}

static u64 size_allowed(struct notes *notes)
{
    const char *text = getenv("STETHOS_CACHE_SIZE");
    u64 size;
    if (text && parse_size(text, &size))
        return size;
    if (text)
        note_warning(notes, "STETHOS_CACHE_SIZE is '%s', not a size such as 500M; using 1G", text);
    return USUAL_SIZE;
}

static struct build_id choose_id(const struct kept_file *kept_file)
{
    const struct build_id *own = &kept_file->binary->build_id;
    struct binary *kept =
        own->size && kept_file->fingerprint ? cache_open(own, kept_file->kind) : NULL;
    bool is_taken = kept && !kept->damaged && binary_fingerprint(kept) != kept_file->fingerprint;
    binary_destroy(kept);
    return own->size && !is_taken ? *own : fingerprint_as_id(kept_file->fingerprint);
}

void cache_keep(const struct kept_file *kept_files, size_t count, struct notes *notes)
{
    u64 size_max = size_allowed(notes), left = size_max;
    if (!count || !size_max)
        return;
    autoclose int directory = open_directory(true);
    if (directory < 0) {
        const char *why = errno == EPERM ? "others could tamper with it" : strerror(errno);
        autofree char *path = directory_path();
        note_detail(notes, "no binaries are kept in %s: %s", path ?: "the home directory", why);
        return;
    }
    bool grew = false;
    for (const struct kept_file *each = kept_files; each < kept_files + count; each++) {
        struct build_id id = choose_id(each);
        if (!id.size)
            continue;
        struct bytes contents = binary_contents(each->binary);
        autofree char *path = cache_path(&id, each->kind);
        int failure = contents.left > left ? EFBIG : 0;
        if (!failure && !refresh(directory, path_base(path), contents.left))
            grew |= !(failure = write_entry(directory, path_base(path), contents));
        left -= failure ? 0 : contents.left;
        note_detail(notes, "keeping %s: %s", path, failure ? strerror(failure) : "done");
    }
    if (grew)
        trim(directory, size_max);
}
