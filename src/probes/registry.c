#include "probes/registry.h"

#include "base/file.h"
#include "base/parse.h"
#include "host/interrupt.h"
#include "host/tasks.h"
#include "host/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char *file_of(bool in_kernel)
{
    return in_kernel ? "kprobe_events" : "uprobe_events";
}

static struct error *open_file(bool in_kernel, int mode, int *fd)
{
    autofree char *tracefs = NULL;
    struct error *error = tracefs_find(&tracefs);
    if (error && geteuid() == 0)
        return error;
    autofree char *path = error ? NULL : xasprintf("%s/%s", tracefs, file_of(in_kernel));
    error_free(error);
    if (path && (*fd = open(path, mode | O_CLOEXEC)) >= 0)
        return NULL;
    if (!path || errno == EACCES)
        return error_remedy(error_new("probes need root"), "Run it with sudo.");
    if (errno == EPERM)
        return error_remedy(error_errno(EPERM, "cannot open %s", path),
                            "A kernel that is locked down allows no probes.");
    if (errno != ENOENT)
        return error_errno(errno, "cannot open %s", path);
    error = error_remedy(error_new("this kernel has no %s", in_kernel ? "kprobes" : "uprobes"),
                         in_kernel ? "It was built without CONFIG_KPROBE_EVENTS. Its tracepoints "
                                     "still work: see 'stethos list tracepoint'."
                                   : "It was built without CONFIG_UPROBE_EVENTS.");
    error->number = ENOSYS;
    return error;
}

struct error *registry_check(bool in_kernel)
{
    autoclose int fd = -1;
    return open_file(in_kernel, O_WRONLY | O_APPEND, &fd);
}

// ---- Removing

struct error *registry_remove(const struct probe *probe)
{
    autoclose int fd = -1;
    TRY(open_file(probe->in_kernel, O_WRONLY | O_APPEND, &fd));
    autofree char *line = xasprintf("-:%s/%s\n", probe->group, probe->event);
    int failure = write_all(fd, line, strlen(line));
    if (!failure || failure == ENOENT)
        return NULL;
    struct error *error = error_errno(failure, "cannot remove %s:%s", probe->group, probe->event);
    return failure == EBUSY ? error_remedy(error, "End whatever is recording or counting it.")
                            : error;
}

int temporary_owner(const char *group)
{
    int pid;
    return starts_with(group, TEMPORARY_GROUP) && parse_int(group + strlen(TEMPORARY_GROUP), &pid)
               ? MAX(pid, 0)
               : 0;
}

// ---- Reading

// "r10:probe/f__return _text+4096 arg1=$retval" or "p:probe_app/f /bin/app:0x0000000000001190"
static bool parse_line(struct arena *arena, char *line, struct probe *probe)
{
    probe->is_return = *strsep(&line, ":") == 'r';
    probe->group = strsep(&line, "/");
    probe->event = strsep(&line, " ");
    char *place = strsep(&line, " ");
    if (!place)
        return false;
    probe->fetches = line ? arena_format(arena, " %s", line) : "";
    char *colon = probe->in_kernel ? NULL : strrchr(place, ':');
    probe->place = colon ? colon + 1 : place;
    if (colon) {
        *colon = '\0';
        probe->path = place;
    }
    return true;
}

static struct error *read_kind(struct probes *probes, bool in_kernel)
{
    autoclose int fd = -1;
    struct error *error = open_file(in_kernel, O_RDONLY, &fd);
    if (error && error->number == ENOSYS) {
        error_free(error);
        return NULL;
    }
    TRY(error);
    autobuffer struct buffer text = {0};
    int failure = read_all(fd, &text, GIB);
    if (failure)
        return error_errno(failure, "cannot read %s", file_of(in_kernel));
    char *rest = arena_strdup(&probes->arena, buffer_string(&text));
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct probe probe = {.in_kernel = in_kernel, .is_added = true};
        if (!parse_line(&probes->arena, line, &probe))
            continue;
        int owner = temporary_owner(probe.group);
        if (!(owner && !process_is_alive(owner) && succeeded(registry_remove(&probe))))
            vec_push(&probes->list, probe);
    }
    return NULL;
}

struct error *registry_read(struct probes *probes)
{
    TRY(read_kind(probes, true));
    return read_kind(probes, false);
}

// ---- Adding

// The kernel explains itself in a log: "[ 12.3] trace_uprobe: error: Invalid register name", and on
// the next line the command.
static char *logged_reason(const char *command)
{
    autofree char *tracefs = NULL;
    autofree char *log =
        succeeded(tracefs_find_mounted(&tracefs)) ? read_text("%s/error_log", tracefs) : NULL;
    const char *latest = NULL;
    for (const char *at = log; at && (at = strstr(at, " error: "));)
        latest = at += strlen(" error: ");
    return latest && strstr(latest, command) ? xstrndup(latest, strcspn(latest, "\n")) : NULL;
}

static struct error *refusal(const struct probe *probe, const char *command, int number)
{
    autofree char *reason = logged_reason(command);
    struct error *error =
        error_new("the kernel refuses a probe on %s: %s", probe->about, reason ?: strerror(number));
    error->number = number;
    if (probe->in_kernel && number == EILSEQ)
        return error_remedy(error, "No instruction starts there.");
    if (probe->in_kernel && number == EINVAL && (!reason || strstr(reason, "register probe")))
        return error_remedy(error, "It allows none in code that it needs for tracing, or that only "
                                   "ran at boot.");
    return error_remedy(error, "It was given: %s", command);
}

static struct error *add_one(const struct probe *probe)
{
    autoclose int fd = -1;
    TRY(open_file(probe->in_kernel, O_WRONLY | O_APPEND, &fd));
    // The kernel cuts its commands at blanks and at '#', so such a path goes by a descriptor.
    bool is_awkward = probe->path && strpbrk(probe->path, " \t\n\r\v\f#\xa0");
    autoclose int file = is_awkward ? open_regular(probe->path) : -1;
    autofree char *by_descriptor = xasprintf("/proc/%d/fd/%d", getpid(), file);
    struct probe spelled = *probe;
    spelled.path = is_awkward ? by_descriptor : probe->path;

    autobuffer struct buffer command = {0};
    put_probe(&command, &spelled);
    if (strpbrk(buffer_string(&command), "\n#")) // from a name in a file, to smuggle in a command
        return error_new("the probe on %s has a name that the kernel cannot take", probe->about);
    int failure = write_all(fd, command.data, command.size);
    return failure ? refusal(probe, command.data, failure) : NULL;
}

// Adds the probes of one request, which start at `*next`, and moves that past them.
static struct error *add_request(struct probes *probes, size_t *next, struct notes *notes)
{
    struct probe *all = probes->list.items;
    struct error *refused = NULL;
    size_t first = *next, skipped = 0;
    for (; *next < probes->list.count && all[*next].request == all[first].request; ++*next) {
        struct error *error = interrupted() ? error_new("interrupted") : add_one(&all[*next]);
        all[*next].is_added = !error;
        if (error &&
            !(all[first].in_kernel && (error->number == EINVAL || error->number == ENOENT))) {
            error_free(refused);
            return error;
        }
        skipped += !!error;
        refused = error_first(refused, error);
    }
    if (skipped == *next - first)
        return refused;
    if (refused)
        note_warning(notes, "%zu of %zu places are left out; %s", skipped, *next - first,
                     refused->cause);
    error_free(refused);
    return NULL;
}

struct error *registry_add(struct probes *probes, struct notes *notes)
{
    TRY(interrupt_catch());
    size_t first = 0;
    while (first < probes->list.count && probes->list.items[first].is_added)
        first++;
    struct error *error = NULL;
    for (size_t next = first; !error && next < probes->list.count;)
        error = add_request(probes, &next, notes);

    size_t kept = first;
    for (size_t i = first; i < probes->list.count; i++) {
        struct probe *probe = &probes->list.items[i];
        if (probe->is_added && error)
            error = error_first(error, registry_remove(probe));
        else if (probe->is_added)
            probes->list.items[kept++] = *probe;
    }
    probes->list.count = kept;
    return error;
}
