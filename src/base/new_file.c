#include "base/new_file.h"

#include "base/clock.h"
#include "base/sudo.h"
#include "base/unpacker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#define BACKUP_SUFFIX ".old"
#define LIVE_LOG "what another run is still writing,"

static struct {
    u64 began; // by the wall clock
    pthread_mutex_t lock;
    VEC(struct stat) inputs;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

__attribute__((constructor)) static void note_beginning(void)
{
    process.began = clock_read(CLOCK_REALTIME);
}

// By its first bytes, in either byte order. zstd gives none before the end of a block.
bool holds_recording(int fd)
{
    enum {
        MAGIC = 8,
        START = 256 * KIB,
    };
    autofree u8 *start = xmalloc(START);
    struct bytes read = bytes_of(start, MAX(pread(fd, start, MAGIC, 0), 0));
    scoped(unpacker_destroy) struct unpacker *unpacker = unpacker_create(read);
    autobuffer struct buffer plain = {0};
    if (unpacker) {
        struct bytes packed = bytes_of(start, MAX(pread(fd, start, START, 0), 0));
        for (size_t before = SIZE_MAX; plain.size < MAGIC && packed.left < before;) {
            before = packed.left;
            if (unpacker_step(unpacker, &packed, &plain) == UNPACKED_DAMAGE)
                break;
        }
        read = bytes_of(plain.data, plain.size);
    }
    const void *magic = get_bytes(&read, MAGIC);
    return magic && (!memcmp(magic, "PERFILE2", MAGIC) || !memcmp(magic, "2ELIFREP", MAGIC) ||
                     !memcmp(magic, "PERFFILE", MAGIC));
}

// ---- What has the name already

struct existing_file {
    bool exists; // and is a regular file
    struct stat status;
    int fd; // -1 if it may not be read
};

static void existing_file_deinit(struct existing_file *existing_file)
{
    close_fd(&existing_file->fd);
}

static struct existing_file existing_file_of(int directory, const char *name)
{
    struct existing_file existing_file = {.fd = -1};
    struct stat *status = &existing_file.status;
    if (fstatat(directory, name, status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status->st_mode)) {
        existing_file.fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        existing_file.exists =
            existing_file.fd < 0 ? errno != ENOENT : fstat(existing_file.fd, status) == 0;
    }
    return existing_file;
}

void new_files_spare(const struct stat *input)
{
    pthread_mutex_lock(&process.lock);
    vec_push(&process.inputs, *input);
    pthread_mutex_unlock(&process.lock);
}

static bool is_input(const struct stat *status)
{
    bool found = false;
    pthread_mutex_lock(&process.lock);
    vec_each (input, &process.inputs)
        found |= is_same_file(input, status);
    pthread_mutex_unlock(&process.lock);
    return found;
}

static struct error *refuse(const char *what, const char *path)
{
    return error_remedy(error_new("the output would replace %s %s", what, path),
                        "Give the output another name, or remove that file first.");
}

static struct error *check_expendable(const struct existing_file *existing_file, const char *path)
{
    if (!existing_file->exists || !existing_file->status.st_size)
        return NULL;
    if (existing_file->fd < 0)
        return refuse("what may be a recording, the unreadable", path);
    if (holds_recording(existing_file->fd))
        return refuse("the recording", path);
    return is_input(&existing_file->status) ? refuse("the input", path) : NULL;
}

static bool keeps_backup(const struct new_file *file)
{
    return file->kind == FILE_LOG || file->kind == FILE_RECORDING;
}

// Logs and recordings are private and locked exclusively; other outputs take a shared lock.
static bool is_live_log(const struct existing_file *existing_file)
{
    return existing_file->exists && !(existing_file->status.st_mode & (S_IRWXG | S_IRWXO)) &&
           flock(existing_file->fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static void lock(const struct new_file *file, int fd)
{
    flock(fd, (keeps_backup(file) ? LOCK_EX : LOCK_SH) | LOCK_NB);
}

static struct error *check_name(const struct new_file *file,
                                const struct existing_file *existing_file)
{
    TRY(file->kind == FILE_RECORDING ? NULL : check_expendable(existing_file, file->path));
    if (!keeps_backup(file) && is_live_log(existing_file))
        return refuse(LIVE_LOG, file->path);
    if (!keeps_backup(file) || !existing_file->exists || !existing_file->status.st_size)
        return NULL;
    autofree char *path = xasprintf("%s" BACKUP_SUFFIX, file->path);
    scoped(existing_file_deinit) struct existing_file backup =
        existing_file_of(file->directory, path_base(path));
    if (file->kind != FILE_RECORDING)
        return check_expendable(&backup, path);
    return backup.exists && is_input(&backup.status) ? refuse("the input", path) : NULL;
}

// Whether its writer is still at work, or was when we began. If not, it is now locked, so that no
// other run moves it while we do.
static bool is_of_overlapping_run(const struct existing_file *existing_file)
{
    if (!existing_file->exists)
        return false;
    u64 changed = timespec_nanoseconds(existing_file->status.st_mtim);
    return (changed > process.began && changed <= clock_read(CLOCK_REALTIME)) ||
           (flock(existing_file->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK);
}

// ---- Creating

// Links are followed only where nobody else can plant one: /dev/stdout, /proc/self/fd/3.
static int following(const char *path)
{
    bool is_ours = starts_with(path, "/dev/fd/") || starts_with(path, "/dev/std") ||
                   starts_with(path, "/proc/self/fd/");
    return is_ours ? 0 : O_NOFOLLOW;
}

// Another user's FIFO is a trap like a link.
static bool is_written_in_place(const char *path)
{
    struct stat status;
    if (following(path) != O_NOFOLLOW)
        return true;
    if (lstat(path, &status) != 0 || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode))
        return false;
    return !S_ISFIFO(status.st_mode) || is_own_user(status.st_uid);
}

static struct error *open_in_place(const char *path, int flags, int *fd)
{
    *fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | following(path) | flags);
    if (*fd < 0)
        return error_writing(errno, path);
    autofree char *opened = xasprintf("/proc/self/fd/%d", *fd);
    autoclose int contents = open_regular(opened);
    if (contents < 0 || !holds_recording(contents))
        return NULL;
    close_fd(fd);
    return refuse("the recording", path);
}

struct error *open_appending(const char *path, int *fd)
{
    *fd = create_for_user(AT_FDCWD, path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (*fd >= 0 || errno != EEXIST)
        return *fd >= 0 ? NULL : error_writing(errno, path);
    scoped(existing_file_deinit) struct existing_file existing_file =
        existing_file_of(AT_FDCWD, path);
    if (is_live_log(&existing_file))
        return refuse(LIVE_LOG, path);
    struct error *error = open_in_place(path, O_APPEND, fd);
    if (!error || error->number != ELOOP)
        return error;
    error_free(error);
    return error_remedy(error_new("%s is a symbolic link, so nothing is added to it", path),
                        "Name the file itself.");
}

static char *passing_name(void)
{
    return xasprintf(".stethos-%d-%" PRIx64, getpid(), clock_now());
}

// NFS and some others lack O_TMPFILE. There the file is unlinked at once, and later copied.
static int open_nameless(int directory, mode_t mode)
{
    int fd = create_for_user(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    autofree char *name = passing_name();
    fd = create_for_user(directory, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        unlinkat(directory, name, 0);
    return fd;
}

static struct error *create_nameless(struct new_file *file)
{
    if (file->directory < 0)
        return error_writing(errno, file->path);
    scoped(existing_file_deinit) struct existing_file existing_file =
        existing_file_of(file->directory, path_base(file->path));
    TRY(check_name(file, &existing_file));
    file->mode = file->kind == FILE_PLAIN ? 0666 : 0600;
    file->fd = open_nameless(file->directory, file->mode);
    return file->fd < 0 ? error_writing(errno, file->path) : NULL;
}

struct error *new_file_create(struct new_file *file, const char *path, enum file_kind kind)
{
    *file = (struct new_file){-1, xstrdup(path), is_written_in_place(path), kind, -1};
    if (file->in_place)
        return open_in_place(path, 0, &file->fd);
    autofree char *directory = xasprintf("%.*s.", DIRECTORY_OF(path));
    file->directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return create_nameless(file);
}

void new_file_make_private(struct new_file *file)
{
    file->mode &= 0600;
}

bool new_file_is_private(const struct new_file *file)
{
    return !(file->mode & (S_IRWXG | S_IRWXO));
}

void new_file_deinit(struct new_file *file)
{
    if (!file->path)
        return;
    close_fd(&file->fd);
    close_fd(&file->directory);
    free(take(file->path));
}

// ---- Publishing

// Lets nobody at the file who could not get at the one before. Under an access control list, the
// group's bits are a mask and say nothing of the group. Returns 0 or an errno.
static int limit_access(int fd, mode_t mode, const struct existing_file *before)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return errno;
    if (before->exists) {
        const struct stat *old = &before->status;
        bool keeps_group =
            fgetxattr(before->fd, "system.posix_acl_access", NULL, 0) < 0 &&
            (status.st_gid == old->st_gid || !(mode & S_IRWXG) || fchown(fd, -1, old->st_gid) == 0);
        mode &= old->st_mode;
        if (!keeps_group) // so its members get what others had
            mode &= ~S_IRWXG | (old->st_mode & S_IRWXO) << 3;
    }
    // Some file systems have no modes, and say EPERM.
    bool too_wide = status.st_mode & ALLPERMS & ~mode;
    return too_wide && fchmod(fd, status.st_mode & mode) != 0 && errno != EPERM ? errno : 0;
}

// The copy takes over the descriptor's number, which the caller may have passed on.
static int copy_as(struct new_file *file, const char *name, const struct existing_file *before)
{
    mode_t mode = file->mode & (before->exists ? before->status.st_mode : ~0u);
    autoclose int copy =
        create_for_user(file->directory, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (copy < 0)
        return errno;
    lock(file, copy);
    int failure = limit_access(copy, mode, before);
    off_t done = 0;
    for (ssize_t sent; !failure && (sent = sendfile(copy, file->fd, &done, GIB));)
        failure = sent < 0 && errno != EINTR ? errno : 0;
    if (!failure && dup3(copy, file->fd, O_CLOEXEC) < 0)
        failure = errno;
    if (failure)
        unlinkat(file->directory, name, 0);
    return failure;
}

// Gives the file a name that nothing has, and locks it for as long as it is open. Returns 0 or an
// errno: EEXIST if the name is taken.
static int link_as(struct new_file *file, const char *name, const struct existing_file *before)
{
    autofree char *self = xasprintf("/proc/self/fd/%d", file->fd);
    lock(file, file->fd);
    if (limit_access(file->fd, file->mode, before) == 0 &&
        linkat(AT_FDCWD, self, file->directory, name, AT_SYMLINK_FOLLOW) == 0)
        return 0;
    return errno == EEXIST ? EEXIST : copy_as(file, name, before);
}

// The name is never missing, and the occupant stays if anything fails.
static struct error *replace(struct new_file *file, const struct existing_file *existing_file,
                             const char *backup)
{
    const char *name = path_base(file->path);
    autofree char *passing = passing_name();
    int directory = file->directory, failure = link_as(file, passing, existing_file);
    if (failure)
        return error_writing(failure, file->path);
    struct error *error = NULL;
    if (backup && renameat(directory, name, directory, path_base(backup)) != 0)
        error = error_writing(errno, backup);
    else if (renameat(directory, passing, directory, name) != 0)
        error = error_writing(errno, file->path);
    if (error)
        unlinkat(directory, passing, 0);
    return error;
}

static struct error *step_aside(struct new_file *file, struct notes *notes)
{
    for (unsigned number = 1;; number++) {
        autofree char *path = xasprintf("%s.%u", file->path, number);
        int failure = link_as(file, path_base(path), &(struct existing_file){0});
        if (failure == EEXIST)
            continue;
        if (failure)
            return error_writing(failure, path);
        note_warning(notes, "another run is using %s, so this one writes to %s", file->path, path);
        free(file->path);
        file->path = take(path);
        return NULL;
    }
}

static bool still_has(const struct existing_file *existing_file, int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (!existing_file->exists || is_same_file(&status, &existing_file->status));
}

static struct error *take_name(struct new_file *file, struct notes *notes)
{
    const char *name = path_base(file->path);
    autofree char *backup = xasprintf("%s" BACKUP_SUFFIX, file->path);
    scoped(existing_file_deinit) struct existing_file existing_file =
        existing_file_of(file->directory, name);
    if (!existing_file.exists) {
        int failure = link_as(file, name, &existing_file);
        if (failure != EEXIST)
            return failure ? error_writing(failure, file->path) : NULL;
        existing_file = existing_file_of(file->directory, name); // a link, or a newcomer
    }
    TRY(check_name(file, &existing_file));
    if (!keeps_backup(file))
        return replace(file, &existing_file, NULL);
    if (is_of_overlapping_run(&existing_file) || !still_has(&existing_file, file->directory, name))
        return step_aside(file, notes);
    bool is_worth_keeping = existing_file.exists && existing_file.status.st_size;
    return replace(file, &existing_file, is_worth_keeping ? backup : NULL);
}

struct error *new_file_publish(struct new_file *file, struct notes *notes)
{
    if (!file->path || file->in_place || file->is_published)
        return NULL;
    TRY(take_name(file, notes));
    file->is_published = true;
    return NULL;
}

int new_file_rename(struct new_file *file, const char *path)
{
    int directory = file->directory;
    const char *from = path_base(file->path), *to = path_base(path);
    if (faccessat(directory, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return EEXIST;
    // NFS takes no flags.
    if (renameat2(directory, from, directory, to, RENAME_NOREPLACE) != 0 &&
        (errno != EINVAL || renameat(directory, from, directory, to) != 0))
        return errno;
    free(file->path);
    file->path = xstrdup(path);
    return 0;
}

struct error *write_new_file(int directory, const char *path, enum file_kind kind, const void *data,
                             size_t size)
{
    scoped(new_file_deinit) struct new_file file = {-1, xstrdup(path), .kind = kind};
    file.directory = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    TRY(create_nameless(&file));
    int failure = write_all(file.fd, data, size);
    return failure ? error_writing(failure, path) : new_file_publish(&file, NULL);
}
