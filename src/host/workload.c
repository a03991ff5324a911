#include "host/workload.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/interrupt.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_TO_TIDY_UP (2 * SECOND)

char *find_command(const char *name)
{
    if (strchr(name, '/'))
        return xstrdup(name);
    autofree char *directories = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = directories; rest;) {
        const char *directory = strsep(&rest, ":");
        autofree char *path = xasprintf("%s/%s", *directory ? directory : ".", name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0)
            return take(path);
    }
    return NULL;
}

// One byte through the gate means go. Back comes an errno, or the end of the file: exec closed it.
static _Noreturn void run_child(int gate, const char *path, char *const *argv, bool divert_output)
{
    interrupt_release();
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
        _exit(STATUS_FAILED);
    if (divert_output)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (path && !streq(path, argv[0]))
        execvp(path, argv);
    execvp(argv[0], argv); // a later one may do; if none does, this says why
    int failure = errno;
    (void)!write(gate, &failure, sizeof failure);
    _exit(STATUS_NOT_FOUND);
}

struct error *workload_prepare(struct workload *workload, char *const *argv, bool divert_output)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(errno, "cannot start %s", argv[0]);
    signal(SIGCHLD, SIG_DFL); // were it ignored, the status would be thrown away
    // Found here, so that the misses of a search are not among the command's system calls.
    autofree char *path = find_command(argv[0]);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_child(ends[1], path, argv, divert_output);
    }
    close_fd(&ends[1]);
    if (pid < 0) {
        close_fd(&ends[0]);
        return error_errno(errno, "cannot start %s", argv[0]);
    }
    *workload =
        (struct workload){.pid = pid, .fd = process_watch(pid), .name = argv[0], .gate = ends[0]};
    return workload->fd < 0 ? error_errno(errno, "cannot watch %s", argv[0]) : NULL;
}

static struct error *exec_error(const char *name, int number)
{
    if (number != ENOENT) {
        struct error *error = error_errno(number, "cannot run %s", name);
        if (number == EACCES)
            error = error_remedy(error, "It must be a file that you may execute (chmod +x).");
        return error_status(error, STATUS_CANNOT_RUN);
    }
    struct error *error = error_status(error_new("%s: command not found", name), STATUS_NOT_FOUND);
    bool exists = access(name, F_OK) == 0;
    if (exists && strchr(name, '/'))
        return error_remedy(error, "The file is there, but the interpreter it names is not.");
    if (exists)
        return error_remedy(error, "To run the one in this directory, write ./%s.", name);
    if (strchr(name, ' '))
        return error_remedy(error, "Give the command and its arguments as separate words.");
    return error_remedy(error, "Check its spelling, or give its whole path.");
}

struct error *workload_release(struct workload *workload)
{
    int failure = 0;
    if (send(workload->gate, "", 1, MSG_NOSIGNAL) == 1)
        (void)!TEMP_FAILURE_RETRY(read(workload->gate, &failure, sizeof failure));
    close_fd(&workload->gate);
    if (!failure)
        return NULL;
    workload_wait(workload);
    return exec_error(workload->name, failure);
}

static u64 nanoseconds(struct timeval time)
{
    return time.tv_sec * SECOND + time.tv_usec * MICROSECOND;
}

static bool reap(struct workload *workload, int flags)
{
    int status = 0;
    struct rusage usage = {0};
    if (workload->ended || !workload->pid)
        return workload->ended;
    if (TEMP_FAILURE_RETRY(wait4(workload->pid, &status, flags, &usage)) == 0)
        return false;
    workload->usage = (struct cpu_time){nanoseconds(usage.ru_utime), nanoseconds(usage.ru_stime)};
    workload->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    workload->status = workload->signal ? 128 + workload->signal : WEXITSTATUS(status);
    workload->ended = true;
    return true;
}

bool workload_has_ended(struct workload *workload)
{
    if (workload->pid)
        watch_rearm(workload->fd);
    return reap(workload, WNOHANG);
}

int workload_wait(struct workload *workload)
{
    reap(workload, 0);
    return workload->status;
}

void workload_stop(struct workload *workload)
{
    if (!workload->pid || workload->ended)
        return;
    // Ctrl-C reached it too, and it may be acting on that.
    if (interrupted() == SIGINT && workload->gate < 0)
        poll(&(struct pollfd){workload->fd, POLLIN, 0}, 1, 200);
    if (workload_has_ended(workload))
        return;
    kill(workload->pid, workload->gate >= 0 ? SIGKILL : SIGTERM);
    kill(workload->pid, SIGCONT);
    for (u64 deadline = clock_now() + TIME_TO_TIDY_UP; !workload_has_ended(workload);) {
        if (clock_now() > deadline)
            kill(workload->pid, SIGKILL);
        poll(&(struct pollfd){workload->fd, POLLIN, 0}, 1, 100);
    }
    workload->stopped = workload->signal == SIGTERM || workload->signal == SIGKILL;
}

void workload_let_go(struct workload *workload)
{
    reap(workload, WNOHANG);
    workload->ended = true;
}

void workload_deinit(struct workload *workload)
{
    if (!workload->pid)
        return;
    workload_stop(workload);
    close_fd(&workload->gate);
    close_fd(&workload->fd);
    workload->pid = 0;
}
