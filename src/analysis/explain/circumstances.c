// Why an episode is on the critical path, as far as the other threads tell.
#include "analysis/explain/cost_builder.h"

static bool may_have_circumstance(const struct episode *episode, const struct episode_role *role)
{
    return episode->on_path && episode->state != STATE_RUNNABLE &&
           role->activity != ACTIVITY_LOCKS && !role->circumstance;
}

// ---- Awaited

static void note_waits_for_threads(struct cost_builder *builder)
{
    vec_each (sleep, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, sleep);
        enum circumstance kind = role->activity == ACTIVITY_LOCKS     ? AWAITED_AT_LOCK
                                 : role->activity == ACTIVITY_NETWORK ? AWAITED_AT_SOCKET
                                 : role->activity == ACTIVITY_PIPES   ? AWAITED_AT_PIPE
                                                                      : CIRCUMSTANCE_NONE;
        // That a server waits for the root's next request says nothing about the root.
        if (sleep->waker_kind == WAKER_THREAD && kind &&
            (kind == AWAITED_AT_LOCK || sleep->waker != builder->root))
            intervals_add(&builder->threads[sleep->waker].awaited[kind], episode_start(sleep),
                          sleep->end, role - builder->roles);
    }
    for (size_t id = 0; id < builder->episodes->threads.count; id++)
        for (int kind = AWAITED_AT_LOCK; kind < AWAITED_KINDS; kind++)
            intervals_close(&builder->threads[id].awaited[kind]);
}

// The episode that waited for at least half of this one's time on the path, or NO_ID.
static u32 find_waiter(const struct cost_builder *builder, const struct episode *episode, int kind)
{
    const interval_set *awaited = &builder->threads[episode->thread].awaited[kind];
    u64 time = intervals_within(awaited, episode_start(episode), episode->end);
    return time && time >= episode->on_path / 2 ? intervals_before(awaited, episode->end)->tag
                                                : NO_ID;
}

// What one function did in one way, in threads of one name.
struct awaited_sum {
    u64 whole, awaited;
    u32 waiter;
};

static u32 awaited_sum_id(struct cost_builder *builder, struct interner *keys,
                          const struct episode *episode, const struct episode_role *role)
{
    u64 key[] = {(uintptr_t)builder->episodes->threads.items[episode->thread].comm,
                 pair_key(function_at(builder, episode->stack), role->activity)};
    return intern_bytes(keys, key, sizeof key);
}

// The last thread to take a lock does just what the others did while they held it, but nobody is
// left to wait. So if a third of a function's time is awaited, all of it counts as that.
static void find_awaited(struct cost_builder *builder, enum circumstance kind)
{
    scoped(interner_deinit) struct interner keys = {0};
    autovec VEC(struct awaited_sum) sums = {0};
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        if (!may_have_circumstance(episode, role))
            continue;
        u32 id = awaited_sum_id(builder, &keys, episode, role);
        vec_extend(&sums, (size_t)id + 1, 0);
        sums.items[id].whole += episode->on_path;
        if ((role->peer = find_waiter(builder, episode, kind)) == NO_ID)
            continue;
        role->circumstance = kind;
        sums.items[id].awaited += episode->on_path;
        sums.items[id].waiter = role->peer;
    }
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        if (!sums.count || !may_have_circumstance(episode, role))
            continue;
        const struct awaited_sum *sum = &sums.items[awaited_sum_id(builder, &keys, episode, role)];
        if (sum->awaited > sum->whole / 3)
            *role = (struct episode_role){role->activity, kind, sum->waiter};
    }
}

// ---- Alone

static bool runs_in_parallel(const struct cost_builder *builder, const struct episode *episode)
{
    return intervals_within(&builder->loads.parallel, episode->end - 1, episode->end);
}

// Helpers such as a compiler or a garbage collector do not make a job parallel. It takes threads
// that run the same functions as the path does, for a twentieth of all running time. `shared` gets
// those functions.
static bool find_shared_work(struct cost_builder *builder, struct map *shared)
{
    scoped(map_deinit) struct map on_path = {0};
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        if (role->activity == ACTIVITY_COMPUTING && episode->on_path)
            map_set(&on_path, function_at(builder, episode->stack), episode->thread);
    }
    u64 running = 0, beside = 0;
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        running += episode->state == STATE_RUNNING ? episode->length : 0;
        if (role->activity != ACTIVITY_COMPUTING || episode->on_path)
            continue;
        u32 runner = map_get(&on_path, function_at(builder, episode->stack));
        if (runner == NO_ID || runner == episode->thread || !runs_in_parallel(builder, episode))
            continue;
        beside += episode->length;
        map_set(shared, function_at(builder, episode->stack), 1);
    }
    return beside > running / 20;
}

static void find_serial_work(struct cost_builder *builder)
{
    scoped(map_deinit) struct map shared = {0};
    if (!find_shared_work(builder, &shared))
        return;
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        if (may_have_circumstance(episode, role) && episode->state == STATE_RUNNING &&
            !runs_in_parallel(builder, episode))
            role->circumstance = map_get(&shared, function_at(builder, episode->stack)) == NO_ID
                                     ? WORKING_ALONE
                                     : STRAGGLING;
    }
}

void find_circumstances(struct cost_builder *builder)
{
    note_waits_for_threads(builder);
    for (int kind = AWAITED_AT_LOCK; kind < AWAITED_KINDS; kind++)
        find_awaited(builder, kind);
    find_serial_work(builder);
}
