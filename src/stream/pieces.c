#include "stream/pieces.h"

#include "base/parallel.h"
#include "stream/recording.h"

#include <stdatomic.h>

struct seal_check {
    const struct recording *recording;
    atomic_bool has_failed;
};

static void check_frame(void *context, size_t number)
{
    struct seal_check *check = context;
    const struct reader *reader = &check->recording->reader;
    if (!recording_passes_over(check->recording, &reader->index.items[number]) &&
        !reader_frame_is_intact(reader, number))
        check->has_failed = true;
}

static bool can_cut_by_time(const struct recording *recording)
{
    bool has_digest = false;
    vec_each (frame, &recording->reader.index)
        has_digest |= frame->digest.data != NULL;
    struct seal_check check = {recording};
    if (has_digest)
        parallel_for(recording->reader.index.count, check_frame, &check);
    return has_digest && !check.has_failed;
}

// For each frame, the earliest time in it or any later one. For the caller to free.
static u64 *earliest_times(const frame_index *index)
{
    u64 *times = xcalloc(index->count + 1, sizeof *times);
    times[index->count] = UINT64_MAX;
    for (size_t i = index->count; i-- > 0;)
        times[i] =
            index->items[i].samples ? MIN(index->items[i].first_time, times[i + 1]) : times[i + 1];
    return times;
}

// Frames may overlap in time, and one at a seam is then unpacked twice. So pieces start long, and
// get shorter to let the shards finish together.
void pieces_cut_by_time(struct pieces *pieces, const struct recording *recording, size_t shards)
{
    if (!can_cut_by_time(recording))
        return;
    const frame_index *index = &recording->reader.index;
    autofree u64 *earliest = earliest_times(index);
    size_t left = 0;
    vec_each (frame, index)
        left += !recording_passes_over(recording, frame);
    for (size_t i = 0, room = 0; i < index->count; i++) {
        if (recording_passes_over(recording, &index->items[i]))
            continue;
        if (!room) {
            vec_push(&pieces->starts, (struct piece_start){pieces->starts.count ? earliest[i] : 0});
            room = MAX(left / (4 * shards), 1);
        }
        room--;
        left--;
    }
    struct frame_range frames = {0};
    vec_each (start, &pieces->starts) {
        while (frames.first < index->count && index->items[frames.first].last_time < start->time)
            frames.first++;
        while (earliest[frames.end] < pieces_start(pieces, start - pieces->starts.items + 1))
            frames.end++;
        start->frames = frames;
    }
}

void pieces_deinit(struct pieces *pieces)
{
    vec_free(&pieces->starts);
}

u64 pieces_start(const struct pieces *pieces, u64 number)
{
    return !pieces->starts.count           ? number * pieces->samples
           : number < pieces->starts.count ? pieces->starts.items[number].time
                                           : UINT64_MAX;
}

u64 pieces_find(const struct pieces *pieces, u64 time)
{
    return vec_upper_bound(&pieces->starts, time, time) - 1;
}

struct frame_range pieces_frames(const struct pieces *pieces, u64 number)
{
    return number < pieces->starts.count ? pieces->starts.items[number].frames
                                         : (struct frame_range){SIZE_MAX, SIZE_MAX};
}
