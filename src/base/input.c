#include "base/input.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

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
    if (input->mapping)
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

static int copy_plain(struct input *input, int spool)
{
    int failure = 0;
    while (!failure && input_want(input, 1)) {
        size_t size = input->window.left;
        failure = write_all(spool, window_take(&input->window, size), size);
    }
    return failure ?: input->failure;
}

// A cut stream yields what it holds, so that its reader can say what is missing.
static int copy_inflated(struct input *input, int spool)
{
    enum {
        ACCEPT_GZIP = 16,
        STEP = 256 * KIB,
        // Only one byte, repeated, shrinks nearly as far as deflate's limit of 1,032 times.
        FREE_ALLOWANCE = 16 * MIB,
        RATIO_MOST = 800,
    };
    autofree u8 *plain = xmalloc(STEP);
    z_stream stream = {0};
    if (inflateInit2(&stream, MAX_WBITS + ACCEPT_GZIP) != Z_OK)
        out_of_memory();
    int failure = 0;
    i64 credit = FREE_ALLOWANCE;
    for (bool more = true; !failure && (input_want(input, 1) || more);) {
        size_t offered = MIN(input->window.left, STEP);
        stream.next_in = (u8 *)input->window.at;
        stream.avail_in = offered;
        stream.next_out = plain;
        stream.avail_out = STEP;
        int result = inflate(&stream, Z_NO_FLUSH);
        window_take(&input->window, offered - stream.avail_in);
        more = stream.avail_out == 0;
        credit += RATIO_MOST * (i64)(offered - stream.avail_in) - (STEP - stream.avail_out);
        failure = credit < 0 ? E2BIG : write_all(spool, plain, STEP - stream.avail_out);
        if (result == Z_STREAM_END)
            inflateReset(&stream);
        else if (result != Z_OK && result != Z_BUF_ERROR)
            failure = EBADMSG;
    }
    inflateEnd(&stream);
    return failure ?: input->failure;
}

static void put_utf8(struct buffer *out, u32 point)
{
    static const u8 leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    put_char(out, (char)(leads[more] | point >> 6 * more));
    while (more--)
        put_char(out, (char)(0x80 | (point >> 6 * more & 0x3f)));
}

// Negative at the end.
static i32 take_unit(struct input *input, bool is_big_endian)
{
    const u8 *bytes = input_want(input, 2) ? window_take(&input->window, 2) : NULL;
    return bytes ? bytes[!is_big_endian] << 8 | bytes[is_big_endian] : -1;
}

// Not by iconv(), whose converters a static binary would have to find on the machine.
static int copy_decoded(struct input *input, int spool)
{
    enum {
        MARK = 0xfeff,
        HIGH = 0xd800, // and low surrogates, each of which has ten bits
        LOW = 0xdc00
    };
    bool is_big_endian = take_unit(input, true) == MARK;
    autobuffer struct buffer plain = {0};
    int failure = 0;
    for (i32 unit; !failure && (unit = take_unit(input, is_big_endian)) >= 0;) {
        i32 kind = unit & ~0x3ff, low = kind == HIGH ? take_unit(input, is_big_endian) : LOW;
        if (kind == LOW || (low & ~0x3ff) != LOW)
            return EILSEQ;
        put_utf8(&plain, kind == HIGH ? 0x10000 + ((unit - HIGH) << 10) + (low - LOW) : unit);
        if (plain.size >= 64 * KIB) {
            failure = write_all(spool, plain.data, plain.size);
            plain.size = 0;
        }
    }
    return failure ?: input->failure ?: input->window.left ? EILSEQ : write_all(spool, plain.data, plain.size);
}

static struct error *spool_with(struct input *input, int (*copy)(struct input *, int))
{
    const char *directory = getenv("TMPDIR") ?: "/tmp";
    autofree char *path = xasprintf("%s/stethos-XXXXXX", directory);
    int spool = mkostemp(path, O_CLOEXEC);
    int failure = spool < 0 || unlink(path) != 0 ? errno : copy(input, spool);
    if (!failure)
        return map_file(input, spool);
    close_fd(&spool);
    if (failure == E2BIG)
        return error_remedy(error_new("%s unpacks to absurdly much", input->name),
                            "If that is real, unpack it with gunzip first.");
    if (failure == EILSEQ)
        return error_remedy(error_new("%s is damaged UTF-16", input->name), "Save it as UTF-8.");
    if (failure == EBADMSG)
        return error_remedy(error_new("%s is a damaged gzip file", input->name), "Copy it again.");
    return error_remedy(error_errno(failure, "cannot unpack %s in %s", input->name, directory),
                        "Set TMPDIR to a directory with room for it.");
}

struct error *input_map(struct input *input)
{
    return input->mapping ? NULL : spool_with(input, copy_plain);
}

struct error *input_decode_utf16(struct input *input)
{
    return spool_with(input, copy_decoded);
}

struct error *input_open(struct input *input, const char *path)
{
    bool is_stdin = streq(path, "-");
    *input = (struct input){.name = xstrdup(is_stdin ? "standard input" : path)};
    input->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (input->fd < 0 || fstat(input->fd, &input->status) != 0)
        return error_errno(errno, "cannot open %s", input->name);
    if (S_ISDIR(input->status.st_mode))
        return error_errno(EISDIR, "cannot read %s", input->name);
    if (isatty(input->fd))
        return error_new("%s is a terminal", input->name);
    if (S_ISREG(input->status.st_mode))
        TRY(map_file(input, input->fd));
    if (input_want(input, 2) && memcmp(input->window.at, "\x1f\x8b", 2) == 0)
        return spool_with(input, copy_inflated);
    return input->failure ? error_errno(input->failure, "cannot read %s", input->name) : NULL;
}

void input_trim(struct input *input)
{
    if (!input->mapping)
        return;
    size_t position = input->window.at - input->mapping, kept = 8 * MIB;
    if (position > kept)
        madvise((void *)input->mapping, (position - kept) / MIB * MIB, MADV_DONTNEED);
}

void input_deinit(struct input *input)
{
    if (!input->name)
        return;
    let_go(input);
    close_fd(&input->fd);
    free(take(input->name));
}

bool stdin_has_data(void)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || (S_ISREG(status.st_mode) && status.st_size > 0));
}
