#include "stream/heap_history.h"

bool heap_history_of(const struct header *header, struct heap_history *history)
{
    history->levels = header_feature(header, FEATURE_HEAP);
    history->notices = get_cstring(&history->levels);
    history->is_exact = get_varint(&history->levels);
    return !history->levels.overrun;
}

bool get_heap_level(struct bytes *levels, enum heap_series series, struct heap_level *level)
{
    while (levels->left) {
        u64 its_series = get_varint(levels);
        level->time = get_varint(levels);
        level->bytes = get_varint(levels);
        if (its_series == series)
            return !levels->overrun;
    }
    return false;
}

void put_heap_level(struct buffer *levels, enum heap_series series, struct heap_level level)
{
    put_varint(levels, series);
    put_varint(levels, level.time);
    put_varint(levels, level.bytes);
}

void put_heap_history(struct buffer *chunk, const struct heap_history *history)
{
    put_varint(chunk, FEATURE_HEAP);
    put_cstring(chunk, history->notices);
    put_varint(chunk, history->is_exact);
    put_bytes(chunk, history->levels.at, history->levels.left);
}
