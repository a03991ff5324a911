#include "views/output.h"

#include "views/backlog.h"
#include "views/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

static bool is_capable_terminal(int fd)
{
    const char *term = getenv("TERM");
    return isatty(fd) && term && !streq(term, "dumb");
}

void output_open_fd(struct output *out, int fd)
{
    const char *no_colour = getenv("NO_COLOR");
    *out = (struct output){.fd = fd};
    out->colour = is_capable_terminal(fd) && !(no_colour && *no_colour);
}

static const char *pager_command(void)
{
    const char *chosen = getenv("PERF_PAGER") ?: getenv("PAGER");
    if (chosen)
        return *chosen && !streq(chosen, "cat") ? chosen : NULL;
    return access("/usr/bin/less", X_OK) == 0 ? "/usr/bin/less" : NULL;
}

void output_open_paged(struct output *out)
{
    output_open_fd(out, STDOUT_FILENO);
    const char *pager = pager_command();
    int ends[2];
    if (!is_capable_terminal(STDOUT_FILENO) || !pager || pipe2(ends, O_CLOEXEC) != 0)
        return;

    // Quit on a short text, pass colours, leave long lines unfolded, keep the screen afterwards.
    // If the pager is missing, the text is still shown.
    autofree char *script =
        xasprintf("export LESS=\"${LESS-FRSX}\"; %s\n[ $? != 127 ] || cat", pager);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    char *const arguments[] = {"sh", "-c", script, NULL};
    if (posix_spawn(&out->pager, "/bin/sh", &actions, NULL, arguments, environ) == 0) {
        out->fd = ends[1];
        signal(SIGINT, SIG_IGN); // Ctrl-C now belongs to the pager
    } else {
        out->pager = 0;
        close(ends[1]);
    }
    close(ends[0]);
    posix_spawn_file_actions_destroy(&actions);
}

struct error *output_open_as(struct output *out, const char *path, enum file_kind kind)
{
    output_open_fd(out, STDOUT_FILENO);
    if (streq(path, "-"))
        return NULL;
    struct error *error = new_file_create(&out->file, path, kind);
    if (error)
        new_file_deinit(&out->file);
    out->fd = out->file.fd;
    out->colour = false;
    return error;
}

struct error *output_open_file(struct output *out, const char *path)
{
    return output_open_as(out, path, FILE_PLAIN);
}

struct error *output_open_chosen(struct output *out, const char *path)
{
    if (path)
        return output_open_file(out, path);
    output_open_paged(out);
    return NULL;
}

void output_make_live(struct output *out)
{
    struct stat status;
    if (fstat(out->fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        out->backlog = xcalloc(1, sizeof *out->backlog);
}

void output_compress(struct output *out)
{
    enum {
        LEVEL = 4,
        GZIP_WINDOW = 16 + MAX_WBITS
    };
    out->gzip = xcalloc(1, sizeof *out->gzip);
    if (deflateInit2(out->gzip, LEVEL, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        out_of_memory();
}

static void write_deflated(struct output *out, const char *data, u32 size, int mode)
{
    u8 piece[64 * KIB];
    out->gzip->next_in = (u8 *)data;
    out->gzip->avail_in = size;
    do {
        out->gzip->next_out = piece;
        out->gzip->avail_out = sizeof piece;
        deflate(out->gzip, mode);
        out->failure =
            out->failure ?: write_all(out->fd, piece, sizeof piece - out->gzip->avail_out);
    } while (!out->gzip->avail_out);
}

static void write_out(struct output *out, const char *data, size_t size)
{
    for (size_t at = 0; out->gzip && at < size; at += GIB)
        write_deflated(out, data + at, MIN(size - at, GIB), Z_NO_FLUSH);
    if (!out->gzip && !out->failure)
        out->failure = out->backlog ? backlog_write(out->backlog, out->fd, data, size)
                                    : write_all(out->fd, data, size);
}

void output_flush(struct output *out)
{
    if (out->relay)
        relay_flush(out);
    else
        output_write(out, NULL, 0);
}

void output_write(struct output *out, const char *data, size_t size)
{
    write_out(out, out->text.data, out->text.size);
    if (size)
        write_out(out, data, size);
    out->text.size = 0;
}

void output_catch_up(struct output *out)
{
    output_flush(out);
    if (out->backlog && !out->failure)
        out->failure = backlog_empty(out->backlog, out->fd);
}

struct error *output_error(const struct output *out)
{
    if (out->backlog && out->failure == ECANCELED)
        return error_remedy(
            error_new("the end of the output is lost, since nothing was reading it"),
            "Write it to a file instead.");
    return out->failure && out->failure != EPIPE
               ? error_writing(out->failure, out->file.path ?: "the output")
               : NULL;
}

void output_abandon(struct output *out)
{
    if (out->pager) {
        close_fd(&out->fd);
        while (waitpid(out->pager, NULL, 0) < 0 && errno == EINTR)
            continue;
        out->pager = 0;
    }
    if (out->gzip)
        deflateEnd(out->gzip);
    free(take(out->gzip));
    if (out->backlog)
        buffer_free(&out->backlog->text);
    free(take(out->backlog));
    new_file_deinit(&out->file);
    buffer_free(&out->text);
}

struct error *output_close(struct output *out)
{
    output_catch_up(out);
    if (out->gzip)
        write_deflated(out, NULL, 0, Z_FINISH);
    struct error *error = output_error(out) ?: new_file_publish(&out->file, NULL);
    output_abandon(out);
    return error;
}

void output_colour(struct output *out, enum colour colour)
{
    static const char *const codes[] = {
        [COLOUR_PLAIN] = "\033[m", [COLOUR_BOLD] = "\033[1m",   [COLOUR_DIM] = "\033[2m",
        [COLOUR_RED] = "\033[31m", [COLOUR_GREEN] = "\033[32m", [COLOUR_YELLOW] = "\033[33m",
    };
    if (out->colour)
        put_text(&out->text, codes[colour]);
}
