#include "analysis/explain/cpus.h"

// A thread's place in the sweep over its episodes.
struct thread_cursor {
    u64 until;
    i32 cpu;
};

static struct cpu_load *load_of(struct cpu_loads *loads, i32 cpu)
{
    u32 id = map_intern(&loads->by_number, (u32)cpu, loads->cpus.count);
    vec_extend(&loads->cpus, (size_t)id + 1, 0);
    return &loads->cpus.items[id];
}

// A thread runs from each of its waits to the next. Its samples' periods say less, because one may
// add up several short turns.
static void sweep(struct cpu_loads *loads, const struct episodes *episodes)
{
    autofree struct thread_cursor *cursors = xcalloc(episodes->threads.count, sizeof *cursors);
    autovec interval_set active = {0};
    vec_each (episode, &episodes->list) {
        struct thread_cursor *cursor = &cursors[episode->thread];
        u64 start = episode_start(episode), ran_from = cursor->until ?: start;
        bool runs = episode->state == STATE_RUNNING;
        u64 ran_until = runs ? episode->end : start;
        intervals_add(&load_of(loads, runs ? episode->cpu : cursor->cpu)->running, ran_from,
                      ran_until, 0);
        bool queues = episode->state == STATE_RUNNABLE;
        if (queues)
            intervals_add(&load_of(loads, episode->cpu)->queued, start, episode->end, 0);
        intervals_add(&active, ran_from, queues ? episode->end : ran_until, episode->thread);
        *cursor = (struct thread_cursor){MAX(cursor->until, episode->end), episode->cpu};
    }
    intervals_find_overlaps(&active, &loads->parallel);
}

// The time for which a thread of ours wanted a CPU and none of ours had it, added up over the CPUs.
static u64 stalled_since(const struct cpu_loads *loads, u64 since)
{
    u64 stalled = 0;
    vec_each (cpu, &loads->cpus)
        vec_each (queue, &cpu->queued) {
            u64 start = MIN(MAX(queue->start, since), queue->end);
            stalled += queue->end - start - intervals_within(&cpu->running, start, queue->end);
        }
    return stalled;
}

void cpu_loads_build(struct cpu_loads *loads, const struct episodes *episodes,
                     const struct gauges *gauges)
{
    *loads = (struct cpu_loads){0};
    sweep(loads, episodes);
    vec_each (cpu, &loads->cpus) {
        intervals_close(&cpu->running);
        intervals_close(&cpu->queued);
    }
    // The kernel counts throttled time in just that way, so the two can be compared.
    vec_each (gauge, &gauges->quotas) {
        u64 stalled = gauge->throttled ? stalled_since(loads, gauge->since) : 0;
        loads->throttled += percent(gauge->throttled, stalled) / 100;
    }
    loads->throttled = MIN(loads->throttled, 1);
}

void cpu_loads_deinit(struct cpu_loads *loads)
{
    vec_each (cpu, &loads->cpus) {
        vec_free(&cpu->running);
        vec_free(&cpu->queued);
    }
    vec_free(&loads->cpus);
    map_deinit(&loads->by_number);
    vec_free(&loads->parallel);
}

struct queue_causes cpu_loads_explain(const struct cpu_loads *loads, const struct episode *queueing)
{
    const struct cpu_load *cpu = &loads->cpus.items[map_get(&loads->by_number, (u32)queueing->cpu)];
    u64 own = intervals_within(&cpu->running, episode_start(queueing), queueing->end);
    u64 rest = queueing->length - own, quota = (u64)((double)rest * loads->throttled);
    return (struct queue_causes){own, MIN(quota, rest)};
}

double cpu_loads_crowd(const struct cpu_loads *loads, const struct episodes *episodes)
{
    u64 queued = 0, contested = 0;
    vec_each (episode, &episodes->list)
        if (episode->state == STATE_RUNNABLE)
            queued += cpu_loads_explain(loads, episode).own_threads;
    vec_each (cpu, &loads->cpus)
        vec_each (queue, &cpu->queued)
            contested += intervals_within(&cpu->running, queue->start, queue->end);
    return 1 + percent(queued, contested) / 100;
}
