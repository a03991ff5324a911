#include "capture/uprobes.h"

#include "base/file.h"
#include "host/permissions.h"
#include "host/tracefs.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

// For each process that gets or loses an event, the kernel goes through all that map the file, and
// for each of those through all the events. With a thousand, that takes a minute.
enum {
    PROCESSES_MAX = 64
};

void uprobe_guard_init(struct uprobe_guard *guard, const struct event_list *events)
{
    bool has_tracepoints = false;
    vec_each (event, events)
        has_tracepoints |= event->tracepoint != NULL;
    autofree char *root = NULL;
    autofree char *probes = has_tracepoints && succeeded(tracefs_find_mounted(&root))
                                ? read_text("%s/uprobe_events", root)
                                : NULL;
    for (u32 i = 0; probes && i < events->count; i++) {
        const struct event *event = &events->items[i];
        autofree char *name =
            event->tracepoint ? xasprintf(":%s/%s ", event->system, event->tracepoint) : NULL;
        if (name && strstr(probes, name))
            vec_push(&guard->events, i);
    }
}

// An event on a whole CPU makes the kernel keep its probe in every process. These are never
// switched on, so they see nothing, but other processes that run the probed code pay for the trap.
static bool keep_everywhere(struct uprobe_guard *guard, const struct event_list *events,
                            struct notes *notes)
{
    vec_each (index, &guard->events) {
        struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT,
                                       .size = sizeof attr,
                                       .config = events->items[*index].attr.config,
                                       .disabled = 1};
        int fd = perf_event_open(&attr, -1, sched_getcpu(), -1, 0);
        if (fd < 0)
            return false;
        vec_push(&guard->fds, fd);
    }
    note_detail(notes, "the probes are placed in every process that runs their files");
    return guard->is_everywhere = true;
}

// Since Linux 6.12, an inherited event may ask for its count in its samples. That count is the
// thread's own, so a set of events that holds such a one is never swapped.
void uprobe_guard_thread(struct uprobe_guard *guard, const struct event_list *events,
                         struct target_thread thread, struct notes *notes)
{
    if (!guard->events.count || guard->is_everywhere)
        return;
    if (thread.tid == thread.pid && ++guard->processes == PROCESSES_MAX &&
        keep_everywhere(guard, events, notes))
        return;
    struct perf_event_attr attr = {
        DUMMY_EVENT_ATTR,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_READ,
        .disabled = 1,
        .inherit = 1,
    };
    int fd = perf_event_open(&attr, thread.tid, -1, -1, 0);
    if (fd >= 0)
        vec_push(&guard->fds, fd);
    else if (errno == EINVAL && !keep_everywhere(guard, events, notes))
        note_warning(notes, "on this kernel, a probe may stop firing when a thread or child "
                            "exits.\nRun it with sudo for exact counts.");
}

void uprobe_guard_close(struct uprobe_guard *guard)
{
    vec_each (fd, &guard->fds)
        close(*fd);
    vec_free(&guard->fds);
    vec_free(&guard->events);
    *guard = (struct uprobe_guard){0};
}
