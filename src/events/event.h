// Events: what to count or sample, parsed from the grammar of perf-list(1).
//
//     scoped(event_list_free) struct event_list events = {0};
//     TRY(event_list_parse(&events, "{cycles,instructions}:u,sched:*"));
//
// Parsing fills in what says *which* event it is: type, config and the bits that modifiers set.
// *How* to sample it (sample_type, period, read_format, mmap and so on) is left zero for the caller
// to fill in, who finds in `terms` what the user asked for this one event.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <linux/perf_event.h>

// Events that we measure ourselves. They have no attr and can only be counted.
enum event_tool {
    TOOL_NONE,
    TOOL_DURATION_TIME,
    TOOL_USER_TIME,
    TOOL_SYSTEM_TIME
};

enum call_graph {
    CALL_GRAPH_UNSET,
    CALL_GRAPH_NO,
    CALL_GRAPH_FP,
    CALL_GRAPH_DWARF,
    CALL_GRAPH_LBR
};

enum choice {
    CHOICE_UNSET,
    CHOICE_NO,
    CHOICE_YES
};

// What stood between the slashes, to be preferred to the command's options. Zero is "not said".
struct event_terms {
    enum call_graph call_graph;
    u64 stack_size, max_stack;
    u64 period, frequency; // at most one of them
    u64 branch_type;       // PERF_SAMPLE_BRANCH_ bits, or BRANCH_TYPE_NO
    enum choice time, overwrite;
    enum choice inherit; // counters_open() sees to this one
};

#define BRANCH_TYPE_NO UINT64_MAX

struct event {
    char *name; // as perf shows it
    struct perf_event_attr attr;
    struct event_terms terms;
    char *filter; // or NULL
    char *cgroup; // or NULL. counters_open() fills it in from the target.
    enum event_tool tool;
    char *system, *tracepoint; // "sched" and "sched_switch"; NULL for other kinds

    // A group's members follow its leader. An event outside any group leads itself.
    u32 leader;       // an index into the list
    char *group_name; // on the leader of NAME{…}; else NULL

    // One name may stand for an event on each of several PMUs: the core types of a hybrid CPU, or
    // the boxes of an uncore. Those share a `family`, and their counts belong together.
    u32 family;
    char *family_name; // "cycles" for cpu_core/cycles/; NULL for an only child

    char *pmu;    // its name in sysfs; NULL if the kernel chooses
    int_vec cpus; // the only CPUs it can be opened on; empty for any
    bool hybrid;  // those are the CPUs of one core type among several
    bool uncore;  // it counts for a whole package and cannot follow a task
    double scale; // a count times this is in `unit`
    char *unit;   // or NULL

    bool sample_read;  // S: the leader's samples carry the values of the group
    bool most_precise; // P
    bool weak_group;   // W: break up the group if it does not fit
    bool levels_given; // u, k or h
    bool guest_given;  // G or H
    bool is_default;   // we chose it, not the user
    bool always_on;    // set by the caller on a side-band event that -D and --control leave alone
    bool unsupported;  // set by counters_open()
};

struct event_list {
    struct event *items; // the vec_ macros apply
    size_t count, capacity;
    size_t latest; // the first event that the last parse added
    u32 families;
};

// Appends the events that `text` names, or none. An error points at the offending character.
MUST_CHECK struct error *event_list_parse(struct event_list *list, const char *text);
// Appends the event to sample when the user names none: cycles, as precise as can be. Where there
// are no counters, counters_open() quietly makes it cpu-clock.
MUST_CHECK struct error *event_list_add_default(struct event_list *list);
// Gives a filter to the tracepoints that the last parse added, on top of any they have.
MUST_CHECK struct error *event_list_filter(struct event_list *list, const char *filter);
// The error for a filter that the kernel would not take, pointing at the part that is wrong.
MAKES_ERROR struct error *event_filter_rejected(const struct event *event);
// Appends an event that has only a name and is in no group. The pointer is valid until another
// event is added.
struct event *event_list_add(struct event_list *list, const char *name);
// Appends a copy of every event in another list.
void event_list_append(struct event_list *list, const struct event_list *more);
void event_list_truncate(struct event_list *list, size_t count);
void event_list_free(struct event_list *list);

// How many events the one at `index` leads, itself included; 0 for a member.
size_t event_group_size(const struct event_list *list, size_t index);
// The first event whose samples are of CPU time, being a clock or cycles; or NULL.
const struct event *event_list_cpu_time(const struct event_list *list);
// Whether its samples are taken in an interrupt, of a timer or of a hardware counter.
bool event_interrupts(const struct event *event);
// Gives a clock or a tool event its unit and scale. Returns false for any other event.
bool event_set_time_unit(struct event *event);
// Adds a modifier to the name, as in "cycles:u" or "cpu/event=1/u".
void event_name_add_modifier(struct event *event, char modifier);

// "any_call,u" as PERF_SAMPLE_BRANCH_ bits, for record's -j and the branch_type term.
MUST_CHECK struct error *branch_type_parse(const char *text, u64 *bits);

// Whether it counts nanoseconds: cpu-clock or task-clock.
static inline bool attr_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static inline bool attr_is_cycles(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE &&
           (attr->config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

static inline bool attr_is_written_by_bpf(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT;
}

// Whether, unless told otherwise, every occurrence is sampled instead of so many a second.
static inline bool attr_samples_each(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_BREAKPOINT;
}
