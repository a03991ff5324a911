#include "perfdata/features.h"

#include "base/parse.h"

enum {
    STRING_ALIGNMENT = 64,
    BUILD_ID_FIELD = 24
};

const char *get_feature_string(struct bytes *bytes)
{
    struct bytes padded = get_slice(bytes, get_u32(bytes));
    return get_cstring(&padded);
}

void put_feature_string(struct buffer *out, const char *text)
{
    put_u32(out, ALIGN_UP(strlen(text) + 1, STRING_ALIGNMENT));
    size_t start = out->size;
    put_cstring(out, text);
    put_alignment(out, start, STRING_ALIGNMENT);
}

void put_feature_strings(struct buffer *out, char *const *texts)
{
    u32 count = 0;
    while (texts[count])
        count++;
    put_u32(out, count);
    for (u32 i = 0; i < count; i++)
        put_feature_string(out, texts[i]);
}

const char *feature_string(const struct header *header, enum feature feature)
{
    struct bytes section = header_feature(header, feature);
    return get_feature_string(&section);
}

feature_words feature_command_line(const struct header *header)
{
    feature_words words = {0};
    struct bytes section = header_feature(header, FEATURE_CMDLINE);
    for (u32 left = get_u32(&section); left && section.left; left--)
        vec_push(&words, get_feature_string(&section));
    return words;
}

feature_words feature_options(const struct header *header)
{
    feature_words words = feature_command_line(header);
    vec_each (word, &words)
        if (streq(*word, "--"))
            words.count = word - words.items;
    return words;
}

static void read_names(struct header *header)
{
    struct bytes section = header_feature(header, FEATURE_EVENT_DESC);
    u32 count = get_u32(&section), attr_size = get_u32(&section);
    for (u32 i = 0; i < count && !section.overrun; i++) {
        get_bytes(&section, attr_size);
        u64 id_count = get_u32(&section);
        const char *name = get_feature_string(&section);
        struct bytes ids = get_slice(&section, id_count * sizeof(u64));
        struct recorded_event *event = ids.left ? header_find_event(header, get_u64(&ids)) : NULL;
        if (!event && i < header->events.count)
            event = header->events.items[i];
        if (event && !event->name && *name)
            event->name = xstrdup(name);
    }
}

static void read_groups(struct header *header)
{
    struct bytes section = header_feature(header, FEATURE_GROUP_DESC);
    u64 free_from = 0;
    for (u32 count = get_u32(&section); count; count--) {
        const char *name = get_feature_string(&section);
        u64 leader = get_u32(&section), members = get_u32(&section);
        if (members == 0 || leader < free_from || leader + members > header->events.count)
            return;
        struct recorded_event **group = header->events.items + leader;
        for (u32 i = 0; i < members; i++)
            group[i]->leader = leader;
        if (!group[0]->group_name && !streq(name, "{anon_group}"))
            group[0]->group_name = xstrdup(name);
        free_from = leader + members;
    }
}

void features_read_events(struct header *header)
{
    read_names(header);
    read_groups(header);
}

static void write_names(struct header *header)
{
    struct buffer *out = header_set_feature(header, FEATURE_EVENT_DESC);
    u32 attr_size = header_attr_size(header);
    put_u32(out, header->events.count);
    put_u32(out, attr_size);
    vec_each (each, &header->events) {
        const struct recorded_event *event = *each;
        put_stored_attr(out, &event->attr, attr_size);
        put_u32(out, event->ids.count);
        put_feature_string(out, event->name ?: "");
        put_bytes(out, event->ids.items, event->ids.count * sizeof(u64));
    }
}

static void write_groups(struct header *header)
{
    autobuffer struct buffer groups = {0};
    u32 count = 0;
    for (u32 leader = 0, end; leader < header->events.count; leader = end) {
        for (end = leader + 1; end < header->events.count; end++)
            if (header->events.items[end]->leader != leader)
                break;
        if (end - leader == 1)
            continue;
        put_feature_string(&groups, header->events.items[leader]->group_name ?: "{anon_group}");
        put_u32(&groups, leader);
        put_u32(&groups, end - leader);
        count++;
    }
    if (count) {
        struct buffer *out = header_set_feature(header, FEATURE_GROUP_DESC);
        put_u32(out, count);
        put_bytes(out, groups.data, groups.size);
    }
}

void features_write_events(struct header *header)
{
    write_names(header);
    write_groups(header);
}

bool get_build_id_entry(struct bytes *section, struct build_id_entry *entry)
{
    get_u32(section);
    u16 misc = get_u16(section), size = get_u16(section);
    struct bytes body = get_slice(section, size - sizeof(struct perf_event_header));
    get_u32(&body); // the pid of a guest machine
    const u8 *id = get_bytes(&body, BUILD_ID_FIELD);
    if (!id)
        return false;
    *entry = (struct build_id_entry){
        .path = get_cstring(&body),
        .id = build_id_of(id, misc & MISC_BUILD_ID_SIZE ? id[BUILD_ID_MAX] : BUILD_ID_MAX),
        .cpumode = misc & PERF_RECORD_MISC_CPUMODE_MASK,
    };
    return true;
}

void put_build_id_entry(struct buffer *section, const struct build_id_entry *entry)
{
    size_t path_size = ALIGN_UP(strlen(entry->path) + 1, STRING_ALIGNMENT);
    put_u32(section, RECORD_BUILD_ID);
    put_u16(section, entry->cpumode | MISC_BUILD_ID_SIZE);
    put_u16(section, sizeof(struct perf_event_header) + sizeof(u32) + BUILD_ID_FIELD + path_size);
    put_u32(section, (u32)-1); // the host
    put_bytes(section, entry->id.bytes, BUILD_ID_MAX);
    put_bytes(section, (u8[4]){entry->id.size}, 4);
    size_t start = section->size;
    put_cstring(section, entry->path);
    put_alignment(section, start, STRING_ALIGNMENT);
}

bool feature_sample_times(const struct header *header, u64 *first, u64 *last)
{
    struct bytes section = header_feature(header, FEATURE_SAMPLE_TIME);
    *first = get_u64(&section);
    *last = get_u64(&section);
    return !section.overrun && *last;
}

bool feature_wall_clock_offset(const struct header *header, u64 *offset)
{
    struct bytes section = header_feature(header, FEATURE_CLOCK_DATA);
    get_u64(&section); // a version and the clock's id
    u64 wall = get_u64(&section);
    *offset = wall - get_u64(&section);
    return !section.overrun;
}

void feature_cpu_nodes(const struct header *header, int highest, int_vec *nodes)
{
    struct bytes section = header_feature(header, FEATURE_NUMA_TOPOLOGY);
    for (u32 count = get_u32(&section); count && !section.overrun; count--) {
        int node = (int)get_u32(&section);
        get_bytes(&section, 2 * sizeof(u64)); // its memory
        autovec int_vec cpus = {0};
        if (!parse_ranges(get_feature_string(&section), highest, &cpus))
            continue;
        vec_each (cpu, &cpus) {
            vec_extend(nodes, (size_t)*cpu + 1, 0);
            nodes->items[*cpu] = node;
        }
    }
}
