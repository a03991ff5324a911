#include "events/generic.h"

#include <strings.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define EVENT(name, alias, code, description)     \
    {                                             \
        name, alias, code, description, TOOL_NONE \
    }
#define TOOL(name, tool, description)                  \
    {                                                  \
        name, NULL, SOFTWARE(DUMMY), description, tool \
    }

// clang-format off
const struct generic_event generic_events[] = {
    EVENT("branch-instructions", "branches", HARDWARE(BRANCH_INSTRUCTIONS), "Branches executed"),
    EVENT("branch-misses", NULL, HARDWARE(BRANCH_MISSES), "Branches that were mispredicted"),
    EVENT("bus-cycles", NULL, HARDWARE(BUS_CYCLES), "Cycles of the bus clock"),
    EVENT("cache-misses", NULL, HARDWARE(CACHE_MISSES), "Misses, usually of the last-level cache"),
    EVENT("cache-references", NULL, HARDWARE(CACHE_REFERENCES),
          "Accesses, usually to the last-level cache"),
    EVENT("cpu-cycles", "cycles", HARDWARE(CPU_CYCLES), "Core cycles, at whatever frequency"),
    EVENT("instructions", NULL, HARDWARE(INSTRUCTIONS), "Instructions retired"),
    EVENT("ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "Core cycles, at the nominal frequency"),
    EVENT("stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
          "Cycles spent waiting for memory or an execution unit"),
    EVENT("stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
          "Cycles spent waiting for instructions to be fetched and decoded"),

    EVENT("alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS),
          "Unaligned accesses that the kernel had to fix up"),
    EVENT("bpf-output", NULL, SOFTWARE(BPF_OUTPUT), "Data written by BPF programs"),
    EVENT("cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES),
          "Switches to a task of another cgroup"),
    EVENT("context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "Times a task left its CPU"),
    EVENT("cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "Time on a CPU, by that CPU's timer"),
    EVENT("cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS),
          "Times a task moved to another CPU"),
    EVENT("dummy", NULL, SOFTWARE(DUMMY), "Counts nothing; carries records of tasks and mappings"),
    EVENT("emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS),
          "Instructions that the kernel had to emulate"),
    EVENT("major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that waited for I/O"),
    EVENT("minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "Page faults served from memory"),
    EVENT("page-faults", "faults", SOFTWARE(PAGE_FAULTS), "Page faults of both kinds"),
    EVENT("task-clock", NULL, SOFTWARE(TASK_CLOCK), "Time on a CPU, by the task's own clock"),

    TOOL("duration_time", TOOL_DURATION_TIME, "Wall-clock time, in nanoseconds"),
    TOOL("user_time", TOOL_USER_TIME, "CPU time in user code, in nanoseconds"),
    TOOL("system_time", TOOL_SYSTEM_TIME, "CPU time in the kernel, in nanoseconds"),
    {0},
};
// clang-format on

// A cache event is a cache, an operation and a result, each one byte of the config.
struct cache_word {
    const char *spellings[5]; // the usual one first
    const char *in_words;
    unsigned operations; // for a cache: a bit for each that it has
};

enum {
    LOADS = 1 << PERF_COUNT_HW_CACHE_OP_READ,
    STORES = 1 << PERF_COUNT_HW_CACHE_OP_WRITE,
    PREFETCHES = 1 << PERF_COUNT_HW_CACHE_OP_PREFETCH,
    EVERY = LOADS | STORES | PREFETCHES,
};

static const struct cache_word caches[] = {
    {{"L1-dcache", "l1-d", "l1d", "L1-data"}, "the level 1 data cache", EVERY},
    {{"L1-icache", "l1-i", "l1i", "L1-instruction"}, "the instruction cache", LOADS | PREFETCHES},
    {{"LLC", "L2"}, "the last-level cache", EVERY},
    {{"dTLB", "d-tlb", "Data-TLB"}, "the data TLB", EVERY},
    {{"iTLB", "i-tlb", "Instruction-TLB"}, "the instruction TLB", LOADS},
    {{"branch", "branches", "bpu", "btb", "bpc"}, "the branch predictor", LOADS},
    {{"node"}, "this NUMA node's memory", EVERY},
};
static const struct cache_word operations[] = {
    {{"load", "loads", "read"}, "Loads", 0},
    {{"store", "stores", "write"}, "Stores", 0},
    {{"prefetch", "prefetches", "speculative-read", "speculative-load"}, "Prefetches", 0},
};
static const struct cache_word results[] = {
    {{"refs", "Reference", "ops", "access"}, "went to", 0},
    {{"misses", "miss"}, "missed", 0},
};

// If one of the words starts the text, moves past it and its hyphen and returns its index.
static int take_word(const char **text, const struct cache_word *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < ARRAY_SIZE(words[i].spellings) && words[i].spellings[j]; j++) {
            size_t length = strlen(words[i].spellings[j]);
            if (strncasecmp(*text, words[i].spellings[j], length) != 0)
                continue;
            const char *end = *text + length;
            if (!*end || (*end == '-' && end[1])) {
                *text = end + (*end == '-');
                return (int)i;
            }
        }
    }
    return -1;
}

static bool parse_cache_event(const char *text, u64 *config)
{
    int cache = take_word(&text, caches, ARRAY_SIZE(caches));
    int operation = take_word(&text, operations, ARRAY_SIZE(operations));
    int result = take_word(&text, results, ARRAY_SIZE(results));
    if (operation < 0)
        operation = take_word(&text, operations, ARRAY_SIZE(operations));
    operation = MAX(operation, 0);
    if (cache < 0 || *text || !(caches[cache].operations & 1U << operation))
        return false;
    *config = cache | operation << 8 | MAX(result, 0) << 16;
    return true;
}

bool generic_event_find(const char *name, struct generic_event *found)
{
    for (const struct generic_event *event = generic_events; event->name; event++) {
        if (streq(name, event->name) || (event->alias && streq(name, event->alias))) {
            *found = *event;
            return true;
        }
    }
    *found = (struct generic_event){.type = PERF_TYPE_HW_CACHE};
    return parse_cache_event(name, &found->config);
}

void cache_event_configs(u64_vec *configs)
{
    for (u64 cache = 0; cache < ARRAY_SIZE(caches); cache++)
        for (u64 operation = 0; operation < ARRAY_SIZE(operations); operation++)
            for (u64 result = 0; result < ARRAY_SIZE(results); result++)
                if (caches[cache].operations & 1U << operation)
                    vec_push(configs, cache | operation << 8 | result << 16);
}

char *cache_event_name(u64 config)
{
    u8 cache = config, operation = config >> 8, missed = config >> 16;
    if (cache >= ARRAY_SIZE(caches) || operation >= ARRAY_SIZE(operations))
        return xstrdup("unknown-cache-event");
    return xasprintf("%s-%s%s", caches[cache].spellings[0],
                     operations[operation].spellings[!missed], missed ? "-misses" : "");
}

char *cache_event_description(u64 config)
{
    return xasprintf("%s that %s %s", operations[(u8)(config >> 8)].in_words,
                     results[(u8)(config >> 16)].in_words, caches[(u8)config].in_words);
}

char *generic_event_name(const struct perf_event_attr *attr)
{
    u64 config = attr->config & PERF_HW_EVENT_MASK;
    if (attr->type == PERF_TYPE_HW_CACHE)
        return cache_event_name(config);
    for (const struct generic_event *event = generic_events; event->name; event++)
        if (event->type == attr->type && event->config == config)
            return xstrdup(event->type == PERF_TYPE_HARDWARE && event->alias &&
                                   !starts_with(event->alias, "idle")
                               ? event->alias
                               : event->name);
    return xasprintf("type %u config %#llx", attr->type, attr->config);
}
