#include "base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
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
        return error_remedy(error, "Name a file in a directory that you can write to.");
    return error;
}

// Its directories are those of its real path, which must still lead to it.
bool others_can_read(const char *path, const struct stat *status)
{
    autofree char *real = realpath(path, NULL);
    if (!real || !(status->st_mode & S_IROTH))
        return false;
    autoclose int at = open("/", O_PATH | O_CLOEXEC);
    struct stat step;
    for (char *rest = real + 1; fstat(at, &step) == 0;) {
        if (!rest || !(step.st_mode & S_IXOTH))
            return !rest && is_same_file(&step, status);
        autoclose int parent = at;
        at = openat(parent, strsep(&rest, "/"), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return false;
}

void make_parents(const char *path)
{
    autofree char *part = xstrdup(path);
    for (char *slash = part; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(part, S_IRWXU);
    }
}
