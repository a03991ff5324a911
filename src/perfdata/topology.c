#include "perfdata/topology.h"

#include "base/map.h"
#include "perfdata/features.h"

static void read_sets(struct topology *topology, enum sibling_kind kind, struct bytes *section)
{
    for (u32 count = get_u32(section); count && section->left; count--)
        vec_push(&topology->sets[kind], get_feature_string(section));
}

// The section grew with perf: first by the ids, and then by the dies.
void topology_read(struct topology *topology, const struct header *header)
{
    struct bytes counts = header_feature(header, FEATURE_NRCPUS);
    struct bytes section = header_feature(header, FEATURE_CPU_TOPOLOGY);
    u32 cpus = get_u32(&counts);
    read_sets(topology, SIBLING_SOCKETS, &section);
    read_sets(topology, SIBLING_THREADS, &section);
    for (u32 cpu = 0; cpu < cpus && cpu <= HIGHEST_CPU && section.left; cpu++) {
        struct cpu_place *place = vec_push(&topology->places, (struct cpu_place){0});
        place->core = (int)get_u32(&section);
        place->socket = (int)get_u32(&section);
    }
    read_sets(topology, SIBLING_DIES, &section);
    vec_each (place, &topology->places) {
        int die = (int)get_u32(&section);
        place->die = MAX(die, 0);
    }

    autovec int_vec nodes = {0};
    feature_cpu_nodes(header, HIGHEST_CPU, &nodes);
    for (size_t cpu = 0; cpu < MIN(nodes.count, topology->places.count); cpu++)
        topology->places.items[cpu].node = nodes.items[cpu];
}

void topology_deinit(struct topology *topology)
{
    vec_free(&topology->places);
    for (size_t kind = 0; kind < SIBLING_KIND_COUNT; kind++)
        vec_free(&topology->sets[kind]);
}

static void write_sets(struct buffer *out, enum sibling_kind kind, const cpu_place_vec *places,
                       const int_vec *online)
{
    scoped(map_deinit) struct map index_of = {0};
    autovec VEC(int_vec) sets = {0};
    vec_each (cpu, online) {
        struct cpu_place at =
            (size_t)*cpu < places->count ? places->items[*cpu] : (struct cpu_place){0};
        u64 key = pair_key((u32)at.socket << 16 | (kind >= SIBLING_DIES ? (u16)at.die : 0),
                           kind == SIBLING_THREADS ? at.core : 0);
        u32 index = map_intern(&index_of, key, sets.count);
        vec_extend(&sets, (size_t)index + 1, 0);
        vec_push(&sets.items[index], *cpu);
    }
    put_u32(out, sets.count);
    vec_each (set, &sets) {
        autobuffer struct buffer list = {0};
        put_ranges(&list, set);
        put_feature_string(out, buffer_string(&list));
        vec_free(set);
    }
}

void topology_write(struct header *header, const cpu_place_vec *places, const int_vec *online)
{
    struct buffer *out = header_set_feature(header, FEATURE_NRCPUS);
    put_u32(out, places->count);
    put_u32(out, online->count);

    out = header_set_feature(header, FEATURE_CPU_TOPOLOGY);
    write_sets(out, SIBLING_SOCKETS, places, online);
    write_sets(out, SIBLING_THREADS, places, online);
    vec_each (place, places) {
        put_u32(out, place->core);
        put_u32(out, place->socket);
    }
    write_sets(out, SIBLING_DIES, places, online);
    vec_each (place, places)
        put_u32(out, place->die);
}
