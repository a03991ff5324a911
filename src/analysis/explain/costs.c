#include "analysis/explain/costs.h"

#include "analysis/explain/cpus.h"
#include "base/clock.h"
#include "events/event.h"

#define WAKE_UP_MAX (200 * MICROSECOND) // a longer delay means that the CPU was taken
#define BRIEF_LIFE_MAX (10 * MILLISECOND)

enum {
    BRIEF_PROCESSES_MIN = 10,
    IDLE_RATIO =
        10, // a thread is idle if the busiest is at work for so many times more of its life
    AWAITED_KINDS = AWAITED_AT_PIPE + 1,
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

#define each_episode(episode, role, builder)                                   \
    vec_each (episode, &(builder)->episodes->list)                             \
        for (struct episode_role *role =                                       \
                 &(builder)->roles[episode - (builder)->episodes->list.items]; \
             role; role = NULL)

static unsigned traits_at(struct cost_builder *builder, stack_id stack)
{
    return traits_of(&builder->costs->finder, stack)->traits;
}

static function_id function_at(struct cost_builder *builder, stack_id stack)
{
    return traits_of(&builder->costs->finder, stack)->place.function;
}

// ---- Activities

static enum activity activity_running(struct cost_builder *builder, const struct episode *episode)
{
    if (episode->stack == EMPTY_STACK) // without privileges, the clock stops at the kernel
        return builder->costs->sees_kernel ? ACTIVITY_UNSAMPLED : ACTIVITY_KERNEL;
    unsigned traits = traits_at(builder, episode->stack);
    return !(traits & TRAIT_KERNEL) ? ACTIVITY_COMPUTING
           : traits & TRAIT_CHILD   ? ACTIVITY_CHILDREN
           : traits & TRAIT_FAULT   ? ACTIVITY_FAULTS
                                    : ACTIVITY_KERNEL;
}

// poll() and futex() wait for anything, so there the waker has to say what it was.
static enum activity activity_sleeping(struct cost_builder *builder, const struct episode *sleep)
{
    enum waker_kind waker = sleep->waker_kind;
    unsigned sent = traits_at(builder, sleep->waker_stack) & (TRAIT_SOCKET | TRAIT_PIPE);
    const struct stack_traits *stack = traits_of(&builder->costs->finder, sleep->stack);
    unsigned traits = stack->traits;
    if (traits & TRAIT_DISK || sleep->in_iowait || waker == WAKER_DISK)
        return ACTIVITY_DISK;
    if (traits & TRAIT_CHILD)
        return ACTIVITY_CHILDREN;
    if (traits & TRAIT_SOCKET || waker == WAKER_NETWORK)
        return ACTIVITY_NETWORK;
    if (traits & (TRAIT_PIPE | TRAIT_TERMINAL))
        return ACTIVITY_PIPES;
    if (traits & TRAIT_GIL || (traits & (TRAIT_LOCK | TRAIT_CONDITION)) == TRAIT_LOCK)
        return ACTIVITY_LOCKS;
    if (traits & TRAIT_SLEEP || waker == WAKER_TIMER)
        return ACTIVITY_SLEEPING;
    if (sent)
        return sent & TRAIT_SOCKET ? ACTIVITY_NETWORK : ACTIVITY_PIPES;
    if (stack->locker.binary && waker == WAKER_THREAD && !(traits & TRAIT_CONDITION))
        return ACTIVITY_LOCKS;
    return sleep->stack == EMPTY_STACK ? ACTIVITY_UNKNOWN_WAITS : ACTIVITY_OTHER_WAITS;
}

static bool follows_wake_up(const struct cost_builder *builder, const struct episode *queueing)
{
    const struct thread_times *thread = &builder->threads[queueing->thread];
    return thread->last_sleep != NO_ID &&
           builder->episodes->list.items[thread->last_sleep].end == episode_start(queueing);
}

static struct episode_role role_queued(struct cost_builder *builder, const struct episode *episode)
{
    const struct thread_times *thread = &builder->threads[episode->thread];
    if (episode->length <= WAKE_UP_MAX && follows_wake_up(builder, episode))
        return (struct episode_role){builder->roles[thread->last_sleep].activity, WAKING_UP,
                                     thread->last_sleep};
    if (episode->length <= WAKE_UP_MAX && !thread->whole) // it has just been made
        return (struct episode_role){ACTIVITY_CHILDREN, WAKING_UP, NO_ID};
    return (struct episode_role){ACTIVITY_QUEUED, .peer = NO_ID};
}

static bool is_work(const struct episode *episode, const struct episode_role *role)
{
    return episode->state == STATE_RUNNING || role->activity == ACTIVITY_DISK ||
           role->activity == ACTIVITY_LOCKS;
}

static void find_activities(struct cost_builder *builder)
{
    u64 first = UINT64_MAX, last = 0;
    each_episode(episode, role, builder)
    {
        struct thread_times *thread = &builder->threads[episode->thread];
        bool queues = episode->state == STATE_RUNNABLE;
        if (queues) {
            *role = role_queued(builder, episode);
        } else if (episode->state == STATE_SLEEPING) {
            *role = (struct episode_role){activity_sleeping(builder, episode), .peer = NO_ID};
            thread->last_sleep = role - builder->roles;
        } else {
            *role = (struct episode_role){activity_running(builder, episode), .peer = NO_ID};
        }
        thread->whole += episode->length;
        thread->until = MAX(thread->until, episode->end);
        thread->queued += queues ? episode->length : 0;
        thread->busy += queues || is_work(episode, role) ? episode->length : 0;
        first = MIN(first, builder->costs->is_timed ? episode_start(episode) : episode->end);
        last = MAX(last, episode->end);
    }
    builder->costs->elapsed = last - first;
}

// Most of such a process's life is the making and unmaking of it, wherever its samples fall.
static void find_brief_processes(struct cost_builder *builder)
{
    struct costs *costs = builder->costs;
    vec_each (thread, &builder->episodes->threads) {
        u32 id = thread - builder->episodes->threads.items;
        struct thread_times *times = &builder->threads[id];
        u64 life = times->whole - times->queued;
        times->is_brief = id != builder->root && thread->pid == thread->tid && thread->is_new &&
                          thread->has_exited && life < BRIEF_LIFE_MAX;
        costs->brief_processes += times->is_brief;
    }
    if (costs->brief_processes < BRIEF_PROCESSES_MIN) {
        costs->brief_processes = 0;
        return;
    }
    each_episode(episode, role, builder) if (builder->threads[episode->thread].is_brief &&
                                             episode->state == STATE_RUNNING) *role =
        (struct episode_role){ACTIVITY_CHILDREN, BRIEF_PROCESS, NO_ID};
}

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
    each_episode(episode, role, builder)
    {
        u64 on = episode->on_path,
            off = episode->thread == builder->root ? 0 : time_off_path(episode);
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

// ---- Circumstances on the path

static bool may_have_circumstance(const struct episode *episode, const struct episode_role *role)
{
    return episode->on_path && episode->state != STATE_RUNNABLE && !role->circumstance;
}

static void note_waits_for_threads(struct cost_builder *builder)
{
    each_episode(sleep, role, builder)
    {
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
    each_episode(episode, role, builder)
    {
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
    each_episode(episode, role, builder)
    {
        if (!sums.count || !may_have_circumstance(episode, role))
            continue;
        const struct awaited_sum *sum = &sums.items[awaited_sum_id(builder, &keys, episode, role)];
        if (sum->awaited > sum->whole / 3)
            *role = (struct episode_role){role->activity, kind, sum->waiter};
    }
}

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
    each_episode(episode, role,
                 builder) if (role->activity == ACTIVITY_COMPUTING && episode->on_path)
        map_set(&on_path, function_at(builder, episode->stack), 1);
    u64 running = 0, beside = 0;
    each_episode(episode, role, builder)
    {
        running += episode->state == STATE_RUNNING ? episode->length : 0;
        if (role->activity != ACTIVITY_COMPUTING || episode->on_path ||
            map_get(&on_path, function_at(builder, episode->stack)) == NO_ID ||
            !runs_in_parallel(builder, episode))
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
    each_episode(episode, role, builder) if (may_have_circumstance(episode, role) &&
                                             episode->state == STATE_RUNNING &&
                                             !runs_in_parallel(builder, episode))
        role->circumstance = map_get(&shared, function_at(builder, episode->stack)) == NO_ID
                                 ? WORKING_ALONE
                                 : STRAGGLING;
}

// ---- Costs

static void describe_cost(struct costs *costs, struct cost *cost)
{
    const struct stack_traits *peer = traits_of(&costs->finder, cost->key.peer_stack);
    bool is_lock =
        cost->key.activity == ACTIVITY_LOCKS || cost->key.circumstance == AWAITED_AT_LOCK;
    bool peer_has_own_lock = is_lock && peer->locker.binary && !(peer->traits & TRAIT_LOCK);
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
    each_episode(episode, role, builder)
    {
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

// The clock's interrupt often waits for a page fault to end, and then finds the instruction that
// caused it. So a line with much more time in faults than in computing has only faults.
static void mark_faulting_lines(struct costs *costs)
{
    scoped(map_deinit) struct map by_line = {0};
    autovec VEC(i64) balances = {0};
    for (int is_marking = 0; is_marking <= 1; is_marking++)
        vec_each (cost, &costs->list) {
            bool computes = cost->key.activity == ACTIVITY_COMPUTING;
            if (!computes && cost->key.activity != ACTIVITY_FAULTS)
                continue;
            u32 id = map_intern(&by_line, pair_key(cost->place.function, cost->place.line),
                                balances.count);
            vec_extend(&balances, (size_t)id + 1, 0);
            if (!is_marking)
                balances.items[id] += computes ? -(i64)(cost->time / 2) : (i64)(cost->time / 4);
            else if (balances.items[id] > 0)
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

// A circumstance means that a wait was replaced, which happens only on the path.
static void choose_basis(struct cost_builder *builder)
{
    enum basis path = builder->costs->has_wakers ? BASIS_PATH : BASIS_THREAD;
    if (path == BASIS_PATH && builder->episodes->stream->path) {
        note_waits_for_threads(builder);
        for (int kind = AWAITED_AT_LOCK; kind < AWAITED_KINDS; kind++)
            find_awaited(builder, kind);
        find_serial_work(builder);
    }
    bool takes_threads = !builder->episodes->stream->path ||
                         (!builder->request->keeps_path && path_misses_the_work(builder));
    builder->costs->basis = takes_threads ? BASIS_THREADS : path;
    each_episode(episode, role, builder)
    {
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
