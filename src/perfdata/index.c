#include "perfdata/index.h"

#include "perfdata/seal.h"

void index_put(struct buffer *out, const frame_index *index)
{
    u64 offset = 0;
    vec_each (entry, index) {
        put_varint(out, entry->offset - offset);
        put_varint(out, entry->plain_size);
        put_varint(out, entry->samples);
        put_varint(out, entry->others);
        put_varint(out, entry->first_time);
        put_varint(out, entry->last_time - entry->first_time);
        offset = entry->offset;
    }
}

void index_get(struct bytes chunk, u64 file_size, frame_index *index)
{
    index->count = 0;
    for (u64 offset = 0; chunk.left;) {
        u64 distance = get_varint(&chunk);
        struct index_entry entry = {offset + distance};
        entry.plain_size = get_varint(&chunk);
        entry.samples = get_varint(&chunk);
        entry.others = get_varint(&chunk);
        entry.first_time = get_varint(&chunk);
        entry.last_time = entry.first_time + get_varint(&chunk);
        if (chunk.overrun || distance < sizeof(struct seal) || distance >= file_size - offset) {
            index->count = 0;
            return;
        }
        offset = vec_push(index, entry)->offset;
    }
}

u64 index_samples(const frame_index *index)
{
    u64 samples = 0;
    vec_each (entry, index)
        samples += entry->samples;
    return samples;
}
