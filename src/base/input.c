#include "base/input.h"

#include "base/file.h"
#include "base/unpacker.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unistr.h>

bool input_fill(struct input *input, size_t size)
{
    struct window *window = &input->window;
    while (window->left < size && !input->mapping && !input->failure) {
        u8 *end = window_reserve(window, 64 * KIB);
        ssize_t got = read(input->fd, end, window_room(window));
        if (got == 0)
            break;
        if (got > 0)
            window_append(window, got);
        else if (errno != EINTR)
            input->failure = errno;
    }
    return window->left >= size;
}

bool input_skip(struct input *input, u64 size)
{
    while (size && input_want(input, 1)) {
        size_t step = MIN(size, input->window.left);
        window_take(&input->window, step);
        size -= step;
    }
    return size == 0;
}

static void let_go(struct input *input)
{
    if (input->mapping && input->fd >= 0)
        munmap((void *)input->mapping, input->size);
    input->mapping = NULL;
    block_release(input->window.block);
    input->window = (struct window){0};
}

// Makes the regular file `fd` the source. An empty one stays a stream with nothing in it.
static struct error *map_file(struct input *input, int fd)
{
    let_go(input);
    if (fd != input->fd)
        close_fd(&input->fd);
    input->fd = fd;
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_size == 0)
        return NULL;
    void *mapping = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return error_errno(errno, "cannot map %s", input->name);
    input->window.at = input->mapping = mapping;
    input->window.left = input->size = status.st_size;
    return NULL;
}

static struct bytes unread(const struct input *input)
{
    return bytes_of(input->window.at, input->window.left);
}

static bool has_magic(struct bytes start, size_t offset, const char *magic, size_t size)
{
    return start.left >= offset + size && memcmp(start.at + offset, magic, size) == 0;
}

// Names what holds other files, or is packed in a way that is not read.
static struct error *refuse_container(const struct input *input, struct bytes start)
{
    enum {
        TAR_MAGIC = 257
    };
    if (has_magic(start, TAR_MAGIC, "ustar", sizeof "ustar") ||
        has_magic(start, TAR_MAGIC, "ustar  ", sizeof "ustar  "))
        return error_remedy(
            error_new("%s is a tar archive, as 'stethos archive' writes", input->name),
            "Unpack it with 'tar xf', and name the recording that was in it.");
    const char *program = has_magic(start, 0, "BZh", 3) && has_magic(start, 4, "1AY&SY", 6)
                              ? "bzip2"
                          : has_magic(start, 0, "PK\3\4", 4)     ? "zip"
                          : has_magic(start, 0, "\4\"M\30", 4)   ? "lz4"
                          : has_magic(start, 0, "7z\xbc\xaf", 4) ? "7z"
                                                                 : NULL;
    return program ? error_remedy(error_new("%s is packed with %s", input->name, program),
                                  "Unpack it first. Only gzip, zstd and xz are read as they are.")
                   : NULL;
}

// ---- Spools: nameless files that take an input's place

static struct error *spool_failure(const struct input *input, int number)
{
    return error_remedy(
        error_errno(number, "cannot unpack %s in %s", input->name, getenv("TMPDIR") ?: "/tmp"),
        "Set TMPDIR to a directory with room for it.");
}

static struct error *spool_write(const struct input *input, int spool, const void *data,
                                 size_t size)
{
    int failure = write_all(spool, data, size);
    return failure ? spool_failure(input, failure) : NULL;
}

static struct error *copy_plain(struct input *input, int spool)
{
    while (input_want(input, 1)) {
        size_t size = input->window.left;
        TRY(spool_write(input, spool, window_take(&input->window, size), size));
    }
    return NULL;
}

// A cut stream yields what it holds, so that its reader can say what is missing.
static struct error *copy_unpacked(struct input *input, int spool)
{
    enum {
        // Only one byte, repeated, shrinks nearly as far as deflate's limit of 1,032 times.
        FREE_ALLOWANCE = 16 * MIB,
        RATIO_MAX = 800,
    };
    scoped(unpacker_destroy) struct unpacker *unpacker = unpacker_create(unread(input));
    const char *format = unpacker_format(unpacker);
    autobuffer struct buffer plain = {0};
    u64 taken = 0, given = 0;
    for (input->is_cut = true; input_want(input, 1) || (input->is_cut && plain.size);) {
        struct bytes packed = unread(input);
        plain.size = 0;
        enum unpacked result = unpacker_step(unpacker, &packed, &plain);
        taken += input->window.left - packed.left;
        window_take(&input->window, input->window.left - packed.left);
        if (result == UNPACKED_DAMAGE)
            return error_remedy(error_new("%s is a damaged %s file", input->name, format),
                                "Copy it again.");
        TRY(given ? NULL : refuse_container(input, bytes_of(plain.data, plain.size)));
        if ((given += plain.size) > FREE_ALLOWANCE + RATIO_MAX * taken)
            return error_remedy(error_new("%s unpacks to absurdly much", input->name),
                                "If that is real, unpack it with '%s -d' first.", format);
        TRY(spool_write(input, spool, plain.data, plain.size));
        input->is_cut = result != UNPACKED_WHOLE;
    }
    return NULL;
}

// Not by iconv(), whose converters a static binary would have to find on the machine.
static struct error *copy_decoded(struct input *input, int spool)
{
    enum {
        MARK = 0xfeff
    };
    size_t size = input->window.left;
    autofree u16 *units = xmemdup(input->window.at, size);
    if (*units != MARK)
        swab(input->window.at, units, (ssize_t)size);
    autofree u8 *text = size % 2 ? NULL : u16_to_u8(units, size / 2, NULL, &size);
    if (!text && size % 2 == 0 && errno == ENOMEM)
        out_of_memory();
    return text ? spool_write(input, spool, text, size)
                : error_remedy(error_new("%s is damaged UTF-16", input->name), "Save it as UTF-8.");
}

static struct error *spool_with(struct input *input, struct error *(*copy)(struct input *, int))
{
    autofree char *path = xasprintf("%s/stethos-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    int spool = mkostemp(path, O_CLOEXEC);
    struct error *error =
        spool < 0 || unlink(path) != 0 ? spool_failure(input, errno) : copy(input, spool);
    if (!error && input->failure)
        error = error_errno(input->failure, "cannot read %s", input->name);
    if (!error)
        return map_file(input, spool);
    close_fd(&spool);
    return error;
}

struct error *input_map(struct input *input)
{
    return input->mapping ? NULL : spool_with(input, copy_plain);
}

struct error *input_decode_utf16(struct input *input)
{
    TRY(input_map(input));
    return spool_with(input, copy_decoded);
}

struct error *input_open(struct input *input, const char *path)
{
    bool is_stdin = streq(path, "-");
    *input = (struct input){.name = xstrdup(is_stdin ? "standard input" : path)};
    input->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (input->fd < 0 || fstat(input->fd, &input->status) != 0)
        return error_errno(errno, "cannot open %s", // a URL may have a password in it
                           strstr(path, "://") ? "a URL" : input->name);
    if (S_ISDIR(input->status.st_mode))
        return error_errno(EISDIR, "cannot read %s", input->name);
    if (isatty(input->fd))
        return error_new("%s is a terminal", input->name);
    if (S_ISREG(input->status.st_mode))
        TRY(map_file(input, input->fd));
    input_want(input, PACKED_MAGIC_MAX);
    if (input->failure)
        return error_errno(input->failure, "cannot read %s", input->name);
    return is_packed(unread(input)) ? spool_with(input, copy_unpacked)
                                    : refuse_container(input, unread(input));
}

// Having no descriptor marks the mapping as borrowed.
void input_open_again(struct input *input, const struct input *first)
{
    *input = (struct input){.name = xstrdup(first->name),
                            .window = {.at = first->mapping, .left = first->size},
                            .status = first->status,
                            .fd = -1,
                            .mapping = first->mapping,
                            .size = first->size};
}

void input_release(const struct input *input, size_t offset, size_t size)
{
    size_t start = offset / MIB * MIB;
    madvise((void *)(input->mapping + start), offset + size - start, MADV_DONTNEED);
}

void input_trim(struct input *input)
{
    if (!input->mapping)
        return;
    size_t position = input->window.at - input->mapping, kept = 8 * MIB;
    if (position > kept)
        input_release(input, 0, (position - kept) / MIB * MIB);
}

void input_close(struct input *input)
{
    if (!input->name)
        return;
    let_go(input);
    close_fd(&input->fd);
}

void input_deinit(struct input *input)
{
    input_close(input);
    free(take(input->name));
}

bool stdin_has_data(void)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || (S_ISREG(status.st_mode) && status.st_size > 0));
}
