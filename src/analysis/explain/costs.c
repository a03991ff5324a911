#include "analysis/explain/cost_builder.h"

#include "events/event.h"

// A thread is idle if the busiest is at work for so many times more of its life.
enum {
    IDLE_RATIO = 10
};

// ---- Whose time

static u64 time_off_path(const struct episode *episode)
{
    return episode->length - MIN(episode->on_path, episode->length);
}

static u32 find_root(const struct episodes *episodes)
{
    vec_each (thread, &episodes->threads)
        if (episodes->stream->path && thread->tid == episodes->stream->path->tid)
            return thread - episodes->threads.items;
    return 0;
}

// The main thread of a service, or of a benchmark that runs for a set time, only looks on.
static bool path_misses_the_work(struct cost_builder *builder)
{
    u64 total = 0, idle = 0, work_on = 0, work_off = 0, queued_off = 0;
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        u64 on = episode->on_path;
        u64 off = episode->thread == builder->root ? 0 : time_off_path(episode);
        bool works = is_work(episode, role), queues = episode->state == STATE_RUNNABLE;
        total += queues ? 0 : on;
        idle += episode->state == STATE_SLEEPING && !works && !role->circumstance ? on : 0;
        work_on += works ? on : 0;
        work_off += works ? off : 0;
        queued_off += queues ? off : 0;
    }
    if (!total || !builder->costs->root.is_new)
        return !total || work_off > work_on;
    // On a busy machine, most of the time that work takes is queueing.
    return idle >= total / 2 && work_off + MIN(queued_off, IDLE_RATIO * work_off) >= idle / 2;
}

static bool is_chosen(const struct cost_request *request, const struct episode_thread *thread)
{
    return (!request->pids->count || int_vec_has(request->pids, thread->pid)) &&
           (!request->tids->count || int_vec_has(request->tids, thread->tid));
}

static void choose_threads(struct cost_builder *builder)
{
    const struct episode_thread *threads = builder->episodes->threads.items;
    size_t count = builder->episodes->threads.count;
    struct thread_times busiest = {0};
    for (size_t id = 0; id < count; id++)
        if (is_chosen(builder->request, &threads[id]) && builder->threads[id].busy > busiest.busy)
            busiest = builder->threads[id];
    for (size_t id = 0; id < count; id++) {
        struct thread_times *times = &builder->threads[id];
        if (!is_chosen(builder->request, &threads[id]) || !times->whole)
            continue;
        times->is_counted =
            percent(times->busy, times->whole) * IDLE_RATIO >= percent(busiest.busy, busiest.whole);
        builder->costs->idle_threads += !times->is_counted;
    }
}

static u64 time_counted(const struct cost_builder *builder, const struct episode *episode)
{
    return builder->costs->basis < BASIS_THREADS          ? episode->on_path
           : builder->threads[episode->thread].is_counted ? episode->length
                                                          : 0;
}

// ---- Costs

static void describe_cost(struct costs *costs, struct cost *cost)
{
    const struct stack_traits *peer = traits_of(&costs->finder, cost->key.peer_stack);
    bool is_lock =
        cost->key.activity == ACTIVITY_LOCKS || cost->key.circumstance == AWAITED_AT_LOCK;
    bool peer_has_own_lock = is_lock && peer->locker.binary && !(peer->traits & TRAIT_LOCK);
    cost->peer_traits = peer->traits;
    cost->peer_place = peer_has_own_lock ? peer->locker : peer->place;

    const struct stack_traits *own = traits_of(&costs->finder, cost->key.stack);
    bool has_own_lock = cost->key.activity == ACTIVITY_LOCKS && own->locker.binary &&
                        !(own->traits & (TRAIT_LOCK | TRAIT_GIL));
    cost->traits = own->traits;
    cost->place = has_own_lock ? own->locker : own->place;
    cost->callee = has_own_lock ? NULL : own->callee;
    cost->syscall = has_own_lock ? NULL : own->syscall;
}

static void add_cost(struct cost_builder *builder, const struct episode *episode,
                     struct cost_key key, u64 time)
{
    struct costs *costs = builder->costs;
    if (!time)
        return;
    u32 id = intern_bytes(&builder->keys, &key, sizeof key);
    if (id == costs->list.count)
        describe_cost(costs, vec_push(&costs->list, (struct cost){key}));
    struct cost *cost = &costs->list.items[id];
    cost->tid = builder->episodes->threads.items[episode->thread].tid;
    cost->is_woken_from_outside |= episode->waker_kind == WAKER_OUTSIDE;
    cost->time += time;
    cost->episodes++;
    cost->whole += episode->length;
    costs->total += time;
}

static void add_queueing(struct cost_builder *builder, const struct episode *episode,
                         struct cost_key key, u64 time)
{
    struct queue_causes causes = cpu_loads_explain(&builder->loads, episode);
    u64 own = (unsigned __int128)causes.own_threads * time / episode->length;
    u64 quota = (unsigned __int128)causes.quota * time / episode->length;
    key.circumstance = BEHIND_OWN_THREADS;
    add_cost(builder, episode, key, own);
    key.circumstance = BEHIND_OTHERS;
    add_cost(builder, episode, key, time - own - quota);
    key.circumstance = CIRCUMSTANCE_NONE;
    key.activity = ACTIVITY_THROTTLED;
    add_cost(builder, episode, key, quota);
}

static struct cost_key key_of(const struct cost_builder *builder, const struct episode *episode,
                              const struct episode_role *role)
{
    const struct episodes *episodes = builder->episodes;
    const struct episode *peer = role->peer == NO_ID ? NULL : &episodes->list.items[role->peer];
    if (peer && role->circumstance == WAKING_UP)
        episode = take(peer);
    struct cost_key key = {
        .program = episodes->threads.items[episode->thread].comm,
        .stack = role->circumstance == BRIEF_PROCESS ? EMPTY_STACK : episode->stack,
        .peer_stack = peer ? peer->stack : episode->waker_stack,
        .activity = role->activity,
        .circumstance = role->circumstance,
    };
    if (peer || episode->waker_kind == WAKER_THREAD)
        key.peer = episodes->threads.items[peer ? peer->thread : episode->waker].comm;
    else if (episode->waker_kind == WAKER_OUTSIDE)
        key.peer = interned(&episodes->names, episode->waker);
    return key;
}

// A thread wakes those who wait for its end only after its last record, so that is no gap.
static bool is_gap(const struct cost_builder *builder, const struct episode *episode)
{
    if (builder->costs->basis != BASIS_PATH || episode->state != STATE_SLEEPING)
        return false;
    if (episode->waker_kind != WAKER_THREAD)
        return episode->waker_kind == WAKER_UNKNOWN;
    return !builder->episodes->threads.items[episode->waker].has_exited ||
           builder->threads[episode->waker].until > episode->end;
}

static void add_costs(struct cost_builder *builder)
{
    struct costs *costs = builder->costs;
    scoped(map_deinit) struct map processes = {0};
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        struct thread_times *times = &builder->threads[episode->thread];
        bool queues = role->activity == ACTIVITY_QUEUED;
        u64 time = time_counted(builder, episode);
        if (!time)
            continue;
        (queues ? add_queueing : add_cost)(builder, episode, key_of(builder, episode, role), time);
        i32 pid = builder->episodes->threads.items[episode->thread].pid;
        costs->gaps += is_gap(builder, episode) ? time : 0;
        costs->threads += !times->has_cost;
        times->has_cost = true;
        map_set(&processes, (u32)pid, 1);
    }
    costs->processes = processes.count;
    costs->crowd = cpu_loads_crowd(&builder->loads, builder->episodes);
}

struct line_times {
    u64 computing, faults;
};

// The clock's interrupt often waits for a page fault to end, and then finds the instruction that
// caused it. So a line with twice as much time in faults as in computing has only faults.
static void mark_faulting_lines(struct costs *costs)
{
    scoped(map_deinit) struct map by_line = {0};
    autovec VEC(struct line_times) lines = {0};
    vec_each (cost, &costs->list) {
        u32 id =
            map_intern(&by_line, pair_key(cost->place.function, cost->place.line), lines.count);
        vec_extend(&lines, (size_t)id + 1, 0);
        lines.items[id].computing += cost->key.activity == ACTIVITY_COMPUTING ? cost->time : 0;
        lines.items[id].faults += cost->key.activity == ACTIVITY_FAULTS ? cost->time : 0;
    }
    vec_each (cost, &costs->list) {
        u32 id = map_get(&by_line, pair_key(cost->place.function, cost->place.line));
        if (lines.items[id].faults / 2 > lines.items[id].computing)
            cost->traits |= TRAIT_FAULT;
    }
}

static void cost_builder_deinit(struct cost_builder *builder)
{
    for (size_t id = 0; id < builder->episodes->threads.count; id++)
        for (int kind = 0; kind < AWAITED_KINDS; kind++)
            vec_free(&builder->threads[id].awaited[kind]);
    free(builder->threads);
    free(builder->roles);
    cpu_loads_deinit(&builder->loads);
    interner_deinit(&builder->keys);
}

// Among all threads, a wait counts as itself, so what was awaited no longer stands in for it.
static void choose_basis(struct cost_builder *builder)
{
    enum basis path = builder->costs->has_wakers ? BASIS_PATH : BASIS_THREAD;
    if (path == BASIS_PATH && builder->episodes->stream->path)
        find_circumstances(builder);
    bool takes_threads = !builder->episodes->stream->path ||
                         (!builder->request->keeps_path && path_misses_the_work(builder));
    builder->costs->basis = takes_threads ? BASIS_THREADS : path;
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        bool looks_on = episode->state == STATE_SLEEPING && role->activity == ACTIVITY_CHILDREN;
        if (takes_threads && role->circumstance <= WORKING_ALONE)
            *role = (struct episode_role){role->activity, looks_on ? LOOKING_ON : CIRCUMSTANCE_NONE,
                                          NO_ID};
    }
}

void costs_build(struct costs *costs, const struct episodes *episodes, const struct gauges *gauges,
                 const struct cost_request *request)
{
    scoped(cost_builder_deinit) struct cost_builder builder = {
        costs,
        episodes,
        request,
        .root = find_root(episodes),
        .threads = xcalloc(episodes->threads.count, sizeof *builder.threads),
        .roles = xcalloc(episodes->list.count, sizeof *builder.roles),
    };
    *costs = (struct costs){
        .basis = BASIS_CPU,
        .is_timed = attr_is_clock(&episodes->clock->attr),
        .has_wakers = header_has_wakers(episodes->stream->header),
        .sees_kernel = !episodes->clock->attr.exclude_kernel,
        .root = episodes->threads.items[builder.root],
        .gauges = gauges,
        .finder = {&episodes->stream->frames, &episodes->stacks},
    };
    for (size_t id = 0; id < episodes->threads.count; id++)
        builder.threads[id].last_sleep = NO_ID;
    vec_each (gauge, &gauges->quotas)
        if (gauge->throttled > (costs->quota ? costs->quota->throttled : 0))
            costs->quota = gauge;

    find_activities(&builder);
    if (episodes->has_waits) {
        cpu_loads_build(&builder.loads, episodes, gauges);
        find_brief_processes(&builder);
        choose_basis(&builder);
    }
    if (costs->basis >= BASIS_THREADS)
        choose_threads(&builder);
    add_costs(&builder);
    mark_faulting_lines(costs);
    if (costs->basis < BASIS_THREADS)
        costs->elapsed = costs->total;
}

void costs_deinit(struct costs *costs)
{
    vec_free(&costs->list);
    trait_finder_deinit(&costs->finder);
}
