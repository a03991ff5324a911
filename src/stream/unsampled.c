#include "stream/unsampled.h"

enum {
    STAND_INS_FREE = 1 << 20,
    STAND_INS_PER_SAMPLE = 8,
};

void put_unsampled_run(struct buffer *out, const struct unsampled_run *run)
{
    const u64 numbers[] = {run->event, (u32)run->pid,         (u32)run->tid,
                           run->start, run->end - run->start, run->count,
                           run->period};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        put_varint(out, numbers[i]);
    put_cstring(out, run->comm);
}

bool unsampled_read(struct unsampled *unsampled, struct bytes chunk, struct tasks *tasks)
{
    while (chunk.left) {
        struct unsampled_run run;
        run.event = get_varint(&chunk);
        run.pid = (i32)get_varint(&chunk);
        run.tid = (i32)get_varint(&chunk);
        run.start = get_varint(&chunk);
        run.end = run.start + get_varint(&chunk);
        run.count = get_varint(&chunk);
        run.period = get_varint(&chunk);
        const char *comm = get_cstring(&chunk);
        if (chunk.overrun || run.end < run.start || run.period > INT64_MAX / 2)
            return false;
        run.comm = intern_text(&tasks->comms, comm);
        vec_push(&unsampled->runs, run);
    }
    return true;
}

void unsampled_deinit(struct unsampled *unsampled)
{
    vec_free(&unsampled->runs);
}

// The point that lies `step` of `steps` along a length. The parts between them add up exactly.
static u64 along(u64 length, u64 step, u64 steps)
{
    return (u64)((unsigned __int128)length * step / steps);
}

struct thread *unsampled_next(struct unsampled *unsampled, const struct header *header, u64 samples,
                              struct sample *sample)
{
    double scale = unsampled->scale;
    for (; unsampled->run < unsampled->runs.count; unsampled->run++, unsampled->given = 0) {
        const struct unsampled_run *run = &unsampled->runs.items[unsampled->run];
        if (!unsampled->given) {
            u64 allowed = (STAND_INS_FREE + STAND_INS_PER_SAMPLE * samples) / unsampled->runs.count;
            unsampled->count = MAX((u64)((double)MIN(run->count, allowed) * scale + 0.5), 1);
        }
        if (!scale || unsampled->given == unsampled->count || run->event >= header->events.count)
            continue;
        u64 step = unsampled->given++, steps = unsampled->count;
        u64 period = (u64)((double)run->period * scale);
        *sample = (struct sample){
            .event = header->events.items[run->event],
            .time = run->start + along(run->end - run->start, 2 * step + 1, 2 * steps),
            .period = along(period, step + 1, steps) - along(period, step, steps),
            .pid = run->pid,
            .tid = run->tid,
            .cpu = -1,
            .misc = PERF_RECORD_MISC_USER,
        };
        unsampled->thread =
            (struct thread){run->pid, run->tid, run->comm, &unsampled->process, true};
        // While any run is left, a live session asks its stream for more, and with nothing to give
        // that would take the drain's silence for its end.
        if (unsampled->given == steps && run == vec_last(&unsampled->runs))
            unsampled->runs.count = unsampled->run = unsampled->given = 0;
        return &unsampled->thread;
    }
    unsampled->runs.count = unsampled->run = 0;
    return NULL;
}
