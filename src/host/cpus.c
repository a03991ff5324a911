#include "host/cpus.h"

#include "base/file.h"
#include "base/parse.h"
#include "host/sysfs.h"

#include <unistd.h>

static void read_cpu_list(const char *name, int otherwise, int_vec *cpus)
{
    autofree char *text = read_text("%s/devices/system/cpu/%s", sysfs_root(), name);
    if (text && parse_ranges(text, HIGHEST_CPU, cpus))
        return;
    long count = sysconf(otherwise);
    for (int cpu = 0; cpu < MAX(count, 1); cpu++)
        vec_push(cpus, cpu);
}

void cpus_online(int_vec *cpus)
{
    read_cpu_list("online", _SC_NPROCESSORS_ONLN, cpus);
}

int cpus_present(void)
{
    autovec int_vec cpus = {0};
    read_cpu_list("present", _SC_NPROCESSORS_CONF, &cpus);
    return cpus.count ? *vec_last(&cpus) + 1 : 1;
}

static int topology_id(int cpu, const char *name)
{
    i64 id = read_number(0, "%s/devices/system/cpu/cpu%d/topology/%s", sysfs_root(), cpu, name);
    return (int)MAX(id, 0);
}

static int node_of(int cpu)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "%s/devices/system/cpu/cpu%d", sysfs_root(), cpu);
    int node;
    vec_each (name, &names)
        if (starts_with(*name, "node") && parse_int(*name + strlen("node"), &node))
            return node;
    return 0;
}

struct cpu_place cpu_core_of(int cpu)
{
    return (struct cpu_place){
        .socket = topology_id(cpu, "physical_package_id"),
        .die = topology_id(cpu, "die_id"),
        .core = topology_id(cpu, "core_id"),
    };
}

struct cpu_place cpu_place_of(int cpu)
{
    struct cpu_place place = cpu_core_of(cpu);
    place.node = node_of(cpu);
    place.cluster = topology_id(cpu, "cluster_id");
    return place;
}

void cpu_find_cache(int cpu, int level_max, struct cpu_place *place)
{
    autofree char *caches = xasprintf("%s/devices/system/cpu/cpu%d/cache", sysfs_root(), cpu);
    i64 level;
    for (int index = 0; (level = read_number(0, "%s/index%d/level", caches, index)); index++) {
        autofree char *list = read_text("%s/index%d/shared_cpu_list", caches, index);
        autovec int_vec sharers = {0};
        if (level > place->cache_level && level <= level_max && list &&
            parse_ranges(list, HIGHEST_CPU, &sharers)) {
            place->cache_level = (int)level;
            place->cache = sharers.items[0];
        }
    }
}

void put_ranges(struct buffer *out, const int_vec *numbers)
{
    for (size_t first = 0, last; first < numbers->count; first = last + 1) {
        for (last = first; last + 1 < numbers->count; last++)
            if (numbers->items[last + 1] != numbers->items[last] + 1)
                break;
        put_format(out, "%s%d", first ? "," : "", numbers->items[first]);
        if (last > first)
            put_format(out, "-%d", numbers->items[last]);
    }
}
