// What is done with counters once they are open. Opening them is in counters_open.c.
#include "capture/counters.h"

#include "base/bytes.h"
#include "capture/attach.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct event *event_of(const struct counters *counters, const struct counter *counter)
{
    return &counters->events->items[counter->event];
}

// Members are never disabled: they count whenever their leader does.
static bool leads(const struct counters *counters, const struct counter *counter)
{
    return event_of(counters, counter)->leader == counter->event;
}

static void switch_counter(const struct counter *counter, bool on)
{
    unsigned long request = on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
    if (counter->tracker_id)
        ioctl(counter->tracker, request, 0);
    ioctl(counter->fd, request, 0);
}

void counters_start(const struct counters *counters)
{
    vec_each (counter, counters) {
        const struct event *event = event_of(counters, counter);
        if (leads(counters, counter) && (!event->attr.enable_on_exec || counter->is_helper) &&
            (event->always_on || !counters->options.held))
            switch_counter(counter, true);
    }
}

// A fork notes whether its parent's event is on before it joins the list of those to be switched,
// so a child that is forked during a switch can miss it. The switch is repeated for such children.
static bool needs_repeating(const struct counters *counters)
{
    if (counters->target_forks) {
        target_rescan(counters->target);
        attach_await_forks(counters->target);
    }
    return attach_can_race(counters);
}

void counters_confirm_start(const struct counters *counters)
{
    if (needs_repeating(counters))
        counters_start(counters);
}

static bool enable_each(const struct counters *counters, const char *name, bool on)
{
    bool found = false;
    vec_each (counter, counters) {
        const struct event *event = event_of(counters, counter);
        bool chosen = name ? streq(name, event->name) ||
                                 (event->family_name && streq(name, event->family_name))
                           : leads(counters, counter) && !event->always_on;
        if (chosen)
            switch_counter(counter, on);
        found |= chosen;
    }
    return found;
}

bool counters_enable(const struct counters *counters, const char *name, bool on)
{
    bool found = enable_each(counters, name, on);
    if (found && needs_repeating(counters))
        enable_each(counters, name, on);
    return found;
}

void counters_stop(const struct counters *counters)
{
    vec_each (counter, counters)
        if (leads(counters, counter))
            switch_counter(counter, false);
}

bool counter_read(const struct counters *counters, const struct counter *counter,
                  struct reading *reading)
{
    u64 words[16 * KIB / sizeof(u64)]; // the kernel refuses a group that would need more
    ssize_t size = read(counter->fd, words, sizeof words);
    struct bytes bytes = bytes_of(words, MAX(size, 0));
    u64 format = event_of(counters, counter)->attr.read_format;

    reading->value = get_u64(&bytes); // for a group, the number of its members
    reading->enabled = get_u64_if(&bytes, format & PERF_FORMAT_TOTAL_TIME_ENABLED, 0);
    reading->running = get_u64_if(&bytes, format & PERF_FORMAT_TOTAL_TIME_RUNNING, 0);
    u64 id;
    do {
        if (format & PERF_FORMAT_GROUP)
            reading->value = get_u64(&bytes);
        id = get_u64_if(&bytes, format & PERF_FORMAT_ID, 0);
        reading->lost = get_u64_if(&bytes, format & PERF_FORMAT_LOST, 0);
    } while (id && id != counter->id);
    return !bytes.overrun;
}

void counter_close(struct counter counter)
{
    if (counter.tracker_id)
        close(counter.tracker);
    close(counter.fd);
}

void counters_close(struct counters *counters)
{
    // Members go first, so that the kernel need not make leaders of them.
    while (counters->count)
        counter_close(vec_pop(counters));
    vec_free(counters);
    uprobe_guard_close(&counters->guard);
    error_free(take(counters->absence));
    struct rlimit files;
    if (counters->file_limit && getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = counters->file_limit;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    counters->file_limit = 0;
}
