#include "stream/quality.h"

// The stored order. New ones go at the end, and read as zero from older recordings.
#define FIELD(name) offsetof(struct recorder_facts, name)
#define UNUSED SIZE_MAX
static const size_t stored_fields[] = {
    FIELD(samples),
    FIELD(running),
    FIELD(scheduled),
    FIELD(hidden),
    FIELD(stack_limit),
    FIELD(ring_size),
    FIELD(walk_ends[WALK_WHOLE]),
    FIELD(walk_ends[WALK_COPY_ENDED]),
    FIELD(walk_ends[WALK_NO_RULE]),
    FIELD(walk_ends[WALK_BAD_FRAME]),
    FIELD(walk_ends[WALK_TOO_DEEP]),
    FIELD(copier),
    FIELD(skipped),
    UNUSED,
    UNUSED,
    FIELD(wait_flaws),
    FIELD(walk_ends[WALK_NO_COPY]),
    FIELD(rates[0]),
    FIELD(rates[1]),
    FIELD(rates[2]),
    FIELD(rates[3]),
    FIELD(rate_limit),
    FIELD(charged),
    FIELD(unsampled),
    FIELD(written_off),
    FIELD(unsampled_cause),
    FIELD(copy_time),
    FIELD(walk_ends[WALK_OTHER_STACK]),
    FIELD(walk_ends[WALK_RED_ZONE]),
    FIELD(walk_ends[WALK_NO_FILE]),
    FIELD(inferred),
    FIELD(walk_ends[WALK_UNREADABLE]),
    FIELD(walk_ends[WALK_CHANGED]),
};

void put_recorder_facts(struct buffer *out, const struct recorder_facts *facts)
{
    for (size_t i = 0; i < ARRAY_SIZE(stored_fields); i++)
        put_varint(
            out, stored_fields[i] == UNUSED ? 0 : load_u64((const char *)facts + stored_fields[i]));
}

struct recorder_facts get_recorder_facts(struct bytes bytes)
{
    struct recorder_facts facts = {0};
    for (size_t i = 0; i < ARRAY_SIZE(stored_fields); i++) {
        u64 value = get_varint(&bytes);
        if (stored_fields[i] != UNUSED)
            memcpy((char *)&facts + stored_fields[i], &value, sizeof value);
    }
    return facts;
}

static void add_facts(struct recorder_facts *sum, const struct recorder_facts *more)
{
    sum->samples += more->samples;
    sum->running += more->running;
    sum->hidden += more->hidden;
    sum->skipped += more->skipped;
    sum->inferred += more->inferred;
    sum->copy_time += more->copy_time;
    sum->rate_limit = sum->rate_limit ?: more->rate_limit;
    sum->unsampled_cause =
        more->unsampled > sum->unsampled ? more->unsampled_cause : sum->unsampled_cause;
    sum->charged += more->charged;
    sum->unsampled += more->unsampled;
    sum->wait_flaws |= more->wait_flaws;
    for (size_t end = 0; end < WALK_END_COUNT; end++)
        sum->walk_ends[end] += more->walk_ends[end];
    if (more->scheduled && (!sum->scheduled || more->scheduled < sum->scheduled))
        sum->scheduled = more->scheduled;
}

// An event's rate is that of all its samples over the time that they took.
static void add_event(struct quality *sum, const struct event_quality *more)
{
    for (size_t i = 0; i < MIN(sum->event_count, RATED_EVENTS_MAX); i++) {
        struct event_quality *event = &sum->events[i];
        if (!streq(event->name, more->name))
            continue;
        double seconds = event->rate && more->rate ? (double)event->samples / (double)event->rate +
                                                         (double)more->samples / (double)more->rate
                                                   : 0;
        event->samples += more->samples;
        event->rate = seconds ? (u64)((double)event->samples / seconds + 0.5) : 0;
        return;
    }
    if (sum->event_count < RATED_EVENTS_MAX)
        sum->events[sum->event_count] = *more;
    sum->event_count++;
}

void quality_add(struct quality *sum, const struct quality *more)
{
    if (more->truncated > sum->truncated) {
        sum->has_facts = more->has_facts; // the advice is for the worse one
        sum->facts.stack_limit = more->facts.stack_limit;
        sum->facts.copier = more->facts.copier;
        sum->most_cut = more->most_cut;
    }
    if (more->unnamed > sum->unnamed)
        sum->most_unnamed = more->most_unnamed;
    sum->samples += more->samples;
    for (size_t i = 0; i < MIN(more->event_count, RATED_EVENTS_MAX); i++)
        add_event(sum, &more->events[i]);
    sum->waits += more->waits;
    sum->waited += more->waited;
    sum->waited_stackless += more->waited_stackless;
    sum->charged += more->charged;
    sum->unsampled += more->unsampled;
    sum->last_time += more->last_time - more->first_time;
    sum->lost_records = sum->lost_samples = quality_lost(sum) + quality_lost(more);
    sum->throttles += more->throttles;
    sum->throttled_time += more->throttled_time;
    sum->stacks += more->stacks;
    sum->truncated += more->truncated;
    for (size_t end = 0; end < WALK_END_COUNT; end++)
        sum->walk_ends[end] += more->walk_ends[end];
    sum->inferred += more->inferred;
    sum->unnamed += more->unnamed;
    sum->ambiguous += more->ambiguous;
    sum->knows_unnamed &= more->knows_unnamed;
    sum->runtime = sum->runtime ?: more->runtime;
    sum->mute_runtime = sum->mute_runtime ?: more->mute_runtime;
    sum->unread_runtime = sum->unread_runtime ?: more->unread_runtime;
    sum->damaged_records += more->damaged_records;
    sum->unknown_records += more->unknown_records;
    sum->path = sum->path ? "the critical path of each recording" : NULL;
    sum->is_summed |= more->is_summed;
    sum->dropped_profiles += more->dropped_profiles;
    sum->dropped_samples += more->dropped_samples;
    sum->cut_short |= more->cut_short;
    sum->is_damaged |= more->is_damaged;
    sum->shape = sum->shape ?: more->shape;
    sum->kept.samples += more->kept.samples;
    sum->kept.period += more->kept.period;
    sum->kept.kept_samples += more->kept.kept_samples;
    sum->kept.kept_period += more->kept.kept_period;
    sum->kept.is_mixed |= more->kept.is_mixed;
    add_facts(&sum->facts, &more->facts);
}
