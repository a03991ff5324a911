#include "probes/temporary.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/interrupt.h"
#include "probes/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define BUSY_PAUSE (10 * MILLISECOND)

// ---- Removing them

static pid_t sweeper;

// An event keeps its probe busy until a dying process has closed it.
static void remove_probes_of(pid_t owner, u64 patience)
{
    scoped(probes_deinit) struct probes existing = {0};
    error_free(registry_read(&existing));
    u64 pauses = patience / BUSY_PAUSE;
    vec_each (probe, &existing.list) {
        for (bool is_busy = temporary_owner(probe->group) == owner; is_busy;) {
            struct error *error = registry_remove(probe);
            is_busy = error && error->number == EBUSY && pauses > 0;
            error_free(error);
            if (is_busy) {
                pauses--;
                usleep(BUSY_PAUSE / MICROSECOND);
            }
        }
    }
}

static void remove_ours(void)
{
    remove_probes_of(getpid(), SECOND);
    kill(sweeper, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(sweeper, NULL, 0));
}

// Nothing is ever written to the lifeline: it ends when the owner dies.
static _Noreturn void sweep_after(pid_t owner, int lifeline)
{
    interrupt_release();
    dup2(lifeline, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    (void)!TEMP_FAILURE_RETRY(read(STDIN_FILENO, &(char){0}, 1));
    remove_probes_of(owner, 60 * SECOND);
    _exit(0);
}

struct error *temporary_probes_prepare(bool in_kernel)
{
    TRY(registry_check(in_kernel));
    if (sweeper)
        return NULL;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno(errno, "cannot arrange for the removal of probes");
    signal(SIGCHLD, SIG_DFL); // so that its id stays its own until we have waited for it
    pid_t owner = getpid(), child = fork();
    if (child == 0)
        sweep_after(owner, ends[0]);
    close_fd(&ends[0]);
    if (child < 0) {
        close_fd(&ends[1]);
        return error_errno(errno, "cannot arrange for the removal of probes");
    }
    setpgid(sweeper = child, child); // a signal to our whole group is to pass it by
    atexit(remove_ours);
    return NULL;
}

// ---- Adding them

// Appends "GROUP:EVENT,GROUP:EVENT" to `names`.
static struct error *add_probes(struct probes *probes, struct program *program,
                                const struct probe_request *request, struct probe_options options,
                                struct buffer *names)
{
    scoped(probes_deinit) struct probes existing = {0};
    TRY(registry_read(&existing));
    autofree char *group = xasprintf(TEMPORARY_GROUP "%d", getpid());
    options.group = group;
    options.existing = &existing;
    options.force = true;
    size_t first = probes->list.count;
    TRY(probes_define(probes, program, request, &options));
    TRY(registry_add(probes, program->notes));
    for (size_t i = first; i < probes->list.count; i++) {
        struct probe *probe = &probes->list.items[i];
        if (probe_leads_event(probes, probe))
            put_format(names, "%s%s:%s", i > first ? "," : "", probe->group, probe->event);
    }
    return NULL;
}

static void rename_events(struct event_list *events, size_t first, const struct probes *probes)
{
    for (struct event *event = events->items + first; event < events->items + events->count;
         event++) {
        const struct probe *probe =
            event->system ? probes_find(probes, event->system, event->tracepoint) : NULL;
        if (probe) {
            free(event->name);
            event->name = xasprintf("%s:%s", probe->usual_group, probe->event);
        }
    }
}

struct error *temporary_probes_add(struct probes *probes, struct program *program,
                                   const struct probe_request *request,
                                   struct probe_options options, struct event_list *events)
{
    autobuffer struct buffer names = {0};
    TRY(add_probes(probes, program, request, options, &names));
    TRY(event_list_parse(events, buffer_string(&names)));
    rename_events(events, events->latest, probes);
    return NULL;
}

// ---- In a list of events

static const struct probe_kind {
    const char *prefix;
    bool in_program, is_return, is_marker;
} kinds[] = {
    {"kprobe:"},
    {"kretprobe:", .is_return = true},
    {"uprobe:", .in_program = true},
    {"uretprobe:", .in_program = true, .is_return = true},
    {"usdt:", .in_program = true, .is_marker = true},
};

static const struct probe_kind *kind_of(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (starts_with(text, kinds[i].prefix))
            return &kinds[i];
    return NULL;
}

bool names_probe(const char *text)
{
    return kind_of(text);
}

static struct error *expand(struct probes *probes, const struct probe_kind *kind, char *text,
                            struct buffer *names, struct notes *notes)
{
    struct program_request wanted = {.executable = kind->in_program ? strsep(&text, ":") : NULL};
    if (!text || !*text)
        return error_remedy(error_new("%s needs more", kind->prefix), "Write it as %s%s.",
                            kind->prefix, kind->in_program ? "PROGRAM:FUNCTION" : "FUNCTION");
    int length = (int)(name_end(text, " ") - text);
    autofree char *spelled = xasprintf("%s%.*s%s%s", kind->is_marker ? "%" : "", length, text,
                                       kind->is_return ? "%return" : "", text + length);
    scoped(probe_request_deinit) struct probe_request request = {0};
    TRY(probe_request_parse(&request, spelled));
    TRY(temporary_probes_prepare(!kind->in_program));
    scoped(program_close) struct program program = {0};
    TRY(program_open(&program, &wanted, notes));
    return add_probes(probes, &program, &request, (struct probe_options){0}, names);
}

struct error *event_list_parse_with_probes(struct event_list *list, const char *text,
                                           struct notes *notes)
{
    scoped(probes_deinit) struct probes probes = {0};
    autobuffer struct buffer plain = {0};
    for (const char *at = text; *at;) {
        const struct probe_kind *kind = kind_of(at + strspn(at, " "));
        const char *end = kind ? name_end(at, ",}") : at + strcspn(at, ",{");
        autofree char *phrase = xstrndup(at, end - at);
        if (kind)
            TRY(expand(&probes, kind, strchr(phrase, ':') + 1, &plain, notes));
        else
            put_text(&plain, phrase);
        put_bytes(&plain, end, *end ? 1 : 0);
        at = end + (*end ? 1 : 0);
    }
    TRY(event_list_parse(list, buffer_string(&plain)));
    rename_events(list, list->latest, &probes);
    return NULL;
}
