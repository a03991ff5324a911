#include "base/file.h"
#include "profile/labelled/encoding.h"
#include "store/segments.h"
#include "store/store.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define USUAL_SIZE GIB
#define USUAL_AGE (14 * DAY)
#define SURVEY_EVERY (60 * SECOND)

enum {
    SEGMENTS_MIN = 8, // in a full store, which therefore loses little of itself at a time
    SEGMENT_SIZE_MAX = 16 * MIB,
    TABLES_MAX = 6 * MIB, // of memory, for the names and stacks that a segment has so far
    BLOCK_SIZE = 4 * KIB,
    NO_ROOM = -1, // within the limit; other failures are errnos
};

struct store_writer {
    struct profile_destination destination;
    char *path;
    int directory;
    struct store_limits limits;
    u64 segment_size_max;
    struct notes *notes;

    u64 total;           // the size of all segments, as last surveyed and written since
    u64 total_when_full; // the most that there was when the disk filled up
    u64 surveyed_at;
    struct labelled_losses owed; // to the next interval that is written
    int failure;                 // that is behind those

    int fd; // of the segment that is being written, or -1
    struct store_segment segment;
    u64 size;
    struct labelled_profile tables;
    struct labelled_mark mark;
};

char *state_directory(const char *name)
{
    const char *managed = getenv("STATE_DIRECTORY"), *own = getenv("XDG_STATE_HOME");
    if (managed && *managed)
        return xasprintf("%.*s/%s", (int)strcspn(managed, ":"), managed, name);
    if (own && *own)
        return xasprintf("%s/stethos/%s", own, name);
    return geteuid() ? xasprintf("%s/.local/state/stethos/%s", getenv("HOME") ?: ".", name)
                     : xasprintf("/var/lib/stethos/%s", name);
}

// ---- Room

static u64 size_on_disk(u64 size)
{
    return ALIGN_UP(size, BLOCK_SIZE);
}

// A writer locks its segment, which is then left alone.
static bool remove_segment(const struct store_writer *store, const char *name)
{
    autoclose int fd =
        openat(store->directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && unlinkat(store->directory, name, 0) == 0;
}

// Removes the segments that are too old, and then the oldest until the rest fit in `size_max`.
static void trim(struct store_writer *store, u64 size_max)
{
    autovec store_segment_vec segments = {0};
    if (!succeeded(segments_list(&segments, store->path)))
        return;
    autofree u64 *sizes = xcalloc(segments.count + 1, sizeof *sizes);
    time_t expired = time(NULL) - (time_t)(store->limits.age / SECOND);
    store->total = 0;
    for (size_t i = 0; i < segments.count; i++) {
        const char *name = segments.items[i].name;
        struct stat status;
        if (fstatat(store->directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            !(status.st_mtime < expired && remove_segment(store, name)))
            store->total += sizes[i] = size_on_disk(status.st_size);
    }
    for (size_t i = 0; i < segments.count && store->total > size_max; i++)
        if (sizes[i] && remove_segment(store, segments.items[i].name))
            store->total -= sizes[i];
    store->surveyed_at = clock_now();
}

static bool make_room(struct store_writer *store, u64 more)
{
    if (more > store->limits.size)
        return false;
    if (store->total + more > store->limits.size || !store->size ||
        clock_now() - store->surveyed_at >= MIN(SURVEY_EVERY, store->limits.age / SEGMENTS_MIN))
        trim(store, store->limits.size - more);
    return store->total + more <= store->limits.size;
}

// On a full disk the oldest profiles give way to new ones. But whatever filled it may take the room
// again, and must not cost all of the history: no more is given up once half is gone.
static bool yield_to_full_disk(struct store_writer *store)
{
    trim(store, UINT64_MAX);
    u64 before = store->total;
    store->total_when_full = MAX(store->total_when_full, before);
    if (before > MAX(store->total_when_full / 2, store->segment_size_max))
        trim(store, before - 1);
    return store->total < before;
}

// ---- Segments

static void end_segment(struct store_writer *store)
{
    if (store->fd >= 0 && !store->size)
        unlinkat(store->directory, store->segment.name, 0);
    close_fd(&store->fd);
    labelled_deinit(&store->tables);
    store->mark = (struct labelled_mark){0};
    store->size = 0;
}

static int begin_segment(struct store_writer *store, const struct labelled_interval *first)
{
    store->segment = segment_named(first->start, first->sender + first->sequence);
    store->fd = openat(store->directory, store->segment.name,
                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return store->fd >= 0 && flock(store->fd, LOCK_EX) == 0 ? 0 : errno;
}

// Roughly, with their hash tables.
static size_t memory_of_tables(const struct labelled_profile *tables)
{
    enum {
        NODE_SIZE = 32,
        ENTRY_SIZE = 80,
    };
    size_t size = tables->stacks.nodes.count * NODE_SIZE +
                  (tables->frames.entries.count + tables->label_sets.entries.count) * ENTRY_SIZE;
    vec_each (text, &tables->texts.entries)
        size += text->size + ENTRY_SIZE;
    return size;
}

// Somebody may have deleted it, and the clock may have been set back.
static bool segment_can_take(const struct store_writer *store, u64 start)
{
    struct stat status;
    return fstat(store->fd, &status) == 0 && status.st_nlink &&
           start - store->segment.start < MIN(SEGMENT_SPAN, store->limits.age / SEGMENTS_MIN) &&
           store->size < store->segment_size_max && memory_of_tables(&store->tables) < TABLES_MAX;
}

// Returns 0 or a failure. The segment ends with one, since the next chunk would lack names.
static int append(struct store_writer *store, const struct labelled_profile *profile)
{
    struct labelled_profile *tables = &store->tables;
    tables->intervals.count = tables->rows.count = 0;
    labelled_append(tables, profile);
    labelled_compact(tables);
    labelled_losses_add(&tables->intervals.items->losses, store->owed);
    autobuffer struct buffer chunk = {0};
    labelled_encode(&chunk, tables, &store->mark);

    u64 more = size_on_disk(store->size + chunk.size) - size_on_disk(store->size);
    int failure = !make_room(store, more) ? NO_ROOM
                  : store->fd < 0         ? begin_segment(store, tables->intervals.items)
                                          : 0;
    if (!failure && (failure = write_all(store->fd, chunk.data, chunk.size)) &&
        ftruncate(store->fd, (off_t)store->size) != 0)
        note_detail(store->notes, "%s ends with a part of a profile", store->segment.name);
    if (failure) {
        end_segment(store);
        return failure;
    }
    store->size += chunk.size;
    store->total += more;
    return 0;
}

// ---- The destination

static const char *describe_failure(int failure)
{
    return failure == NO_ROOM ? "--store-size leaves no room for a profile" : strerror(failure);
}

static void send(struct profile_destination *destination, const struct labelled_profile *profile)
{
    struct store_writer *store = container_of(destination, struct store_writer, destination);
    assert(profile->intervals.count == 1);
    const struct labelled_interval *interval = profile->intervals.items;
    assert(interval->end - interval->start <= STORE_INTERVAL_MAX);
    if (store->fd >= 0 && !segment_can_take(store, interval->start))
        end_segment(store);
    int failure = append(store, profile);
    // The segment that has just ended may be what is in the way.
    if (failure == NO_ROOM ||
        ((failure == ENOSPC || failure == EDQUOT) && yield_to_full_disk(store)))
        failure = append(store, profile);
    if (!failure) {
        store->owed = (struct labelled_losses){0};
        return;
    }
    store->failure = failure;
    labelled_losses_add(&store->owed, interval->losses);
    labelled_losses_add(&store->owed, (struct labelled_losses){0, 1, labelled_total(profile)});
    note_warning(store->notes,
                 "cannot write to %s: %s.\n"
                 "Sampling goes on. The profiles that are dropped are counted, and readers say so.",
                 store->path, describe_failure(failure));
}

static void destroy(struct store_writer *store)
{
    end_segment(store);
    close_fd(&store->directory);
    free(store->path);
    free(store);
}

static struct error *finish(struct profile_destination *destination)
{
    struct store_writer *store = container_of(destination, struct store_writer, destination);
    struct error *error = NULL;
    if (store->owed.profiles)
        error = error_remedy(error_new("the last %" PRIu64 " of the profiles are not in %s: %s",
                                       store->owed.profiles, store->path,
                                       describe_failure(store->failure)),
                             "Make room, or choose another --store or --store-size.");
    destroy(store);
    return error;
}

// ---- Opening

static bool has_other_files(const char *path)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "%s", path);
    return !string_vec_has(&names, STORE_MARKER) &&
           names.count > (size_t)string_vec_has(&names, "lost+found");
}

// The marker holds the limits, or a brief run without the flags would delete what the store was
// told to keep.
static void settle_limits(struct store_writer *store, int marker)
{
    char text[64] = "", *end;
    (void)!pread(marker, text, sizeof text - 1, 0);
    u64 size = strtoull(text, &end, 10), age = strtoull(end, NULL, 10);
    struct store_limits *limits = &store->limits;
    bool were_given = limits->size || limits->age;
    limits->size = limits->size ?: size >= STORE_SIZE_MIN ? size : USUAL_SIZE;
    limits->age = limits->age ?: age ?: USUAL_AGE;
    autofree char *line = xasprintf("%20" PRIu64 " %20" PRIu64 "\n", limits->size, limits->age);
    if (were_given && pwrite(marker, line, strlen(line), 0) < 0)
        note_warning(store->notes, "%s cannot remember its limits: %s", store->path,
                     strerror(errno));
}

// A store deletes files and holds what programs do, so it takes only a directory that is new or
// empty, and ours.
static struct error *claim_directory(struct store_writer *store)
{
    const char *path = store->path;
    make_parents(path);
    struct stat status;
    if ((mkdir(path, S_IRWXU) != 0 && errno != EEXIST) ||
        (store->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(store->directory, &status) != 0)
        return error_errno(errno, "cannot keep a store in %s", path);
    if (status.st_uid != geteuid())
        return error_new("%s belongs to another user", path);
    if (has_other_files(path))
        return error_new("%s has other files in it, and is no store", path);
    autoclose int marker =
        openat(store->directory, STORE_MARKER,
               O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (marker < 0 || fchmod(store->directory, S_IRWXU) != 0)
        return error_errno(errno, "cannot write to %s", path);
    settle_limits(store, marker);
    return NULL;
}

struct error *store_open(const char *path, struct store_limits limits, struct notes *notes,
                         struct profile_destination **destination)
{
    assert(!limits.size || limits.size >= STORE_SIZE_MIN);
    struct store_writer *store = xmalloc(sizeof *store);
    *store =
        (struct store_writer){{send, finish}, xstrdup(path), -1, limits, .notes = notes, .fd = -1};
    struct error *error = claim_directory(store);
    if (error) {
        destroy(store);
        return error_remedy(error, "Name a new or empty directory with --store.");
    }
    struct statvfs disk = {0};
    fstatvfs(store->directory, &disk);
    u64 capacity = (u64)disk.f_blocks * disk.f_frsize ?: UINT64_MAX;
    store->segment_size_max =
        MIN(MIN(store->limits.size, capacity) / SEGMENTS_MIN, SEGMENT_SIZE_MAX);
    *destination = &store->destination;
    return NULL;
}
