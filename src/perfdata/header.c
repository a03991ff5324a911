#include "perfdata/header.h"

struct recorded_event *header_add_event(struct header *header, const struct perf_event_attr *attr,
                                        const char *name)
{
    u32 index = header->events.count;
    struct recorded_event event = {
        .attr = *attr, .name = name ? xstrdup(name) : NULL, .index = index, .leader = index};
    return *vec_push(&header->events, xmemdup(&event, sizeof event));
}

void header_add_id(struct header *header, struct recorded_event *event, u64 id)
{
    if (map_get(&header->event_by_id, id) != NO_ID)
        return;
    map_set(&header->event_by_id, id, event->index);
    header->near_ids[id % NEAR_IDS] = (struct near_id){id, event};
    vec_push(&event->ids, id);
}

void header_copy_events(struct header *header, const struct header *model)
{
    vec_each (each, &model->events) {
        const struct recorded_event *event = *each;
        struct recorded_event *copy = header_add_event(header, &event->attr, event->name);
        copy->leader = event->leader;
        copy->group_name = event->group_name ? xstrdup(event->group_name) : NULL;
        vec_each (id, &event->ids)
            header_add_id(header, copy, *id);
    }
}

struct recorded_event *header_find_event(const struct header *header, u64 id)
{
    u32 index = map_get(&header->event_by_id, id);
    return index == NO_ID ? NULL : header->events.items[index];
}

const struct recorded_event *header_tracking_event(const struct header *header)
{
    vec_each (event, &header->events)
        if ((*event)->attr.mmap)
            return *event;
    return header->events.items[0];
}

u64 header_sample_types(const struct header *header)
{
    u64 types = 0;
    vec_each (event, &header->events)
        types |= (*event)->attr.sample_type;
    return types;
}

void header_deinit(struct header *header)
{
    vec_each (event, &header->events) {
        free((*event)->name);
        free((*event)->group_name);
        vec_free(&(*event)->ids);
        free(*event);
    }
    vec_free(&header->events);
    map_deinit(&header->event_by_id);
    memset(header->near_ids, 0, sizeof header->near_ids);
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        buffer_free(&header->features[i].data);
}

struct buffer *header_set_feature(struct header *header, enum feature feature)
{
    struct feature_section *section = &header->features[feature];
    section->present = true;
    section->data.size = 0;
    return &section->data;
}

struct bytes header_feature(const struct header *header, enum feature feature)
{
    const struct feature_section *section = &header->features[feature];
    return (struct bytes){(const u8 *)section->data.data, section->data.size, header->swap,
                          !section->present};
}

static void reverse_bytes(u8 *first, size_t size)
{
    for (u8 *last = first + size - 1; first < last; first++, last--) {
        u8 kept = *first;
        *first = *last;
        *last = kept;
    }
}

static u8 reverse_bits(u8 byte)
{
    u8 reversed = 0;
    for (int bit = 0; bit < 8; bit++)
        reversed |= (byte >> bit & 1) << (7 - bit);
    return reversed;
}

static void swap_attr(struct perf_event_attr *attr)
{
    // The widths of its fields in order. The 0 is the word of one-bit flags, which a compiler for
    // the other byte order lays out from the other end of each byte.
    static const u8 widths[] = {4, 4, 8, 8, 8, 8, 0, 4, 4, 8, 8, 8, 8, 4, 4, 8, 4, 2, 2, 4, 4, 8};
    u8 *field = (u8 *)attr;
    for (size_t i = 0; i < ARRAY_SIZE(widths); field += widths[i++] ?: sizeof(u64)) {
        if (widths[i])
            reverse_bytes(field, widths[i]);
        else
            for (size_t byte = 0; byte < sizeof(u64); byte++)
                field[byte] = reverse_bits(field[byte]);
    }
    attr->precise_ip = (attr->precise_ip >> 1 | attr->precise_ip << 1) & 3;
}

struct perf_event_attr get_stored_attr(struct bytes *bytes, size_t size)
{
    struct perf_event_attr attr = {0};
    const void *stored = get_bytes(bytes, size);
    if (stored)
        memcpy(&attr, stored, MIN(size, sizeof attr));
    if (bytes->swap)
        swap_attr(&attr);
    return attr;
}

u32 header_attr_size(const struct header *header)
{
    static const u32 sizes[] = {
        PERF_ATTR_SIZE_VER0, PERF_ATTR_SIZE_VER1, PERF_ATTR_SIZE_VER2,
        PERF_ATTR_SIZE_VER3, PERF_ATTR_SIZE_VER4, PERF_ATTR_SIZE_VER5,
        PERF_ATTR_SIZE_VER6, PERF_ATTR_SIZE_VER7, sizeof(struct perf_event_attr),
    };
    size_t used = 0, version = 0;
    vec_each (event, &header->events)
        for (size_t at = used; at < sizeof(struct perf_event_attr); at++)
            if (((const u8 *)&(*event)->attr)[at])
                used = at + 1;
    while (sizes[version] < used)
        version++;
    return sizes[version];
}

void put_stored_attr(struct buffer *out, const struct perf_event_attr *attr, u32 size)
{
    struct perf_event_attr sized = *attr;
    sized.size = size;
    put_bytes(out, &sized, size);
}
