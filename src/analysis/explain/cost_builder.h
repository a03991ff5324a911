// For costs.c, and the two files that work out each episode's role for it.
#pragma once

#include "analysis/explain/costs.h"
#include "analysis/explain/cpus.h"

enum {
    AWAITED_KINDS = AWAITED_AT_PIPE + 1
};

struct thread_times {
    u64 whole, queued;
    u64 until; // the end of its last episode
    u64 busy;  // running, or held up by the CPUs, the disk or a lock
    bool is_counted, is_brief, has_cost;
    u32 last_sleep;                      // an episode, or NO_ID
    interval_set awaited[AWAITED_KINDS]; // tagged with the episodes that waited
};

// What has been worked out about an episode.
struct episode_role {
    u8 activity, circumstance;
    u32 peer; // the episode that waited for it, or for WAKING_UP the sleep before it; or NO_ID
};

struct cost_builder {
    struct costs *costs;
    const struct episodes *episodes;
    const struct cost_request *request;
    u32 root;
    struct thread_times *threads;
    struct episode_role *roles;
    struct cpu_loads loads;
    struct interner keys; // numbered as the costs are
};

static inline struct episode_role *role_of(const struct cost_builder *builder,
                                           const struct episode *episode)
{
    return &builder->roles[episode - builder->episodes->list.items];
}

static inline unsigned traits_at(struct cost_builder *builder, stack_id stack)
{
    return traits_of(&builder->costs->finder, stack)->traits;
}

static inline function_id function_at(struct cost_builder *builder, stack_id stack)
{
    return traits_of(&builder->costs->finder, stack)->place.function;
}

static inline bool is_work(const struct episode *episode, const struct episode_role *role)
{
    return episode->state == STATE_RUNNING || role->activity == ACTIVITY_DISK ||
           role->activity == ACTIVITY_LOCKS;
}

// ---- activities.c

// Gives each episode its activity, and adds up the threads' times. It comes first.
void find_activities(struct cost_builder *builder);
void find_brief_processes(struct cost_builder *builder);

// ---- circumstances.c

// Says of the episodes on the path who waited for them, and which ran alone. It needs `loads`.
void find_circumstances(struct cost_builder *builder);
