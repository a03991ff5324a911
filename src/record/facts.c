#include "record/facts.h"

#include "base/clock.h"
#include "capture/sampler/tickers.h"

// How much of the time a hardware event had a counter, in millionths; 0 where that cannot be told.
static u64 scheduled_share(const struct recorder *recorder, const struct event *event,
                           const struct reading *sum)
{
    // A task's counter for one CPU counts as enabled while the task runs on any.
    const struct target *target = &recorder->target;
    u64 copies = target->kind == TARGET_CPUS ? 1 : target->cpus.count;
    bool has_own_counter =
        event->attr.type == PERF_TYPE_SOFTWARE || attr_samples_each(&event->attr);
    if (has_own_counter || event->hybrid || (copies > 1 && target->request.cpus) || !sum->enabled)
        return 0;
    return MAX((u64)(percent(sum->running * copies, sum->enabled) * 10000), 1);
}

// Each event's readings added up, for the caller to free.
static struct reading *read_counters(const struct recorder *recorder)
{
    const struct event_list *events = &recorder->request->events;
    struct reading *sums = xcalloc(events->count, sizeof *sums), reading;
    vec_each (counter, &recorder->counters) {
        if (!counter->is_helper && counter_read(&recorder->counters, counter, &reading)) {
            sums[counter->event].enabled += reading.enabled;
            sums[counter->event].running += reading.running;
            sums[counter->event].lost += reading.lost;
        }
    }
    return sums;
}

// The core types of a hybrid CPU share a task's time. The events of a glob each run for all of it.
static bool adds_to_running_time(const struct event *event, const struct event *first)
{
    return !event->always_on &&
           (event == first || (event->hybrid && event->family == first->family));
}

static void update_facts(struct recorder *recorder, const struct reading *sums)
{
    const struct event_list *events = &recorder->request->events;
    struct quality *quality = &recorder->stream.quality;
    struct recorder_facts *facts = &quality->facts;
    facts->copy_time = recorder->drain.copy_time;
    facts->ring_size = recorder->rings.size;
    facts->samples = facts->running = facts->scheduled = 0;
    facts->stack_limit = recorder->copier.state ? recorder->copier.state->copy_max : 0;
    vec_each (event, events) {
        size_t index = event - events->items;
        const struct reading *sum = &sums[index];
        u64 samples = index < recorder->samples.count ? recorder->samples.items[index] : 0;
        facts->samples += event->family == events->items->family ? samples : 0;
        if (index < RATED_EVENTS_MAX && sum->running && !event->always_on)
            facts->rates[index] = (u64)((double)samples * SECOND / (double)sum->running + 0.5);
        u64 share = scheduled_share(recorder, event, sum);
        facts->running += adds_to_running_time(event, events->items) ? sum->running : 0;
        facts->scheduled =
            share && (share < facts->scheduled || !facts->scheduled) ? share : facts->scheduled;
        facts->stack_limit = MAX(facts->stack_limit, event->attr.sample_stack_user);
    }
    const struct timeval *system = &recorder->workload.usage.ru_stime;
    if (recorder->counters.user_only && recorder->target.kind == TARGET_COMMAND)
        facts->hidden =
            MIN(system->tv_sec * SECOND + system->tv_usec * MICROSECOND, facts->running);
    memcpy(facts->walk_ends, quality->walk_ends, sizeof facts->walk_ends);
    facts->inferred = quality->inferred;
    quality->has_facts = true;
}

// A ticker's own count of its losses includes those of other tasks' time, so BPF's is used.
static void add_own_losses(const struct recorder *recorder, struct reading *sums)
{
    const struct sampler *sampler = &recorder->sampler;
    const struct event_list *events = &recorder->request->events;
    bool follows_by_bpf = recorder->drain.options.follows_tasks;
    u64 due = follows_by_bpf ? tickers_due(sampler) : 0;
    for (u32 index = 0; index < events->count; index++) {
        const struct drain_losses *losses = &recorder->drain.losses[index];
        if (follows_by_bpf && sampler_ticks(sampler, events, index))
            due -= MIN(recorder->samples.items[index] + losses->discarded, due);
        else
            sums[index].lost += losses->lost;
    }
    if (follows_by_bpf)
        sums[sampler->ticker].lost = due;
}

// The kernel reports a loss only when it next writes, so the last ones are known by count alone.
static void record_losses(struct recorder *recorder, struct reading *sums)
{
    struct feeder *feeder = recorder->request->feeder;
    sums[0].lost += feeder ? feeder->missed(feeder) : 0;
    add_own_losses(recorder, sums);
    vec_each (each, &recorder->header.events) {
        const struct recorded_event *event = *each;
        if (!sums[event->index].lost || !event->ids.count)
            continue;
        struct buffer *out = spool_place(&recorder->spool, 0);
        size_t start = record_begin(out, PERF_RECORD_LOST_SAMPLES, 0);
        put_u64(out, sums[event->index].lost);
        encode_sample_id(out, &(struct sample){.event = event, .id = event->ids.items[0]});
        record_end(out, start);
        stream_count_lost(&recorder->stream, event, sums[event->index].lost);
    }
}

void recorder_measure(struct recorder *recorder, bool is_last)
{
    autofree struct reading *sums = read_counters(recorder);
    update_facts(recorder, sums);
    if (is_last)
        record_losses(recorder, sums);
    recorder->measured_at = clock_now();
}
