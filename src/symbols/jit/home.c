#include "symbols/jit/home.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

// The last of the numbers on a line of /proc/PID/status.
static i64 last_number(const char *status, const char *label, i64 otherwise)
{
    const char *line = strstr(status, label);
    if (!line)
        return otherwise;
    return strtoll(memrchr(line, '\t', strchrnul(line + 1, '\n') - line), NULL, 10);
}

enum {
    FORKED_WITHOUT_EXEC = 0x40 // PF_FORKNOEXEC
};

static i64 birth_of(i32 pid)
{
    u64 boot = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);
    u64 ticks = process_stat(pid).fields[PROC_STAT_START_TIME];
    return ticks ? (i64)(boot / SECOND + ticks / sysconf(_SC_CLK_TCK)) : 0;
}

// An orphan has another parent, whose stack lies elsewhere.
i32 jit_forked_from(i32 pid)
{
    struct proc_stat stat = process_stat(pid);
    if (!(stat.fields[PROC_STAT_FLAGS] & FORKED_WITHOUT_EXEC))
        return 0;
    i32 parent = (i32)stat.fields[PROC_STAT_PARENT];
    u64 stack = stat.fields[PROC_STAT_START_STACK];
    return stack && stack == process_stat(parent).fields[PROC_STAT_START_STACK] ? parent : 0;
}

bool jit_author_of(i32 pid, struct jit_author *author)
{
    autofree char *status = read_text("/proc/%d/status", pid);
    if (!status || !process_is_alive(pid))
        return false;
    *author = (struct jit_author){.user = (uid_t)last_number(status, "\nUid:\t", -1),
                                  .inner_pid = (i32)last_number(status, "\nNSpid:\t", pid),
                                  .born = birth_of(pid)};
    return true;
}

// No link may lead out of `root`. A kernel that cannot promise that follows none.
static int open_directory_under(int root, char *path)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (fd >= 0 || (errno != ENOSYS && errno != EPERM))
        return fd;
    fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (const char *part; fd >= 0 && (part = strsep(&path, "/"));) {
        autoclose int above = fd;
        fd = streq(part, "..") ? -1 : openat(above, *part ? part : ".", how.flags | O_NOFOLLOW);
    }
    return fd;
}

static bool find_home(i32 pid, const char *dump, struct jit_home *home)
{
    *home = (struct jit_home){pid, dump, .directory = -1};
    if (!jit_author_of(pid, &home->author))
        return false;
    autofree char *root_path = xasprintf("/proc/%d/root", pid);
    autofree char *path = dump ? xstrndup(dump, path_base(dump) - dump) : xstrdup("/tmp");
    autoclose int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    home->directory = root < 0 ? -1 : open_directory_under(root, path);
    return true;
}

static struct jit_home *find_held(struct jit_homes *homes, i32 pid, bool of_dump)
{
    for (size_t i = 0; i < MIN(homes->count, JIT_HOMES_MAX); i++)
        if (homes->ring[i].pid == pid && homes->ring[i].of_dump == of_dump)
            return &homes->ring[i];
    return NULL;
}

void jit_homes_hold(struct jit_homes *homes, i32 pid, const char *dump)
{
    struct jit_home home;
    pthread_mutex_lock(&homes->lock);
    if (!find_held(homes, pid, dump) && find_home(pid, dump, &home)) {
        struct jit_home *slot = &homes->ring[homes->count % JIT_HOMES_MAX];
        if (homes->count++ >= JIT_HOMES_MAX)
            close_fd(&slot->directory);
        *slot = home;
        if (!dump)
            growth_watch(&homes->growth, pid, home.directory, home.author.inner_pid);
    }
    pthread_mutex_unlock(&homes->lock);
}

// The slot stays, so that the process's later mappings cost nothing.
bool jit_homes_take(struct jit_homes *homes, i32 pid, const char *dump, struct jit_home *home)
{
    pthread_mutex_lock(&homes->lock);
    struct jit_home *held = find_held(homes, pid, dump);
    bool found = held && held->directory >= 0;
    if (found) {
        *home = *held;
        held->directory = -1;
    }
    pthread_mutex_unlock(&homes->lock);
    return found || find_home(pid, dump, home);
}

void jit_homes_deinit(struct jit_homes *homes)
{
    for (size_t i = 0; i < MIN(homes->count, JIT_HOMES_MAX); i++)
        close_fd(&homes->ring[i].directory);
    growth_deinit(&homes->growth);
}
