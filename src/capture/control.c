#include "capture/control.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    LONGEST_COMMAND = 4096
};

static bool add_switch(struct control *control, const char *milliseconds)
{
    u64 time;
    if (!parse_u64(milliseconds, &time) || time > INT_MAX ||
        (control->switches.count && time * MILLISECOND <= *vec_last(&control->switches)))
        return false;
    vec_push(&control->switches, time * MILLISECOND);
    return true;
}

static struct error *parse_delay(struct control *control, const char *text)
{
    control->holds = !streq(text, "0");
    if (!control->holds || streq(text, "-1"))
        return NULL;
    scoped(string_vec_free) string_vec spans = {0};
    string_vec_split(&spans, text, ",");
    bool valid = spans.count > 0;
    vec_each (span, &spans) {
        char *dash = strchr(*span, '-');
        if (dash)
            *dash = '\0';
        valid &=
            add_switch(control, *span) && (dash ? add_switch(control, dash + 1) : spans.count == 1);
    }
    if (valid)
        return NULL;
    return error_remedy(error_new("-D: '%s' is not a delay", text),
                        "Give milliseconds, -1 to wait for --control, or rising spans such as "
                        "10-20,30-40.");
}

// A FIFO is opened for writing too, so that it neither waits for a sender nor ends with one.
static struct error *open_fifo(const char *path, int *fd)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISFIFO(status.st_mode))
        return error_remedy(error_new("--control: %s is not a FIFO", path),
                            "Make one with mkfifo.");
    *fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return *fd >= 0 ? NULL
                    : error_remedy(error_errno(errno, "--control: cannot open %s", path),
                                   "Make it first: mkfifo %s", path);
}

static struct error *open_inherited(const char *number, int *fd)
{
    int given;
    if (parse_int(number, &given) && (*fd = fcntl(given, F_DUPFD_CLOEXEC, 0)) >= 0)
        return NULL;
    return error_remedy(error_new("--control: '%s' is not an open descriptor", number),
                        "Open it in the shell first, as in: exec 9<>ctl.fifo");
}

static struct error *open_channel(struct control *control, const char *text)
{
    bool fifo = starts_with(text, "fifo:");
    scoped(string_vec_free) string_vec ends = {0};
    if (fifo || starts_with(text, "fd:"))
        string_vec_split(&ends, strchr(text, ':') + 1, ",");
    if (ends.count < 1 || ends.count > 2)
        return error_remedy(error_new("--control: cannot understand '%s'", text),
                            "Write fifo:COMMANDS[,ACKS] or fd:N[,M].");
    TRY((fifo ? open_fifo : open_inherited)(ends.items[0], &control->commands));
    return ends.count == 2 ? (fifo ? open_fifo : open_inherited)(ends.items[1], &control->acks)
                           : NULL;
}

static struct error *listen_to(struct control *control, int fd)
{
    if (control->fd < 0)
        control->fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(control->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) != 0)
        return error_remedy(error_errno(errno, "cannot wait for commands"),
                            "They must come from a pipe, a FIFO or a socket.");
    return NULL;
}

struct error *control_open(struct control *control, const struct control_request *request,
                           struct notes *notes)
{
    *control = (struct control){
        .fd = -1, .opened = true, .commands = -1, .acks = -1, .timer = -1, .notes = notes};
    if (request->delay)
        TRY(parse_delay(control, request->delay));
    if (control->switches.count) {
        control->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        TRY(listen_to(control, control->timer));
    }
    if (request->channel) {
        TRY(open_channel(control, request->channel));
        return listen_to(control, control->commands);
    }
    if (control->holds && !control->switches.count)
        note_warning(notes, "-D -1 without --control: nothing will switch the events on");
    return NULL;
}

bool control_holds(const struct control *control)
{
    return control->holds;
}

// Setting the timer also makes it unreadable, and a time of zero stops it.
static void set_timer(const struct control *control)
{
    u64 due = control->switched < control->switches.count
                  ? control->started + control->switches.items[control->switched]
                  : 0;
    struct itimerspec when = {.it_value = *TIMESPEC(due)};
    if (control->timer >= 0)
        timerfd_settime(control->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

void control_start(struct control *control)
{
    control->started = clock_now();
    control->switched = 0;
    set_timer(control);
}

static void receive(struct control *control)
{
    if (poll(&(struct pollfd){control->commands, POLLIN, 0}, 1, 0) <= 0)
        return;
    struct buffer *pending = &control->pending;
    ssize_t got =
        read(control->commands, buffer_reserve(pending, LONGEST_COMMAND), LONGEST_COMMAND);
    if (got > 0) {
        pending->size += got;
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        epoll_ctl(control->fd, EPOLL_CTL_DEL, control->commands, NULL);
        close_fd(&control->commands);
    }
}

// A command ends with a newline or a NUL, or where its sender's write did.
static char *next_line(struct control *control)
{
    struct buffer *pending = &control->pending;
    if (!pending->size)
        receive(control);
    if (!pending->size)
        return NULL;
    size_t length = strcspn(buffer_string(pending), "\n"), used = MIN(length + 1, pending->size);
    char *line = xstrndup(pending->data, length);
    memmove(pending->data, pending->data + used, pending->size -= used);
    return line;
}

static enum control_command carry_out(struct control *control, const struct counters *counters,
                                      char *line)
{
    char *argument = strchr(line, ' ');
    if (argument)
        *argument++ = '\0';
    bool on = streq(line, "enable");
    if (on || streq(line, "disable")) {
        if (counters_enable(counters, argument, on) || !argument)
            return on ? CONTROL_ENABLE : CONTROL_DISABLE;
        note_warning(control->notes, "--control: there is no event '%s' to %s", argument, line);
    } else if (streq(line, "stop")) {
        return CONTROL_STOP;
    } else if (streq(line, "snapshot")) {
        return CONTROL_SNAPSHOT;
    } else if (!streq(line, "ping")) {
        note_warning(control->notes,
                     "--control: '%s' is not enable, disable, snapshot, stop or ping", line);
    }
    return CONTROL_NONE;
}

static void acknowledge(struct control *control)
{
    static const char ack[] = "ack\n"; // with its NUL: programs written for perf read five bytes
    if (control->owes_ack && control->acks >= 0)
        (void)!write(control->acks, ack, sizeof ack);
    control->owes_ack = false;
}

enum control_command control_next(struct control *control, const struct counters *counters)
{
    acknowledge(control);
    if (control->switched < control->switches.count &&
        clock_now() >= control->started + control->switches.items[control->switched]) {
        bool on = control->switched++ % 2 == 0;
        counters_enable(counters, NULL, on);
        set_timer(control);
        return on ? CONTROL_ENABLE : CONTROL_DISABLE;
    }
    for (;; acknowledge(control)) {
        autofree char *line = next_line(control);
        if (!line)
            return CONTROL_NONE;
        control->owes_ack = *line;
        enum control_command command = *line ? carry_out(control, counters, line) : CONTROL_NONE;
        if (command)
            return command;
    }
}

void control_close(struct control *control)
{
    if (!control->opened)
        return;
    acknowledge(control);
    int *const fds[] = {&control->fd, &control->commands, &control->acks, &control->timer};
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        close_fd(fds[i]);
    buffer_free(&control->pending);
    vec_free(&control->switches);
    control->opened = false;
}
