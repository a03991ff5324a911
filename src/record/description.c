#include "record/description.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "capture/formats.h"
#include "events/tracepoint.h"
#include "host/cpus.h"
#include "host/sysfs.h"
#include "perfdata/features.h"
#include "perfdata/topology.h"

#include <fcntl.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

void describe_events(struct header *header, const struct counters *counters)
{
    vec_each (event, counters->events) {
        struct recorded_event *recorded = header_add_event(header, &event->attr, event->name);
        recorded->leader = event->leader;
        recorded->group_name = event->group_name ? xstrdup(event->group_name) : NULL;
    }
    vec_each (counter, counters)
        header_add_id(header, header->events.items[counter->event], counter->id);
    vec_each (counter, counters)
        if (counter->tracker_id)
            header_add_id(header, header->events.items[counter->event], counter->tracker_id);
}

static void set_string(struct header *header, enum feature feature, const char *text)
{
    put_feature_string(header_set_feature(header, feature), text);
}

// The value of a line of /proc/cpuinfo, for the caller to free; or NULL.
static char *cpuinfo_value(const char *text, const char *name)
{
    const char *line = strstr(text, name), *value = line ? strstr(line, ": ") : NULL;
    return value ? xstrndup(value + 2, strcspn(value + 2, "\n")) : NULL;
}

// Only the first CPU's lines are read, because each one costs the kernel a call to that CPU.
static void describe_processor(struct header *header)
{
    char start[1024] = "";
    autoclose int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    if (read(fd, start, sizeof start - 1) <= 0)
        return;
    autofree char *name = cpuinfo_value(start, "model name");
    if (name)
        set_string(header, FEATURE_CPUDESC, name);

    // As perf writes it: "GenuineIntel,6,85,4" on x86, and the register MIDR_EL1 on Arm.
    autofree char *vendor = cpuinfo_value(start, "vendor_id\t");
    autofree char *family = cpuinfo_value(start, "cpu family\t");
    autofree char *model = cpuinfo_value(start, "model\t");
    autofree char *stepping = cpuinfo_value(start, "stepping\t");
    autofree char *id =
        vendor && family && model && stepping
            ? xasprintf("%s,%s,%s,%s", vendor, family, model, stepping)
            : read_text("%s/devices/system/cpu/cpu0/regs/identification/midr_el1", sysfs_root());
    if (id)
        set_string(header, FEATURE_CPUID, id);
}

static void describe_topology(struct header *header)
{
    autovec int_vec online = {0};
    autovec cpu_place_vec places = {0};
    cpus_online(&online);
    for (int cpu = 0, present = cpus_present(); cpu < present; cpu++)
        vec_push(&places, cpu_core_of(cpu));
    topology_write(header, &places, &online);
}

// A machine that has one node needs no describing.
static void describe_nodes(struct header *header)
{
    autofree char *online = read_text("%s/devices/system/node/online", sysfs_root());
    autovec int_vec nodes = {0};
    if (!online || !parse_ranges(online, HIGHEST_CPU, &nodes) || nodes.count < 2)
        return;
    struct buffer *out = header_set_feature(header, FEATURE_NUMA_TOPOLOGY);
    put_u32(out, nodes.count);
    vec_each (node, &nodes) {
        autofree char *cpus =
            read_text("%s/devices/system/node/node%d/cpulist", sysfs_root(), *node);
        put_u32(out, *node);
        put_repeated(out, 0, 2 * sizeof(u64)); // its memory, and how much is free
        put_feature_string(out, cpus ?: "");
    }
}

static void describe_pmus(struct header *header)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "%s/bus/event_source/devices", sysfs_root());
    if (names.count == 0)
        return;
    struct buffer *out = header_set_feature(header, FEATURE_PMU_MAPPINGS);
    put_u32(out, names.count);
    vec_each (name, &names) {
        put_u32(out, read_number(0, "%s/bus/event_source/devices/%s/type", sysfs_root(), *name));
        put_feature_string(out, *name);
    }
}

void describe_host(struct header *header, char *const *command_line)
{
    struct utsname host;
    uname(&host);
    set_string(header, FEATURE_HOSTNAME, host.nodename);
    set_string(header, FEATURE_OSRELEASE, host.release);
    set_string(header, FEATURE_VERSION, "stethos " STETHOS_VERSION);
    set_string(header, FEATURE_ARCH, host.machine);
    describe_processor(header);
    describe_topology(header);
    describe_nodes(header);
    describe_pmus(header);
    struct sysinfo memory;
    if (sysinfo(&memory) == 0)
        put_u64(header_set_feature(header, FEATURE_TOTAL_MEM),
                memory.totalram * memory.mem_unit / KIB);
    put_feature_strings(header_set_feature(header, FEATURE_CMDLINE), command_line);
}

static void describe_clock(struct header *header, clockid_t clock)
{
    struct timespec resolution = {0};
    clock_getres(clock, &resolution);
    put_u64(header_set_feature(header, FEATURE_CLOCKID), timespec_nanoseconds(resolution));
    struct buffer *out = header_set_feature(header, FEATURE_CLOCK_DATA);
    put_u32(out, 1); // the section's version
    put_u32(out, clock);
    put_u64(out, clock_read(CLOCK_REALTIME));
    put_u64(out, clock_read(clock));
}

struct error *describe_sampling(struct header *header, const struct event_list *events,
                                const struct tracepoints *formats)
{
    describe_clock(header, events->items[0].attr.clockid);
    vec_each (event, events)
        if (event->attr.branch_sample_type &&
            !(event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK))
            header_set_feature(header, FEATURE_BRANCH_STACK);
    return describe_formats(header, formats);
}
