#include "fleet/spool.h"

#include "base/clock.h"
#include "base/new_file.h"
#include "base/slice.h"
#include "profile/labelled/encoding.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    BLOCK = 4 * KIB,
    FRONT_SIZE_MAX = MIB,
    HELD_SIZE_MAX = 4 * MIB,
    NAME_DIGITS = 20,
};

struct chunk_name {
    char text[NAME_DIGITS + 1];
};

static struct chunk_name name_of(u64 number)
{
    struct chunk_name name;
    snprintf(name.text, sizeof name.text, "%0*" PRIu64, NAME_DIGITS, number);
    return name;
}

// ---- Chunks

static void forget(struct profile_spool *spool, struct spooled_chunk *chunk)
{
    *(chunk->held.size ? &spool->size_held : &spool->size) -= chunk->size;
    buffer_free(&chunk->held);
    chunk->size = 0;
}

// Replaces a chunk's contents, in one step, and takes the buffer's.
static void store(struct profile_spool *spool, struct spooled_chunk *chunk, struct buffer *contents)
{
    forget(spool, chunk);
    autofree char *path = xasprintf("%s/%s", spool->path, name_of(chunk->number).text);
    struct error *error =
        write_new_file(spool->directory, path, FILE_PRIVATE, contents->data, contents->size);
    spool->disk_failure = error ? error->number ?: EIO : 0;
    chunk->size = ALIGN_UP(contents->size, BLOCK);
    if (succeeded(error)) {
        spool->size += chunk->size;
        buffer_free(contents);
        return;
    }
    unlinkat(spool->directory, path_base(path), 0);
    spool->size_held += chunk->size;
    chunk->held = *contents;
    *contents = (struct buffer){0};
}

static void erase(struct profile_spool *spool, size_t first, size_t count)
{
    struct spooled_chunk *chunks = spool->queue.items + first;
    for (size_t i = 0; i < count; i++) {
        unlinkat(spool->directory, name_of(chunks[i].number).text, 0);
        forget(spool, &chunks[i]);
    }
    spool->queue.count -= count;
    memmove(chunks, chunks + count, (spool->queue.count - first) * sizeof *chunks);
}

// Fills a zeroed profile, which then has one interval. A chunk that is damaged gives a gap.
static bool load(const struct profile_spool *spool, const struct spooled_chunk *chunk,
                 struct labelled_profile *profile)
{
    autobuffer struct buffer file = {0};
    const struct buffer *contents = chunk->held.size ? &chunk->held : &file;
    autoclose int fd = openat(spool->directory, name_of(chunk->number).text,
                              O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool is_read = chunk->held.size || (fd >= 0 && read_all(fd, &file, CHUNK_SIZE_MAX) == 0);
    struct bytes bytes = bytes_of(contents->data, contents->size);
    if (is_read && succeeded(labelled_decode(profile, &bytes)) && profile->intervals.count == 1)
        return true;
    struct stat status;
    u64 time =
        fstat(fd, &status) == 0 ? status.st_mtim.tv_sec * SECOND : clock_read(CLOCK_REALTIME);
    u64 sender = hash_u64(clock_read(CLOCK_REALTIME));
    labelled_deinit(profile);
    vec_push(&profile->intervals,
             (struct labelled_interval){time, time + 1, sender, 1, .losses.profiles = 1});
    return false;
}

// ---- Dropping

static size_t front_count(const struct profile_spool *spool)
{
    u64 room = MIN(spool->size_max / 4, FRONT_SIZE_MAX), size = 0;
    size_t count = 0;
    while (count < MIN(spool->queue.count, SPOOL_FRONT_MAX) &&
           ((size += spool->queue.items[count].size) <= room || !count))
        count++;
    return count;
}

static void store_gap(struct profile_spool *spool, struct spooled_chunk *chunk,
                      struct labelled_interval interval)
{
    scoped(labelled_deinit) struct labelled_profile gap = {0};
    vec_push(&gap.intervals, interval);
    struct buffer contents = {0};
    labelled_encode(&contents, &gap, NULL);
    store(spool, chunk, &contents);
    chunk->is_gap = true;
}

// The gap that would stand for a chunk. It has the chunk's sender and sequence. Unless the chunk is
// a gap already, `count` goes up by one.
static struct labelled_interval gap_for(const struct profile_spool *spool,
                                        const struct spooled_chunk *chunk, u64 *count)
{
    scoped(labelled_deinit) struct labelled_profile profile = {0};
    bool is_whole = load(spool, chunk, &profile);
    struct labelled_interval gap = *profile.intervals.items;
    bool has_rows = profile.rows.count;
    gap.losses.profiles += has_rows;
    weight_add(&gap.losses.dropped, labelled_total(&profile));
    *count += has_rows || !is_whole;
    return gap;
}

// A gap grows by being written in the place of the next profile, before its old file is removed. A
// kill in between leaves two with one sender and sequence, of which only the later counts.
static void drop(struct profile_spool *spool, size_t index, bool joins_previous)
{
    struct spooled_chunk *chunk = &spool->queue.items[index];
    struct labelled_interval gap = gap_for(spool, chunk, &spool->dropped);
    if (joins_previous) {
        struct labelled_interval earlier = gap_for(spool, chunk - 1, &spool->dropped);
        if (earlier.sender != gap.sender || earlier.sequence != gap.sequence) {
            labelled_losses_add(&earlier.losses, gap.losses);
            earlier.start = MIN(earlier.start, gap.start);
            earlier.end = MAX(earlier.end, gap.end);
            gap = earlier;
        }
    }
    store_gap(spool, chunk, gap);
    if (joins_previous)
        erase(spool, index - 1, 1);
}

// The oldest go first. So what is kept of a long outage is its start and its end.
static void make_room(struct profile_spool *spool)
{
    for (size_t index = front_count(spool); index < spool->queue.count; index++) {
        bool lacks_disk = spool->size > spool->size_max;
        if (!lacks_disk && spool->size_held <= HELD_SIZE_MAX)
            return;
        const struct spooled_chunk *chunk = &spool->queue.items[index];
        size_t front = front_count(spool);
        if (index < front || chunk->is_gap || (!lacks_disk && !chunk->held.size))
            continue;
        bool joins_previous = index > front && chunk[-1].is_gap;
        drop(spool, index, joins_previous);
        index -= joins_previous;
    }
}

// ---- The queue

void profile_spool_add(struct profile_spool *spool, struct buffer *chunk)
{
    store(spool, vec_push(&spool->queue, (struct spooled_chunk){++spool->last_number}), chunk);
    make_room(spool);
}

size_t profile_spool_peek(struct profile_spool *spool, size_t count_max,
                          struct labelled_profile *batch)
{
    size_t count = MIN(front_count(spool), count_max);
    for (size_t i = 0; i < count; i++) {
        scoped(labelled_deinit) struct labelled_profile profile = {0};
        if (!load(spool, &spool->queue.items[i], &profile)) {
            store_gap(spool, &spool->queue.items[i], *profile.intervals.items);
            spool->dropped++;
        }
        labelled_append(batch, &profile);
    }
    labelled_compact(batch);
    return count;
}

void profile_spool_remove(struct profile_spool *spool, size_t count)
{
    erase(spool, 0, count);
}

bool profile_spool_give_up(struct profile_spool *spool)
{
    u64 count = 0;
    struct labelled_interval gap = gap_for(spool, spool->queue.items, &count);
    if (count)
        store_gap(spool, spool->queue.items, gap);
    else
        erase(spool, 0, 1);
    return count;
}

// ---- Directories

// `fd` is -1 if another process has it.
static struct error *lock_directory(const char *path, int *fd)
{
    make_parents(path);
    struct stat status;
    if ((mkdir(path, S_IRWXU) != 0 && errno != EEXIST) ||
        (*fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
        fstat(*fd, &status) != 0)
        return error_errno(errno, "cannot keep a spool in %s", path);
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return error_new("cannot keep a spool in %s, since another user may write there", path);
    if (flock(*fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return error_errno(errno, "cannot lock %s", path);
        close_fd(fd);
    }
    return NULL;
}

// Queues the files of a directory that we have locked. Those of another than ours are moved.
static void adopt(struct profile_spool *spool, const char *path, int directory)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "%s", path);
    vec_each (name, &names) {
        u64 number;
        struct stat status;
        if (strlen(*name) != NAME_DIGITS || !slice_to_u64(slice_of(*name), &number) ||
            fstatat(directory, *name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        if (directory != spool->directory) {
            number = spool->last_number + 1;
            if (renameat(directory, *name, spool->directory, name_of(number).text) != 0)
                continue;
        }
        struct spooled_chunk chunk = {number, ALIGN_UP(status.st_size, BLOCK)};
        vec_push(&spool->queue, chunk);
        spool->last_number = number;
        spool->size += chunk.size;
    }
}

struct error *profile_spool_open(struct profile_spool *spool, const char *parent, const char *name,
                                 u64 size_max)
{
    spool->size_max = size_max;
    for (unsigned slot = 1;; slot++) {
        autofree char *path = xasprintf("%s/%s.%u", parent, name, slot);
        if (spool->path && access(path, F_OK) != 0)
            return NULL;
        autoclose int directory = -1;
        TRY(lock_directory(path, &directory));
        if (directory >= 0 && spool->path) {
            adopt(spool, path, directory);
        } else if (directory >= 0) {
            spool->path = take(path);
            spool->directory = directory;
            directory = -1;
            adopt(spool, spool->path, spool->directory);
        }
    }
}

void profile_spool_close(struct profile_spool *spool)
{
    vec_each (chunk, &spool->queue)
        buffer_free(&chunk->held);
    vec_free(&spool->queue);
    if (spool->path)
        close(spool->directory);
    free(take(spool->path));
}
