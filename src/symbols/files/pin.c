#include "symbols/files/pin.h"

#include "base/clock.h"
#include "base/file.h"
#include "symbols/files/paths.h"
#include "symbols/image.h"
#include "symbols/jit/jit.h"

#include <fcntl.h>
#include <sys/resource.h>

// Samples wait while a file is copied, so these are small: for one file, and for all.
#define EARLY_COPY_MAX (16 * MIB)
#define EARLY_COPIES_MAX (64 * MIB)

static u64 mounts_of(const char *process)
{
    autofree char *path = xasprintf("/proc/%s/ns/mnt", process);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

void pinned_release(struct pinned *pinned)
{
    close_fd(&pinned->file);
    close_fd(&pinned->directory);
    close_fd(&pinned->root);
    binary_destroy(take(pinned->copy));
}

void pins_init(struct pins *pins)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    *pins = (struct pins){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .capacity = MAX(MIN(limit.rlim_cur / 8, PINS_MAX), 1),
        .began = clock_read(CLOCK_REALTIME),
    };
}

void pins_deinit(struct pins *pins)
{
    for (size_t i = 0; i < MIN(pins->count, pins->capacity); i++)
        pinned_release(&pins->ring[i].fds);
    map_deinit(&pins->slots);
}

static u64 identity_of(const char *path, const struct build_id *build_id, u64 inode)
{
    return hash_u64(hash_bytes(path, strlen(path)) + inode) ^
           hash_bytes(build_id->bytes, sizeof build_id->bytes);
}

// O_PATH opens nothing, so a FIFO or a device in the file's place does no harm.
static int reach(const struct mapped_file *file)
{
    autofree char *exact = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, file->pid,
                                     file->start, file->start + file->size);
    int fd = open(exact, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    autofree char *by_name = xasprintf("/proc/%d/root%s", file->pid, file->path);
    return open(by_name, O_PATH | O_CLOEXEC);
}

static void reach_surroundings(struct pins *pins, const struct mapped_file *file,
                               struct pinned *fds)
{
    autofree char *process = xasprintf("%d", file->pid);
    pins->our_mounts = pins->our_mounts ?: mounts_of("self");
    if (mounts_of(process) == pins->our_mounts)
        return;
    autofree char *root = xasprintf("/proc/%s/root", process);
    autofree char *directory = xasprintf("%s%.*s", root, DIRECTORY_OF(file->path));
    fds->root = open(root, O_PATH | O_CLOEXEC);
    fds->directory = open(directory, O_PATH | O_CLOEXEC);
}

static void let_go(struct pins *pins, size_t slot)
{
    struct pin *pin = &pins->ring[slot];
    if (map_get(&pins->slots, pin->identity) == slot)
        map_remove(&pins->slots, pin->identity);
    pins->copied -= pin->fds.copied;
    pinned_release(&pin->fds);
    pin->fds = NOT_PINNED;
}

static void hold(struct pins *pins, struct pin pin)
{
    size_t slot = pins->count % pins->capacity;
    if (pins->count++ >= pins->capacity)
        let_go(pins, slot);
    pins->ring[slot] = pin;
    map_set(&pins->slots, pin.identity, slot);
}

// Deleting a file changes its ctime, so that is left out.
static u32 edition_of(const struct stat *status)
{
    u64 stamp[] = {status->st_size, timespec_nanoseconds(status->st_mtim)};
    return (u32)hash_bytes(stamp, sizeof stamp) ?: 1;
}

bool pins_is_edition(const struct pins *pins, const struct stat *status, u32 edition)
{
    u64 written = timespec_nanoseconds(status->st_mtim);
    return edition ? edition == edition_of(status)
                   : written <= pins->began || written > clock_read(CLOCK_REALTIME);
}

// Memory that is shared under a file's name changes all the time.
static bool is_shared_memory(const char *path)
{
    return starts_with(path, "/memfd:") || jit_is_dump(path);
}

static u32 find_edition(const struct pins *pins, const struct mapped_file *file)
{
    if (file->build_id.size || is_shared_memory(file->path))
        return 0;
    autoclose int fd = reach(file);
    struct stat status;
    if ((fd < 0 ? stat(file->path, &status) : fstat(fd, &status)) != 0 ||
        (u32)status.st_ino != (u32)file->inode)
        return 0;
    return timespec_nanoseconds(status.st_ctim) > pins->began ? edition_of(&status) : 0;
}

static void copy_early(struct pins *pins, const struct mapped_file *file, struct pinned *fds)
{
    struct stat status;
    if (file->build_id.size || is_distribution_path(file->path) || is_shared_memory(file->path) ||
        fstat(fds->file, &status) != 0 || (u64)status.st_size > EARLY_COPY_MAX ||
        pins->copied + status.st_size > EARLY_COPIES_MAX)
        return;
    pins->copied += fds->copied = status.st_size;
    autofree char *path = xasprintf("/proc/self/fd/%d", fds->file);
    fds->copy = binary_read(path);
}

void images_watch(struct images *images)
{
    if (images->jits)
        growth_look(&images->jits->homes.growth);
}

u32 images_pin_mapping(struct images *images, const struct mapped_file *file)
{
    if (images->jits)
        jits_pin_mapping(images->jits, file->pid, file->path);
    if (*file->path != '/' || starts_with(file->path, "//anon"))
        return 0;
    struct pins *pins = &images->pins;
    u32 edition = find_edition(pins, file);
    struct pin pin = {identity_of(file->path, &file->build_id, file_number(file->inode, edition)),
                      NOT_PINNED};
    pthread_mutex_lock(&pins->lock);
    if (map_get(&pins->slots, pin.identity) == NO_ID && (pin.fds.file = reach(file)) >= 0) {
        reach_surroundings(pins, file, &pin.fds);
        copy_early(pins, file, &pin.fds);
        hold(pins, pin);
    }
    pthread_mutex_unlock(&pins->lock);
    return edition;
}

struct pinned pins_take(struct pins *pins, const struct image_key *key)
{
    struct pinned fds = NOT_PINNED;
    pthread_mutex_lock(&pins->lock);
    u32 slot = map_get(&pins->slots, identity_of(key->path, &key->build_id, key->inode));
    if (slot != NO_ID) {
        fds = pins->ring[slot].fds;
        pins->ring[slot].fds = NOT_PINNED;
    }
    pthread_mutex_unlock(&pins->lock);
    return fds;
}

void pins_forget(struct pins *pins, const struct image_key *key, size_t copied)
{
    pthread_mutex_lock(&pins->lock);
    u32 slot = map_get(&pins->slots, identity_of(key->path, &key->build_id, key->inode));
    if (slot != NO_ID)
        let_go(pins, slot);
    pins->copied -= copied;
    pthread_mutex_unlock(&pins->lock);
}
