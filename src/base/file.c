#include "base/file.h"

#include "base/clock.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static bool is_regular(const struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
    return S_ISREG(status->st_mode);
}

int open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !is_regular(&status))
        return -1;
    // The path may have been swapped since, hence O_NONBLOCK and the second look.
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && (fstat(fd, &status) != 0 || !is_regular(&status)))
        close_fd(&fd);
    return fd;
}

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += MAX(written, 0);
    }
    return 0;
}

int read_all(int fd, struct buffer *contents, size_t most)
{
    for (size_t start = contents->size; contents->size - start <= most;) {
        char *end = buffer_reserve(contents, 4 * KIB);
        ssize_t got = read(fd, end, contents->capacity - contents->size - 1);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return errno;
        contents->size += MAX(got, 0);
    }
    return EFBIG;
}

int read_file(const char *path, struct buffer *contents, size_t most)
{
    autoclose int fd = open_regular(path);
    return fd < 0 ? errno : read_all(fd, contents, most);
}

static PRINTF(1, 0) char *read_text_at(const char *path_format, va_list arguments)
{
    autobuffer struct buffer path = {0}, text = {0};
    put_vformat(&path, path_format, arguments);
    int failure = read_file(buffer_string(&path), &text, 256 * MIB);
    while (text.size && isspace((u8)text.data[text.size - 1]))
        text.size--;
    errno = failure;
    return failure ? NULL : buffer_take(&text);
}

char *read_text(const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    char *text = read_text_at(path_format, arguments);
    va_end(arguments);
    return text;
}

i64 read_number(i64 otherwise, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    autofree char *text = read_text_at(path_format, arguments);
    va_end(arguments);
    if (!text)
        return otherwise;
    char *end;
    i64 value = strtoll(text, &end, 0);
    return end == text ? otherwise : value;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool list_directory(string_vec *names, const char *path_format, ...)
{
    autobuffer struct buffer path = {0};
    va_list arguments;
    va_start(arguments, path_format);
    put_vformat(&path, path_format, arguments);
    va_end(arguments);
    DIR *directory = opendir(buffer_string(&path));
    if (!directory)
        return false;
    for (struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            vec_push(names, xstrdup(entry->d_name));
    closedir(directory);
    vec_sort(names, compare_names);
    return true;
}

struct error *error_writing(int number, const char *path)
{
    struct error *error = error_errno(number, "cannot write %s", path);
    if (number == ENOSPC || number == EDQUOT || number == EFBIG)
        return error_remedy(error, "Free some space, or write to another disk.");
    if (number == EACCES || number == EROFS || number == ENOENT || number == EISDIR)
        return error_remedy(error, "Name a file in a directory you can write to, with -o.");
    return error;
}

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
    return !S_ISFIFO(status.st_mode) || status.st_uid == geteuid() || status.st_uid == 0;
}

struct error *open_appending(const char *path, int *fd)
{
    *fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | following(path), 0666);
    if (*fd < 0 && errno == ELOOP)
        return error_remedy(error_new("%s is a symbolic link, so nothing is added to it", path),
                            "Name the file itself.");
    return *fd < 0 ? error_writing(errno, path) : NULL;
}

struct error *new_file_create(struct new_file *file, const char *path, unsigned mode)
{
    *file = (struct new_file){.path = xstrdup(path)};
    if (is_written_in_place(path)) {
        file->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | following(path));
    } else {
        int directory = (int)(path_base(path) - path);
        file->draft = xasprintf("%.*s.stethos-%d-%" PRIx64, directory, path, getpid(), clock_now());
        file->fd = open(file->draft, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, mode);
    }
    return file->fd < 0 ? error_writing(errno, path) : NULL;
}

struct error *new_file_publish(struct new_file *file, const char *backup_suffix)
{
    struct stat status;
    if (!file->draft)
        return NULL;
    if (backup_suffix && lstat(file->path, &status) == 0 && status.st_size > 0) {
        autofree char *backup = xasprintf("%s%s", file->path, backup_suffix);
        if (rename(file->path, backup) != 0)
            return error_writing(errno, backup);
    }
    if (rename(file->draft, file->path) != 0)
        return error_writing(errno, file->path);
    free(take(file->draft));
    return NULL;
}

void new_file_deinit(struct new_file *file)
{
    if (!file->path)
        return;
    if (file->draft && file->fd >= 0)
        unlink(file->draft);
    close_fd(&file->fd);
    free(take(file->draft));
    free(take(file->path));
}
