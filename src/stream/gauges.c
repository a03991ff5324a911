#include "stream/gauges.h"

void put_gauges(struct buffer *out, const struct gauges *gauges)
{
    put_varint(out, gauges->quotas.count);
    vec_each (gauge, &gauges->quotas) {
        put_cstring(out, gauge->cgroup);
        put_varint(out, gauge->quota);
        put_varint(out, gauge->period);
        put_varint(out, gauge->since);
        put_varint(out, gauge->throttled);
    }
    put_varint(out, gauges->io.count);
    vec_each (gauge, &gauges->io) {
        put_varint(out, (u32)gauge->tid);
        for (int direction = 0; direction < IO_DIRECTION_COUNT; direction++) {
            put_varint(out, gauge->calls[direction]);
            put_varint(out, gauge->bytes[direction]);
        }
    }
    put_varint(out, gauges->recorder_time);
}

bool gauges_read(struct gauges *gauges, struct bytes chunk)
{
    for (u64 left = get_varint(&chunk); left; left--) {
        struct quota_gauge gauge = {intern_text(&gauges->names, get_cstring(&chunk))};
        gauge.quota = get_varint(&chunk);
        gauge.period = get_varint(&chunk);
        gauge.since = get_varint(&chunk);
        gauge.throttled = get_varint(&chunk);
        if (chunk.overrun || !gauge.period)
            return false;
        vec_push(&gauges->quotas, gauge);
    }
    for (u64 left = get_varint(&chunk); left; left--) {
        struct io_gauge gauge = {(i32)get_varint(&chunk)};
        for (int direction = 0; direction < IO_DIRECTION_COUNT; direction++) {
            gauge.calls[direction] = get_varint(&chunk);
            gauge.bytes[direction] = get_varint(&chunk);
        }
        if (chunk.overrun)
            return false;
        vec_push(&gauges->io, gauge);
    }
    gauges->recorder_time += chunk.left ? get_varint(&chunk) : 0;
    return gauges->were_read = !chunk.overrun;
}

void gauges_deinit(struct gauges *gauges)
{
    vec_free(&gauges->quotas);
    vec_free(&gauges->io);
    interner_deinit(&gauges->names);
}
