#include "capture/target.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "host/cgroups.h"
#include "host/cpus.h"
#include "host/tasks.h"

#include <errno.h>
#include <pwd.h>
#include <sched.h>
#include <sys/epoll.h>
#include <unistd.h>

static struct error *resolve_cpus(struct target *target, const char *list)
{
    autovec int_vec online = {0};
    cpus_online(list ? &online : &target->cpus);
    if (!list)
        return NULL;
    if (!parse_ranges(list, HIGHEST_CPU, &target->cpus))
        return error_remedy(error_new("'%s' is not a list of CPUs", list),
                            "Write numbers and ranges, such as 0,2-3.");
    vec_each (cpu, &target->cpus) {
        if (int_vec_has(&online, *cpu))
            continue;
        autobuffer struct buffer ranges = {0};
        put_ranges(&ranges, &online);
        const char *state = *cpu < cpus_present() ? "is offline" : "does not exist";
        return error_remedy(error_new("CPU %d %s", *cpu, state), "Choose among %s.",
                            buffer_string(&ranges));
    }
    return NULL;
}

bool target_names_tasks(const struct target_request *request)
{
    return request->pids || request->tids || request->trees;
}

bool target_chooses_tasks(const struct target_request *request)
{
    return target_names_tasks(request) || request->user;
}

// Those that do not exist are described in `gone`.
static struct error *resolve_tasks(const char *list, bool processes, int_vec *ids, string_vec *gone)
{
    if (!list)
        return NULL;
    const char *noun = processes ? "process" : "thread";
    scoped(string_vec_free) string_vec words = {0};
    string_vec_split(&words, list, ", \n");
    if (!words.count)
        return error_remedy(error_new("no %s was named", noun), "Give ids, such as 412,413.");
    vec_each (word, &words) {
        int id;
        if (!parse_int(*word, &id) || id <= 0)
            return error_remedy(error_new("'%s' is not a %s id", *word, noun),
                                "To find one by name, use $(pgrep -d, NAME).");
        if (!(processes ? process_is_alive(id) : thread_is_alive(id))) {
            vec_push(gone, xasprintf("there is no %s %d", noun, id));
            continue;
        }
        pid_t process = processes ? task_process(id) : -1;
        vec_push(ids, process > 0 ? process : id);
    }
    int_vec_normalise(ids);
    return NULL;
}

static struct error *resolve_user(const char *name, uid_t *user)
{
    u64 number;
    const struct passwd *account = getpwnam(name);
    if (!account && (!parse_u64(name, &number) || number >= (uid_t)-1))
        return error_remedy(error_new("there is no user '%s'", name), "Give a name or a number.");
    *user = account ? account->pw_uid : (uid_t)number;
    return NULL;
}

static struct error *resolve_cgroups(struct target *target, const char *list)
{
    for (const char *at = list;; at++) {
        size_t length = strcspn(at, ",");
        struct target_cgroup *cgroup =
            vec_push(&target->cgroups, (struct target_cgroup){xstrndup(at, length), -1});
        if (length || !*list)
            TRY(cgroup_open(cgroup->name, &cgroup->fd));
        if (!*(at += length))
            return NULL;
    }
}

static struct error *watch(struct target *target, int fd)
{
    if (fd >= 0)
        vec_push(&target->watches, fd);
    if (fd >= 0 && target->fd < 0)
        target->fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLET};
    if (fd < 0 || target->fd < 0 || epoll_ctl(target->fd, EPOLL_CTL_ADD, fd, &wanted) != 0)
        return error_errno(errno, "cannot watch for the target's end");
    return NULL;
}

// A list from pgrep may well hold a worker that has ended since.
static struct error *resolve_named(struct target *target, struct notes *notes)
{
    const struct target_request *request = &target->request;
    scoped(string_vec_free) string_vec gone = {0};
    TRY(resolve_tasks(request->pids, true, &target->pids, &gone));
    TRY(resolve_tasks(request->trees, true, &target->family, &gone));
    TRY(resolve_tasks(request->tids, false, &target->tids, &gone));
    if (gone.count && !target->pids.count && !target->family.count && !target->tids.count)
        return error_remedy(error_new("%s", gone.items[0]),
                            "It may have ended. 'ps -e%s' lists those that run.",
                            request->tids ? "L" : "");
    vec_each (absence, &gone)
        note_warning(notes, "%s, so it is skipped", *absence);
    vec_each (pid, &target->pids)
        TRY(watch(target, process_watch(*pid)));
    vec_each (pid, &target->family)
        TRY(watch(target, process_watch(*pid)));
    target->has_ticker = target->tids.count;
    return target->has_ticker ? watch(target, watch_ticker()) : NULL;
}

static void find_bystanders(struct target *target)
{
    autovec int_vec relatives = {0};
    vec_each (pid, &target->pids) {
        vec_push(&relatives, *pid);
        vec_push(&target->pid_times, process_total_time(*pid));
    }
    if (relatives.count)
        processes_add_descendants(&relatives, NULL);
    vec_each (pid, &relatives) {
        if (!target_has_process(target, *pid)) {
            vec_push(&target->bystanders, *pid);
            vec_push(&target->bystander_times, process_total_time(*pid));
        }
    }
}

static struct error *resolve_running(struct target *target, struct notes *notes)
{
    const struct target_request *request = &target->request;
    TRY(resolve_named(target, notes));
    if (request->user)
        TRY(resolve_user(request->user, &target->user));
    if (!target_rescan(target) && request->user)
        return error_remedy(error_new("user %s has no processes", request->user),
                            "Only those that already run, and their children, can be followed.");
    find_bystanders(target);
    return NULL;
}

struct error *target_resolve(struct target *target, const struct target_request *request,
                             bool has_command, struct notes *notes)
{
    *target = (struct target){.request = *request, .fd = -1};
    bool named = target_names_tasks(request);
    bool tasks = named || request->user || request->every_thread,
         cpus = request->all_cpus || request->cpus;
    target->kind = tasks                                      ? TARGET_TASKS
                   : cpus || request->cgroups || !has_command ? TARGET_CPUS
                                                              : TARGET_COMMAND;
    TRY(resolve_cpus(target, tasks ? NULL : request->cpus));
    if (named && request->user)
        return error_remedy(error_new("-u cannot be combined with -p, -t or --tree"),
                            "Choose one.");
    if (tasks && request->cgroups)
        return error_remedy(error_new("-G cannot be combined with -p, -t, --tree or -u"),
                            "A cgroup is measured on whole CPUs: choose one or the other.");
    if (tasks && cpus)
        note_warning(notes, "the chosen tasks are followed on every CPU; %s has no effect",
                     request->cpus ? "-C" : "-a");
    if (request->cgroups)
        return resolve_cgroups(target, request->cgroups);
    return tasks ? resolve_running(target, notes) : NULL;
}

void target_set_command(struct target *target, pid_t pid)
{
    if (target->kind != TARGET_COMMAND)
        return;
    target->threads.count = 0;
    vec_push(&target->threads, (struct target_thread){pid, pid});
}

static void add_process(struct target *target, pid_t pid)
{
    autovec int_vec tids = {0};
    threads_of(pid, &tids);
    vec_each (tid, &tids)
        vec_push(&target->threads, (struct target_thread){pid, *tid});
}

static int compare_threads(const void *a, const void *b)
{
    const struct target_thread *left = a, *right = b;
    return COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

bool target_has_process(const struct target *target, pid_t pid)
{
    return target->request.user || int_vec_has(&target->pids, pid) ||
           int_vec_has(&target->family, pid);
}

// Members stay members when their parent ends and they pass to another.
static void update_family(int_vec *family)
{
    size_t living = 0;
    vec_each (pid, family)
        if (process_is_alive(*pid))
            family->items[living++] = *pid;
    family->count = living;
    if (living)
        processes_add_descendants(family, NULL);
}

size_t target_rescan(struct target *target)
{
    if (target->kind != TARGET_TASKS)
        return 0;
    scoped(map_deinit) struct map known = {0};
    vec_each (thread, &target->threads)
        map_set(&known, thread->tid, 0);
    target->threads.count = 0;

    update_family(&target->family);
    vec_each (pid, &target->family)
        add_process(target, *pid);
    vec_each (pid, &target->pids)
        if (!int_vec_has(&target->family, *pid))
            add_process(target, *pid);
    vec_each (tid, &target->tids) {
        pid_t pid = task_process(*tid);
        if (pid > 0 && !target_has_process(target, pid))
            vec_push(&target->threads, (struct target_thread){pid, *tid});
    }
    autovec int_vec everyone = {0};
    if (target->request.user || target->request.every_thread)
        processes_running(&everyone);
    vec_each (pid, &everyone)
        if (*pid != getpid() && (!target->request.user || task_user(*pid) == target->user))
            add_process(target, *pid);
    vec_sort(&target->threads, compare_threads);

    size_t fresh = 0;
    vec_each (thread, &target->threads)
        fresh += map_get(&known, thread->tid) == NO_ID;
    return fresh;
}

struct error *target_enlist(struct target *target,
                            struct error *(*list)(const struct target *, const void *),
                            const void *context)
{
    enum {
        GENERATIONS = 3 // each of which would have to fork within moments of its own start
    };
    TRY(list(target, context));
    for (int i = 0; i < GENERATIONS && target_rescan(target); i++)
        TRY(list(target, context));
    return NULL;
}

void target_list_processes(struct target *target, int_vec *pids)
{
    vec_each (pid, &target->pids)
        vec_push(pids, *pid);
    if (pids->count)
        processes_add_descendants(pids, &target->bystanders);
    target_rescan(target);
    vec_each (thread, &target->threads)
        vec_push(pids, thread->pid);
    int_vec_normalise(pids);
}

void target_list_allowed_cpus(const struct target *target, int_vec *cpus)
{
    size_t size = CPU_ALLOC_SIZE(HIGHEST_CPU + 1);
    autofree cpu_set_t *all = xcalloc(1, size), *own = xmalloc(size);
    vec_each (thread, &target->threads)
        if (sched_getaffinity(thread->tid, size, own) == 0)
            CPU_OR_S(size, all, all, own);
    vec_each (cpu, &target->cpus)
        if (CPU_ISSET_S(*cpu, size, all))
            vec_push(cpus, *cpu);
    if (!cpus->count) // it has no threads, or they have ended
        vec_each (cpu, &target->cpus)
            vec_push(cpus, *cpu);
}

void target_tie_lifelines(struct target *target)
{
    if (!target->family.count || target->lifelines.page)
        return;
    vec_each (thread, &target->threads)
        if (int_vec_has(&target->family, thread->pid))
            lifelines_tie(&target->lifelines, thread->tid);
    target_rescan(target); // for the children that were forked before their parent was tied
}

static u64 time_gained(const int_vec *pids, const u64_vec *before)
{
    u64 gained = 0;
    for (size_t i = 0; i < pids->count; i++) {
        u64 now = process_total_time(pids->items[i]);
        gained += now - MIN(now, before->items[i]);
    }
    return gained;
}

void target_check_bystanders(const struct target *target, struct notes *notes)
{
    u64 missed = time_gained(&target->bystanders, &target->bystander_times);
    if (missed < MILLISECOND || missed <= time_gained(&target->pids, &target->pid_times))
        return;
    autobuffer struct buffer ids = {0};
    vec_each (pid, &target->pids)
        put_format(&ids, "%s%d", ids.size ? "," : "", *pid);
    size_t count = target->bystanders.count;
    note_warning(notes,
                 "-p leaves out children that were already running, and they did most of the work: "
                 "%.3f s of CPU time in %zu process%s.\nUse --tree %s in place of -p.",
                 (double)missed / SECOND, count, count == 1 ? "" : "es", buffer_string(&ids));
}

bool target_has_ended(struct target *target)
{
    if (!target->watches.count)
        return false;
    struct epoll_event ready;
    bool has_woken = false;
    while (epoll_wait(target->fd, &ready, 1, 0) > 0)
        has_woken = true;
    vec_each (fd, &target->watches)
        watch_rearm(*fd);
    vec_each (pid, &target->pids)
        if (process_is_alive(*pid))
            return false;
    // Only the roots of trees are watched, so once one has ended, the rest must be looked at.
    if (has_woken && target->request.trees && !target->has_ticker)
        target->has_ticker = succeeded(watch(target, watch_ticker()));
    vec_each (pid, &target->family)
        if (process_is_alive(*pid))
            return false;
    vec_each (tid, &target->tids)
        if (thread_is_alive(*tid))
            return false;
    return !lifelines_hold(&target->lifelines);
}

void target_note_end(const struct target *target, struct notes *notes)
{
    bool is_process = target->pids.count;
    if (target->request.trees || target->pids.count + target->tids.count > 1)
        note_warning(notes, "all of the targets have ended, so the recording ends here");
    else
        note_warning(notes, "%s %d has ended, so the recording ends here",
                     is_process ? "process" : "thread",
                     is_process ? target->pids.items[0] : target->tids.items[0]);
}

void target_deinit(struct target *target)
{
    if (target->watches.count)
        close_fd(&target->fd);
    vec_each (fd, &target->watches)
        close_fd(fd);
    vec_each (cgroup, &target->cgroups) {
        free(cgroup->name);
        close_fd(&cgroup->fd);
    }
    vec_free(&target->watches);
    vec_free(&target->cgroups);
    vec_free(&target->cpus);
    vec_free(&target->threads);
    vec_free(&target->pids);
    vec_free(&target->tids);
    vec_free(&target->family);
    vec_free(&target->bystanders);
    vec_free(&target->bystander_times);
    vec_free(&target->pid_times);
    lifelines_close(&target->lifelines);
}
