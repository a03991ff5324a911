#include "stream/sieve.h"

#include "capture/drain.h"

void sieve_deinit(struct sieve *sieve)
{
    map_deinit(&sieve->processes);
}

void sieve_add_process(struct sieve *sieve, i32 pid)
{
    map_set(&sieve->processes, (u32)pid, 0);
}

static bool has_process(const struct sieve *sieve, i32 pid)
{
    return map_get(&sieve->processes, (u32)pid) != NO_ID;
}

// A process that has ended stays listed until another one gets its id.
static bool passes_fork(struct sieve *sieve, const struct header *header,
                        const struct record *record)
{
    struct task_record task;
    if (!decode_task(header, record, &task))
        return true;
    bool is_ours = has_process(sieve, task.parent_pid);
    if (is_ours)
        sieve_add_process(sieve, task.pid);
    else if (has_process(sieve, task.pid))
        map_remove(&sieve->processes, (u32)task.pid);
    return is_ours;
}

static bool is_about_target(const struct sieve *sieve, const struct header *header,
                            const struct record *record)
{
    struct bytes body = record_body(header, record);
    return has_process(sieve, (i32)get_u32(&body));
}

bool sieve_passes(struct sieve *sieve, const struct header *header, const struct record *record)
{
    struct sample sample;
    switch (record->type) {
    case PERF_RECORD_FORK:
        return passes_fork(sieve, header, record);
    case PERF_RECORD_MMAP2:
        if (!is_about_target(sieve, header, record))
            return false;
        // One without a time describes what was mapped at the start.
        if (sieve->pinning && record_time(header, record, &sample.time) && sample.time)
            drain_pin_mapping(sieve->pinning, header, (u8 *)record->data);
        return true;
    case PERF_RECORD_COMM:
    case PERF_RECORD_EXIT:
    case PERF_RECORD_NAMESPACES:
        return is_about_target(sieve, header, record);
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return !decode_sample(header, record, &sample) || has_process(sieve, sample.pid);
    default:
        return true;
    }
}
