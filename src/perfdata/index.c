#include "perfdata/index.h"

#include "perfdata/sample.h"
#include "perfdata/seal.h"

// Digests make the file larger, and the recorder holds them until the end.
enum {
    DIGEST_SHARE_MAX = 32, // one part in so many of its frame
    DIGEST_MAX = 256 * KIB,
    DIGESTS_MAX = 16 * MIB,
};

void index_deinit(frame_index *index)
{
    vec_each (entry, index)
        buffer_free(&entry->digest);
    vec_free(index);
}

static void drop_digest(struct index_entry *entry)
{
    entry->lacks_digest = true;
    buffer_free(&entry->digest);
}

// A reader has begun the first frame before it knows what it wants.
void index_add_frame(frame_index *index, u64 offset)
{
    struct index_entry *last = index->count ? vec_last(index) : NULL;
    if (last && last->digest.size > last->plain_size / DIGEST_SHARE_MAX)
        drop_digest(last);
    u64 digested = last ? last->digested_before + last->digest.size : 0;
    vec_push(index, (struct index_entry){offset, .lacks_digest = !last || digested > DIGESTS_MAX,
                                         .digested_before = digested});
}

void index_add_record(frame_index *index, const struct header *header, const struct record *record)
{
    struct index_entry *entry = vec_last(index);
    if (record->type == PERF_RECORD_SAMPLE) {
        u64 time;
        if (unlikely(!record_time(header, record, &time)))
            time = 0;
        entry->first_time = entry->samples++ ? MIN(entry->first_time, time) : time;
        entry->last_time = MAX(entry->last_time, time);
        return;
    }
    entry->others++;
    bool is_round = record->type == RECORD_FINISHED_ROUND;
    if (entry->digest.size + record->size > DIGEST_MAX)
        drop_digest(entry);
    if (!entry->lacks_digest && !(is_round && entry->ends_with_round))
        put_bytes(&entry->digest, record->data, record->size);
    entry->ends_with_round = is_round;
}

void index_put_digests(struct buffer *out, const frame_index *index)
{
    vec_each (entry, index) {
        if (!entry->digest.size || entry == vec_last(index))
            continue;
        put_varint(out, entry->offset);
        put_varint(out, entry->digest.size);
        put_bytes(out, entry->digest.data, entry->digest.size);
    }
}

// The last frame is always read, to see that the file ends as it should. So is one whose samples
// lack times, since the index cannot say who wants those.
static bool may_have_digest(const frame_index *index, size_t number)
{
    return number > 0 && number < index->count - 1 &&
           (index->items[number].first_time || !index->items[number].samples);
}

void index_get_digests(struct bytes chunk, frame_index *index)
{
    while (chunk.left) {
        u64 offset = get_varint(&chunk);
        struct bytes digest = get_slice(&chunk, get_varint(&chunk));
        size_t after = vec_upper_bound(index, offset, offset);
        struct index_entry *entry = after ? &index->items[after - 1] : NULL;
        if (entry && entry->offset == offset && !entry->digest.data &&
            may_have_digest(index, after - 1))
            put_bytes(&entry->digest, digest.at, digest.left);
    }
}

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
    index_deinit(index);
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
    for (size_t number = 0; number < index->count; number++)
        if (!index->items[number].others && may_have_digest(index, number))
            buffer_reserve(&index->items[number].digest, 0); // which is rightly empty
}

u64 index_samples(const frame_index *index)
{
    u64 samples = 0;
    vec_each (entry, index)
        samples += entry->samples;
    return samples;
}
