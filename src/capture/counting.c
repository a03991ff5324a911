#include "capture/counting.h"

#include "base/clock.h"
#include "capture/residence.h"
#include "host/interrupt.h"
#include "host/workload.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    KEPT_MAX = 512
};

struct counting_run {
    struct counting *counting;
    struct workload workload;
    struct counters counters;
    struct residence residence;
    struct count_round round; // a tally for each counter, then those of the tool events
    u64_vec baselines;        // the CPU time that each of the latter had before the run
    u64 started;
    u64 on_since, on_before; // while the events are on, since when; and how long they were before
};

static void run_deinit(struct counting_run *run)
{
    workload_deinit(&run->workload);
    residence_close(&run->residence);
    counters_close(&run->counters);
    count_round_free(&run->round);
    vec_free(&run->baselines);
}

// False once the thread is gone, and its time with it.
static bool read_cpu_time(const struct counting_run *run, const struct count_tally *tally,
                          u64 *value)
{
    struct cpu_time time = run->round.usage;
    bool known = tally->cpu >= 0 ? cpu_busy_time(tally->cpu, &time)
                 : run->counting->target->kind != TARGET_COMMAND
                     ? thread_cpu_time(tally->tid, &time)
                     : run->round.has_usage || process_cpu_time(tally->tid, &time);
    bool user = run->counting->events->items[tally->event].tool == TOOL_USER_TIME;
    *value = user ? time.user : time.system;
    return known;
}

static void add_tally(struct counting_run *run, u32 event, int cpu, pid_t tid, u64 id)
{
    struct count_tally *tally =
        vec_push(&run->round.tallies,
                 (struct count_tally){.event = event, .cpu = cpu, .tid = tid, .id = id});
    const struct target *target = run->counting->target;
    autofree char *name = tid > 0 && target->kind == TARGET_TASKS ? task_name(tid) : NULL;
    if (tid > 0)
        snprintf(tally->comm, sizeof tally->comm, "%s",
                 target->kind == TARGET_COMMAND ? path_base(run->workload.name) : name ?: "");
}

// Tool events have no counters, and any other event without them needs a row to say so.
static void add_stand_ins(struct counting_run *run, u32 index)
{
    const struct target *target = run->counting->target;
    const struct event *event = &run->counting->events->items[index];
    bool by_cpu = target->kind == TARGET_CPUS;
    size_t count = by_cpu ? target->cpus.count : target->threads.count;
    for (size_t i = 0; i < (event->tool == TOOL_DURATION_TIME ? MIN(count, 1) : count); i++) {
        add_tally(run, index, by_cpu ? target->cpus.items[i] : -1,
                  by_cpu ? -1 : target->threads.items[i].tid, 0);
        u64 *baseline = vec_push(&run->baselines, 0);
        if (event->tool > TOOL_DURATION_TIME)
            read_cpu_time(run, vec_last(&run->round.tallies), baseline);
    }
}

static void prepare_round(struct counting_run *run)
{
    const struct counting *counting = run->counting;
    autofree bool *has_counters = xcalloc(counting->events->families, sizeof(bool));
    vec_each (counter, &run->counters) {
        add_tally(run, counter->event, counter->cpu, counter->tid, counter->id);
        has_counters[counting->events->items[counter->event].family] = true;
    }
    for (u32 i = 0; i < counting->events->count; i++)
        if (!has_counters[counting->events->items[i].family] ||
            counting->events->items[i].unsupported)
            add_stand_ins(run, i);
    for (int cpu = 0, end = counting->wants_topology ? cpus_present() : 0; cpu < end; cpu++) {
        struct cpu_place *place = vec_push(&run->round.topology, cpu_place_of(cpu));
        if (counting->cache_level)
            cpu_find_cache(cpu, counting->cache_level, place);
    }
}

static void read_tallies(struct counting_run *run)
{
    struct count_round *round = &run->round;
    residence_read(&run->residence);
    for (size_t i = 0; i < round->tallies.count; i++) {
        struct count_tally *tally = &round->tallies.items[i];
        const struct event *event = &run->counting->events->items[tally->event];
        enum event_tool tool = event->tool;
        struct reading reading = {round->elapsed, round->elapsed, round->elapsed, 0};
        if (i < run->counters.count) {
            if (counter_read(&run->counters, &run->counters.items[i], &reading))
                tally->reading = reading;
            residence_correct(&run->residence, event, tally);
        } else if (tool == TOOL_DURATION_TIME) {
            tally->reading = reading;
        } else if (tool && read_cpu_time(run, tally, &reading.value)) {
            reading.value -= MIN(reading.value, run->baselines.items[i - run->counters.count]);
            tally->reading = reading;
        }
    }
}

// A group gets all its counters or none. The kernel accepts one that would fit an empty PMU.
static void find_starved_group(struct counting_run *run)
{
    const struct event_list *events = run->counting->events;
    autofree struct reading *sums = xcalloc(events->families, sizeof *sums);
    for (size_t i = 0; i < run->counters.count; i++) {
        const struct count_tally *tally = &run->round.tallies.items[i];
        struct reading *sum = &sums[events->items[tally->event].family];
        sum->enabled += tally->reading.enabled;
        sum->running += tally->reading.running;
    }
    for (size_t i = 0; i < events->count && !run->counting->starved; i++) {
        const struct event *event = &events->items[i];
        if (event_group_size(events, i) > 1 && sums[event->family].enabled &&
            !sums[event->family].running)
            run->counting->starved = event;
    }
}

static void note_switch(struct counting_run *run, bool on)
{
    u64 now = clock_now();
    run->on_before += run->on_since ? now - run->on_since : 0;
    run->on_since = on ? now : 0;
}

static void take_round(struct counting_run *run)
{
    struct count_round *round = &run->round;
    note_switch(run, run->on_since);
    round->time = (run->on_since ?: clock_now()) - run->started;
    round->elapsed = run->on_before;
    round->ends_interval = run->counting->interval;
    if (round->ends_run) {
        counters_stop(&run->residence.counters);
        counters_stop(&run->counters);
    }
    round->has_usage = run->workload.ended && run->counting->target->kind == TARGET_COMMAND;
    if (round->has_usage)
        round->usage = run->workload.usage;
    read_tallies(run);
    if (round->ends_run)
        find_starved_group(run);
}

// Waits until `deadline`, which may be UINT64_MAX, and returns false if the run ends before that.
static bool wait_until(struct counting_run *run, u64 deadline)
{
    struct counting *counting = run->counting;
    struct pollfd sources[] = {
        {run->workload.pid ? run->workload.fd : -1, POLLIN, 0},
        {counting->target->fd, POLLIN, 0},
        {counting->control->fd, POLLIN, 0},
        {interrupt_fd(), POLLIN, 0},
    };
    for (u64 now = clock_now();;) {
        u64 left = MIN(deadline - MIN(now, deadline), HOUR);
        ppoll(sources, ARRAY_SIZE(sources), TIMESPEC(left), NULL);
        for (enum control_command command;
             sources[2].revents && (command = control_next(counting->control, &run->counters));) {
            if (command == CONTROL_ENABLE || command == CONTROL_DISABLE) {
                note_switch(run, command == CONTROL_ENABLE);
                counters_enable(&run->residence.counters, NULL, command == CONTROL_ENABLE);
            }
            counting->stopped |= command == CONTROL_STOP;
        }
        counting->stopped |= interrupted() != 0;
        if (workload_has_ended(&run->workload) || counting->stopped ||
            (sources[1].revents && target_has_ended(counting->target)))
            return false;
        if ((now = clock_now()) >= deadline)
            return true;
    }
}

static struct error *count_to_the_end(struct counting_run *run)
{
    struct counting *counting = run->counting;
    u64 end = counting->timeout ? run->started + counting->timeout : UINT64_MAX;
    for (u64 rounds = 1; !run->round.ends_run; rounds++) {
        // Rounds keep to the beat of the start, and skip a beat that they have missed.
        u64 next = counting->interval
                       ? run->started + ALIGN_UP(clock_now() - run->started + 1, counting->interval)
                       : UINT64_MAX;
        run->round.ends_run =
            !wait_until(run, MIN(next, end)) || next >= end || rounds == counting->most_intervals;
        take_round(run);
        TRY(counting->listener(counting->context, &run->round));
    }
    return NULL;
}

// Closing a tracepoint's last counter makes the kernel wait tens of milliseconds for every CPU to
// be out of it. Keeping one open puts that off until all runs are over and the results are shown.
static void keep_tracepoints(struct counting *counting, const struct counters *counters)
{
    if (counting->kept.count)
        return;
    u32 previous = NO_ID;
    vec_each (counter, counters) {
        bool wanted =
            counter->event != previous && counting->events->items[counter->event].tracepoint;
        if (wanted && counting->kept.count < KEPT_MAX)
            vec_push(&counting->kept, fcntl(counter->fd, F_DUPFD_CLOEXEC, 0));
        previous = counter->event;
    }
}

static bool any_supported(const struct event_list *events)
{
    vec_each (event, events)
        if (!event->unsupported)
            return true;
    return false;
}

struct error *counting_run(struct counting *counting, char *const *argv)
{
    scoped(run_deinit) struct counting_run run = {.counting = counting};
    if (*argv) {
        TRY(workload_prepare(&run.workload, argv, counting->divert_output));
        target_set_command(counting->target, run.workload.pid);
    }
    vec_each (event, counting->events) {
        event->attr.sample_type = PERF_SAMPLE_IDENTIFIER; // which readers of a file expect
        event->attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    }
    counting->options.held = control_holds(counting->control);
    TRY(counters_open(&run.counters, counting->events, counting->target, counting->options));
    counting->user_only |= run.counters.user_only;
    counting->absence = error_first(counting->absence, take(run.counters.absence));
    if (counting->needs_an_event && counting->absence && !any_supported(counting->events))
        return error_context(take(counting->absence), NOTHING_TO_COUNT);
    keep_tracepoints(counting, &run.counters);
    TRY(residence_open(&run.residence, &run.counters));
    run.round.knows_residence = true;
    prepare_round(&run);

    counters_start(&run.counters);
    counters_start(&run.residence.counters);
    control_start(counting->control);
    run.started = clock_now();
    counters_confirm_start(&run.counters);
    counters_confirm_start(&run.residence.counters);
    run.on_since = counting->options.held ? 0 : run.started;
    if (*argv)
        TRY(workload_release(&run.workload));
    TRY(count_to_the_end(&run));

    workload_stop(&run.workload);
    if (run.workload.status && !run.workload.stopped) {
        counting->status = run.workload.status;
        counting->signal = run.workload.signal;
    }
    return NULL;
}

void counting_deinit(struct counting *counting)
{
    for (size_t i = 0; i < counting->kept.count; i++) {
        note_progress(counting->options.notes, "Closing tracepoints", i, counting->kept.count);
        close(counting->kept.items[i]);
    }
    note_progress_end(counting->options.notes);
    vec_free(&counting->kept);
    error_free(take(counting->absence));
}
