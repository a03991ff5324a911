#include "symbols/jit/file.h"

#include "base/file.h"
#include "symbols/elf/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE (256 * KIB)
#define BYTES_MAX (16 * GIB)
#define CLOCK_SLACK_SECONDS 2

void jit_file_init(struct jit_file *file)
{
    *file = (struct jit_file){.fd = -1, .directory = -1};
}

void jit_file_enter(struct jit_file *file, int directory, const char *path)
{
    if (directory < 0)
        return;
    close_fd(&file->directory);
    free(file->inner_name);
    file->directory = directory;
    file->inner_name = xstrdup(path_base(path));
}

// Why a file cannot be taken for the process's own, or NULL.
static const char *objection(const struct jit_author *author, const struct stat *status)
{
    if (S_ISLNK(status->st_mode))
        return "it is a symbolic link";
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if ((u64)status->st_size > BYTES_MAX)
        return "it is larger than 16 GiB";
    // Some file systems count no blocks.
    if (status->st_blocks && is_bomb((u64)status->st_blocks * S_BLKSIZE, status->st_size))
        return "it is nearly all holes";
    uid_t owner = status->st_uid;
    if (author && author->user != NO_USER && owner != author->user && owner && owner != geteuid())
        return "it belongs to another user than the process";
    if (author && status->st_mtime < author->born - CLOCK_SLACK_SECONDS)
        return "it is older than the process";
    return NULL;
}

// It is checked before it is opened, which a device could act on, and again after.
static int open_checked(const struct jit_file *file, int directory, const char *name,
                        const char **why)
{
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        (*why = objection(file->author, &status)))
        return -1;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 && errno == EACCES)
        *why = "permission is denied";
    if (fd >= 0 && (fstat(fd, &status) != 0 || (*why = objection(file->author, &status))))
        close_fd(&fd);
    return fd;
}

bool jit_file_read_at(const struct jit_file *file, void *data, size_t size, u64 offset)
{
    return pread(file->fd, data, size, (off_t)offset) == (ssize_t)size;
}

static bool carries_on(const struct jit_file *file)
{
    u8 now[sizeof file->tail];
    u64 end = file->position + file->unread.size;
    return jit_file_read_at(file, now, file->tail_size, end - file->tail_size) &&
           memcmp(now, file->tail, file->tail_size) == 0;
}

bool jit_file_open(struct jit_file *file, struct notes *notes)
{
    const char *why = NULL;
    int fd = file->directory < 0 ? -1 : open_checked(file, file->directory, file->inner_name, &why);
    if (fd < 0 && file->path)
        fd = open_checked(file, AT_FDCWD, file->path, &why);
    if (fd < 0 && why)
        note_warning(notes, "%s is not read: %s", file->path, why);
    if (fd >= 0) {
        close_fd(&file->fd);
        file->fd = fd;
    }
    if (file->fd >= 0 && !carries_on(file))
        file->position = file->unread.size = file->tail_size = 0;
    return file->fd >= 0;
}

bool jit_file_read(struct jit_file *file)
{
    struct buffer *unread = &file->unread;
    char *room = buffer_reserve(unread, READ_SIZE);
    ssize_t got = pread(file->fd, room, READ_SIZE, (off_t)(file->position + unread->size));
    if (got <= 0)
        return false;
    unread->size += got;
    file->tail_size = MIN(unread->size, sizeof file->tail);
    memcpy(file->tail, unread->data + unread->size - file->tail_size, file->tail_size);
    return true;
}

void jit_file_consume(struct jit_file *file, size_t size)
{
    if (size)
        memmove(file->unread.data, file->unread.data + size, file->unread.size -= size);
    file->position += size;
}

void jit_file_release(struct jit_file *file)
{
    close_fd(&file->fd);
    close_fd(&file->directory);
    file->tail_size = file->unread.size ? 0 : file->tail_size;
    buffer_free(&file->unread);
}

void jit_file_deinit(struct jit_file *file)
{
    jit_file_release(file);
    free(file->path);
    free(file->inner_name);
}
