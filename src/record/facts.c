#include "record/facts.h"

#include "base/clock.h"
#include "capture/sampler/tickers.h"

// How much of the time a hardware event had a counter, in millionths; 0 where that cannot be told.
static u64 scheduled_share(const struct live_session *session, const struct event *event,
                           const struct reading *sum)
{
    // A task's counter for one CPU counts as enabled while the task runs on any.
    const struct target *target = &session->target;
    u64 copies = target->kind == TARGET_CPUS ? 1 : target->cpus.count;
    bool has_own_counter =
        event->attr.type == PERF_TYPE_SOFTWARE || attr_samples_each(&event->attr);
    if (has_own_counter || event->hybrid || (copies > 1 && target->request.cpus) || !sum->enabled)
        return 0;
    return MAX((u64)(percent(sum->running * copies, sum->enabled) * 10000), 1);
}

// Each event's readings added up, for the caller to free.
static struct reading *read_counters(const struct live_session *session)
{
    const struct event_list *events = &session->request->events;
    struct reading *sums = xcalloc(events->count, sizeof *sums), reading;
    vec_each (counter, &session->counters) {
        if (counter_counts_target(&session->counters, counter) &&
            counter_read(&session->counters, counter, &reading)) {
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

static void update_facts(struct live_session *session, const struct reading *sums)
{
    const struct event_list *events = &session->request->events;
    struct quality *quality = &session->stream.quality;
    struct recorder_facts *facts = &quality->facts;
    facts->copy_time = session->drain.copy_time;
    facts->ring_size = session->rings.size;
    facts->samples = facts->running = facts->scheduled = 0;
    facts->stack_limit = session->copier.state ? session->copier.state->copy_max : 0;
    vec_each (event, events) {
        size_t index = event - events->items;
        const struct reading *sum = &sums[index];
        u64 samples = index < session->samples.count ? session->samples.items[index] : 0;
        facts->samples += event->family == events->items->family ? samples : 0;
        if (index < RATED_EVENTS_MAX && sum->running && !event->always_on)
            facts->rates[index] = (u64)((double)samples * SECOND / (double)sum->running + 0.5);
        u64 share = scheduled_share(session, event, sum);
        facts->running += adds_to_running_time(event, events->items) ? sum->running : 0;
        facts->scheduled =
            share && (share < facts->scheduled || !facts->scheduled) ? share : facts->scheduled;
        facts->stack_limit = MAX(facts->stack_limit, event->attr.sample_stack_user);
    }
    if (session->counters.options.whole_cpus)
        facts->running = facts->charged;
    if (session->counters.user_only && session->target.kind == TARGET_COMMAND)
        facts->hidden = MIN(session->workload.usage.system, facts->running);
    memcpy(facts->walk_ends, quality->walk_ends, sizeof facts->walk_ends);
    facts->inferred = quality->inferred;
    quality->has_facts = true;
}

// A ticker's own count of its losses includes those of other tasks' time, so BPF's is used.
static void add_own_losses(const struct live_session *session, struct reading *sums)
{
    const struct sampler *sampler = &session->sampler;
    const struct event_list *events = &session->request->events;
    bool follows_by_bpf = session->drain.options.follows_tasks;
    u64 due = follows_by_bpf ? tickers_due(sampler) : 0;
    for (u32 index = 0; index < events->count; index++) {
        const struct drain_losses *losses = &session->drain.losses[index];
        if (follows_by_bpf && sampler_ticks(sampler, events, index))
            due -= MIN(session->samples.items[index] + losses->discarded, due);
        else
            sums[index].lost += losses->lost;
    }
    if (follows_by_bpf)
        sums[sampler->ticker].lost = due;
}

// The kernel reports a loss only when it next writes, so the last ones are known by count alone.
static void record_losses(struct live_session *session, struct reading *sums)
{
    struct bpf_source *bpf_source = session->request->bpf_source;
    sums[0].lost += bpf_source ? bpf_source->missed(bpf_source) : 0;
    add_own_losses(session, sums);
    vec_each (each, &session->header.events) {
        const struct recorded_event *event = *each;
        if (!sums[event->index].lost || !event->ids.count)
            continue;
        struct buffer *out = &session->stream.own_records;
        size_t start = record_begin(out, PERF_RECORD_LOST_SAMPLES, 0);
        put_u64(out, sums[event->index].lost);
        encode_sample_id(out, &(struct sample){.event = event, .id = event->ids.items[0]});
        record_end(out, start);
    }
}

void live_session_measure(struct live_session *session, bool is_last)
{
    autofree struct reading *sums = read_counters(session);
    update_facts(session, sums);
    if (is_last)
        record_losses(session, sums);
    session->measured_at = clock_now();
}
