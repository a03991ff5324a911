#include "stream/identities.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/tasks.h"

#include <errno.h>
#include <stdio.h>

// Servers put what they are doing into their command lines, and processes move between cgroups.
#define READ_EVERY SECOND
#define RETRY_AFTER (20 * MILLISECOND)

enum {
    CMDLINE_MAX = 16 * KIB,
    CONTAINER_ID_LENGTH = 64,
};

void identities_deinit(struct identities *identities)
{
    buffer_free(&identities->chunk);
    vec_free(&identities->stored);
    interner_deinit(&identities->paths);
    map_deinit(&identities->path_by_id);
}

static const char *intern_known(struct tasks *tasks, const char *text)
{
    return text && *text ? intern_text(&tasks->comms, text) : NULL;
}

// ---- Live

static char *read_cmdline(pid_t tid)
{
    autofree char *path = xasprintf("/proc/%d/cmdline", tid);
    autobuffer struct buffer text = {0};
    int failure = read_file(path, &text, 4 * MIB);
    if (failure && failure != EFBIG)
        return NULL;
    for (size_t at = 0; at < text.size; at++)
        text.data[at] = text.data[at] ?: ' ';
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    if (text.size > CMDLINE_MAX) {
        text.size = CMDLINE_MAX;
        put_text(&text, "...");
    }
    return buffer_take(&text);
}

// Each line is ID:CONTROLLERS:PATH, and the last is of the unified hierarchy. Beside the old
// hierarchies that one may be unused, and then the first path that says anything is taken.
static char *read_cgroup(pid_t tid)
{
    autofree char *text = read_text("/proc/%d/cgroup", tid);
    const char *chosen = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *path = strstr(line, ":/");
        if (path && (!chosen || !chosen[1] || (starts_with(line, "0::") && path[2])))
            chosen = path + 1;
    }
    return chosen ? xstrdup(chosen) : NULL;
}

static void store(struct identities *identities, const struct process *process, i32 pid, u64 time)
{
    put_varint(&identities->chunk, time);
    put_varint(&identities->chunk, (u32)pid);
    put_cstring(&identities->chunk, process->cmdline ?: "");
    put_cstring(&identities->chunk, process->cgroup ?: "");
}

static void read_proc(struct identities *identities, struct tasks *tasks,
                      const struct thread *thread, u64 time)
{
    struct process *process = thread->process;
    autofree char *cmdline = read_cmdline(thread->tid), *cgroup = read_cgroup(thread->tid);
    // The stream lags, so the process may have become another program since. Its name would tell.
    autofree char *comm = task_name(thread->tid);
    bool is_same = comm && streq(comm, thread->comm);
    process->identity_due = time + (is_same || !comm ? READ_EVERY : RETRY_AFTER);
    const struct process before = *process;
    process->cmdline = intern_known(tasks, is_same ? cmdline : NULL) ?: process->cmdline;
    process->cgroup = intern_known(tasks, cgroup) ?: process->cgroup;
    if (process->cmdline == before.cmdline && process->cgroup == before.cgroup)
        return;
    process->identified = time;
    if (identities->stores)
        store(identities, process, thread->pid, time);
}

void identities_store_all(struct identities *identities, const struct tasks *tasks)
{
    vec_each (each, &tasks->threads) {
        const struct process *process = (*each)->process;
        if ((*each)->pid == (*each)->tid && (process->cmdline || process->cgroup))
            store(identities, process, (*each)->pid, MAX(process->identified, process->started));
    }
}

// ---- Recorded

static int earliest_first(const void *left, const void *right)
{
    return COMPARE(((const struct identity *)left)->time, ((const struct identity *)right)->time);
}

bool identities_read(struct identities *identities, struct bytes chunk, struct tasks *tasks)
{
    if (identities->next == identities->stored.count)
        identities->next = identities->stored.count = 0;
    size_t first = identities->stored.count;
    while (chunk.left) {
        struct identity identity = {get_varint(&chunk)};
        identity.pid = (i32)get_varint(&chunk);
        identity.cmdline = intern_known(tasks, get_cstring(&chunk));
        identity.cgroup = intern_known(tasks, get_cstring(&chunk));
        if (!chunk.overrun)
            vec_push(&identities->stored, identity);
    }
    if (identities->stored.count > first)
        qsort(identities->stored.items + first, identities->stored.count - first,
              sizeof(struct identity), earliest_first);
    return !chunk.overrun;
}

void identities_update(struct identities *identities, struct tasks *tasks,
                       const struct thread *thread, u64 time)
{
    if (identities->reads_proc && thread->tid > 0 && time >= thread->process->identity_due)
        read_proc(identities, tasks, thread, time);
    for (; identities->next < identities->stored.count; identities->next++) {
        const struct identity *identity = &identities->stored.items[identities->next];
        if (identity->time > time)
            break;
        const struct thread *leader = tasks_find(tasks, identity->pid);
        if (leader && identity->time >= leader->process->started) {
            leader->process->cmdline = identity->cmdline;
            leader->process->cgroup = identity->cgroup;
        }
    }
}

// ---- The kernel's own

void identities_name_cgroup(struct identities *identities, struct bytes body)
{
    u64 id = get_u64(&body);
    const char *path = get_cstring(&body);
    if (!body.overrun)
        map_set(&identities->path_by_id, id, intern(&identities->paths, path));
}

const char *identities_cgroup(const struct identities *identities, u64 id)
{
    u32 path = map_get(&identities->path_by_id, id);
    return path == NO_ID ? NULL : interned(&identities->paths, path);
}

// ---- Names

// Runtimes name a container's cgroup ID, RUNTIME-ID.scope or RUNTIME/ID.
struct cgroup_owner cgroup_owner(const char *path)
{
    static const char *const runtimes[][2] = {{"docker", "docker"},
                                              {"libpod", "podman"},
                                              {"crio", "cri-o"},
                                              {"containerd", "containerd"}};
    struct cgroup_owner owner = {""};
    for (const char *at = path; *at; at++) {
        size_t digits = strspn(at, "0123456789abcdef");
        if (digits == CONTAINER_ID_LENGTH)
            memcpy(owner.container, at, sizeof owner.container - 1);
        at += digits ? digits - 1 : 0;
    }
    if (*owner.container) {
        owner.runtime = "container";
        for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
            owner.runtime = strstr(path, runtimes[i][0]) ? runtimes[i][1] : owner.runtime;
    }
    autofree char *parts = xstrdup(path);
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));)
        if (ends_with(part, ".service") || ends_with(part, ".scope"))
            snprintf(owner.unit, sizeof owner.unit, "%s", part);
    return owner;
}

void put_cgroup(struct buffer *out, const char *path)
{
    struct cgroup_owner owner = cgroup_owner(path);
    put_text(out, path);
    if (*owner.container)
        put_format(out, " (%s %s)", owner.runtime, owner.container);
    else if (*owner.unit && ends_with(path, owner.unit))
        put_format(out, " (%s)", owner.unit);
}
