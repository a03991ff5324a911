#include "profile/parallelism.h"

#include "perfdata/states.h"

struct error *parallelism_check(const struct header *header, const char *name)
{
    if (header_states(header))
        return error_remedy(error_new("%s has waits, to which parallelism does not apply", name),
                            "Use --critical-path alone, or record with --latency instead.");
    bool has_switches = false;
    vec_each (event, &header->events)
        has_switches |= (*event)->attr.context_switch;
    return has_switches
               ? NULL
               : error_remedy(error_new("%s does not say how many threads ran at a time", name),
                              "Record with --latency.");
}

// A sample shows that its thread runs too, which may have done so since before the recording.
void parallelism_see(struct parallelism *parallelism, const struct moment *moment)
{
    u32 type = moment->record.type;
    if (!moment->thread || moment_is_stand_in(moment))
        return;
    bool is_switch = type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE;
    if (moment->thread->exited || (is_switch && moment->record.misc & PERF_RECORD_MISC_SWITCH_OUT))
        map_remove(&parallelism->running, (u32)moment->sample.tid);
    else if (moment->sample.tid > 0 && (is_switch || type == PERF_RECORD_SAMPLE))
        map_set(&parallelism->running, (u32)moment->sample.tid, 0);
    if (type == PERF_RECORD_SAMPLE) {
        parallelism->samples++;
        parallelism->sum += parallelism_at(parallelism, moment);
    }
}

u16 parallelism_at(const struct parallelism *parallelism, const struct moment *moment)
{
    u64 samples = parallelism->samples;
    if (moment_is_stand_in(moment))
        return samples ? (parallelism->sum + samples / 2) / samples : 1;
    return MIN(MAX(parallelism->running.count, 1), UINT16_MAX);
}
