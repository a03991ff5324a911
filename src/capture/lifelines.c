#include "capture/lifelines.h"

#include "host/permissions.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

static int open_dummy(pid_t tid, int cpu, int output)
{
    struct perf_event_attr attr = {
        DUMMY_EVENT_ATTR,
        .disabled = 1,
        .inherit = output >= 0,
    };
    return perf_event_open(&attr, tid, cpu, output,
                           output < 0 ? 0 : PERF_FLAG_FD_OUTPUT | PERF_FLAG_FD_NO_GROUP);
}

static bool map_page(struct lifelines *lifelines)
{
    int fd = open_dummy(0, lifelines->cpu = sched_getcpu(), -1);
    if (fd < 0)
        return false;
    void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        close(fd);
        return false;
    }
    lifelines->page = page;
    vec_push(&lifelines->fds, fd);
    return true;
}

void lifelines_tie(struct lifelines *lifelines, pid_t tid)
{
    if (!lifelines->page && !map_page(lifelines))
        return;
    int fd = open_dummy(tid, lifelines->cpu, lifelines->fds.items[0]);
    if (fd >= 0)
        vec_push(&lifelines->fds, fd);
}

bool lifelines_hold(const struct lifelines *lifelines)
{
    for (size_t i = 1; i < lifelines->fds.count; i++) {
        struct pollfd line = {lifelines->fds.items[i], 0, 0};
        poll(&line, 1, 0);
        if (!(line.revents & POLLHUP))
            return true;
    }
    return false;
}

void lifelines_close(struct lifelines *lifelines)
{
    vec_each (fd, &lifelines->fds)
        close(*fd);
    vec_free(&lifelines->fds);
    if (lifelines->page)
        munmap(take(lifelines->page), getpagesize());
}
