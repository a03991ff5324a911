#include "record/counts/file.h"

#include "base/clock.h"
#include "capture/formats.h"
#include "perfdata/features.h"
#include "perfdata/topology.h"
#include "record/destination.h"

// Tool events get ids that the kernel's do not reach. Unsupported events are known by having none.
static void describe_events(struct count_writer *writer, const struct count_round *round)
{
    vec_each (event, writer->events)
        header_add_event(&writer->header, &event->attr, event->name)->leader = event->leader;
    u64 spare_id = UINT64_C(1) << 62;
    vec_each (tally, &round->tallies) {
        u64 id = *vec_push(&writer->ids,
                           writer->events->items[tally->event].tool ? spare_id++ : tally->id);
        if (id)
            header_add_id(&writer->header, writer->header.events.items[tally->event], id);
    }
}

static void describe_nodes(struct buffer *out, const struct count_round *round)
{
    autovec int_vec nodes = {0};
    vec_each (place, &round->topology)
        vec_push(&nodes, place->node);
    int_vec_normalise(&nodes);
    put_u32(out, nodes.count);
    vec_each (node, &nodes) {
        autovec int_vec cpus = {0};
        autobuffer struct buffer list = {0};
        for (size_t cpu = 0; cpu < round->topology.count; cpu++)
            if (round->topology.items[cpu].node == *node)
                vec_push(&cpus, (int)cpu);
        put_ranges(&list, &cpus);
        put_u32(out, *node);
        put_repeated(out, 0, 2 * sizeof(u64)); // its memory, and how much is free
        put_feature_string(out, buffer_string(&list));
    }
}

static void describe_machine(struct header *header, const struct count_round *round)
{
    autovec int_vec online = {0};
    cpus_online(&online);
    topology_write(header, &round->topology, &online);
    describe_nodes(header_set_feature(header, FEATURE_NUMA_TOPOLOGY), round);
}

static void put_update(struct buffer *out, u64 kind, u64 id, const void *value, size_t size)
{
    size_t start = record_begin(out, RECORD_EVENT_UPDATE, 0);
    put_u64(out, kind);
    put_u64(out, id);
    put_bytes(out, value, size);
    record_end(out, start);
}

static void put_units(struct count_writer *writer)
{
    for (size_t i = 0; i < writer->events->count; i++) {
        const struct event *event = &writer->events->items[i];
        const u64_vec *ids = &writer->header.events.items[i]->ids;
        struct buffer *out = &writer->writer.records;
        if (ids->count && event->unit)
            put_update(out, EVENT_UPDATE_UNIT, *ids->items, event->unit, strlen(event->unit) + 1);
        if (ids->count && event->scale != 1)
            put_update(out, EVENT_UPDATE_SCALE, *ids->items, &event->scale, sizeof event->scale);
    }
}

static struct error *put_maps(struct count_writer *writer, const struct count_round *round)
{
    autobuffer struct buffer threads = {0};
    autovec int_vec cpus = {0};
    vec_each (tally, &round->tallies) {
        u32 fresh = writer->thread_at.count;
        vec_push(&cpus, tally->cpu);
        if (map_intern(&writer->thread_at, tally->tid, fresh) == fresh) {
            put_u64(&threads, tally->tid);
            put_bytes(&threads, tally->comm, sizeof tally->comm);
        }
    }
    int_vec_normalise(&cpus);
    if (threads.size + 2 * sizeof(u64) > RECORD_MAX)
        return error_remedy(error_new("a recording of counts cannot hold so many threads"),
                            "Count whole CPUs with -a, or keep the text with -j -o FILE.");

    struct buffer *out = &writer->writer.records;
    size_t start = record_begin(out, RECORD_THREAD_MAP, 0);
    put_u64(out, writer->thread_at.count);
    put_bytes(out, threads.data, threads.size);
    record_end(out, start);

    start = record_begin(out, RECORD_CPU_MAP, 0);
    put_u16(out, 0); // a list, not a mask
    put_u16(out, cpus.count);
    vec_each (cpu, &cpus)
        put_u16(out, *cpu);
    record_end(out, start);
    return NULL;
}

static void put_settings(struct buffer *out, const struct count_settings *settings)
{
    const u64 terms[][2] = {
        {STAT_CONFIG_PLACE, settings->place},
        {STAT_CONFIG_INTERVAL, settings->interval / MILLISECOND},
        {STAT_CONFIG_SCALE, !settings->unscaled},
    };
    size_t start = record_begin(out, RECORD_STAT_CONFIG, 0);
    put_u64(out, ARRAY_SIZE(terms));
    put_bytes(out, terms, sizeof terms);
    record_end(out, start);
}

struct error *count_writer_create(struct count_writer *writer, const char *path)
{
    TRY(describe_tracepoints(&writer->header, writer->events));
    return destination_open(path, &writer->file, &writer->writer.options);
}

static struct error *begin(struct count_writer *writer, const struct count_round *round)
{
    writer->begun = true;
    describe_events(writer, round);
    describe_machine(&writer->header, round);
    put_feature_strings(header_set_feature(&writer->header, FEATURE_CMDLINE), writer->command_line);
    header_set_feature(&writer->header, FEATURE_STAT);
    struct writer_options options = writer->writer.options;
    TRY(writer_begin(&writer->writer, &options, &writer->header));
    put_units(writer);
    TRY(put_maps(writer, round));
    put_settings(&writer->writer.records, &writer->settings);
    TRY(new_file_publish(&writer->file, writer->notes));
    writer->writer.options.name = writer->file.path ?: options.name;
    return NULL;
}

struct error *count_writer_add(struct count_writer *writer, const struct count_round *round)
{
    if (!writer->begun)
        TRY(begin(writer, round));
    struct buffer *out = &writer->writer.records;
    for (size_t i = 0; i < round->tallies.count; i++) {
        const struct count_tally *tally = &round->tallies.items[i];
        if (!writer->ids.items[i])
            continue;
        size_t start = record_begin(out, RECORD_STAT, 0);
        put_u64(out, writer->ids.items[i]);
        put_u32(out, tally->cpu);
        put_u32(out, map_get(&writer->thread_at, tally->tid));
        put_u64(out, tally->reading.value);
        put_u64(out, tally->reading.enabled);
        put_u64(out, tally->reading.running);
        record_end(out, start);
    }
    size_t start = record_begin(out, RECORD_STAT_ROUND, 0);
    put_u64(out, round->ends_interval ? STAT_ROUND_INTERVAL : STAT_ROUND_FINAL);
    put_u64(out, round->ends_interval ? round->time : round->elapsed);
    record_end(out, start);
    return round->ends_run ? writer_finish(&writer->writer) : writer_flush(&writer->writer);
}

void count_writer_deinit(struct count_writer *writer)
{
    writer_deinit(&writer->writer);
    header_deinit(&writer->header);
    new_file_deinit(&writer->file);
    vec_free(&writer->ids);
    map_deinit(&writer->thread_at);
}
