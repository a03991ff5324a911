// What a thread was doing in each episode.
#include "analysis/explain/cost_builder.h"

#include "base/clock.h"

#define WAKE_UP_MAX (200 * MICROSECOND) // a longer delay means that the CPU was taken
#define BRIEF_LIFE_MAX (10 * MILLISECOND)

enum {
    BRIEF_PROCESSES_MIN = 10
};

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

void find_activities(struct cost_builder *builder)
{
    u64 first = UINT64_MAX, last = 0;
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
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
void find_brief_processes(struct cost_builder *builder)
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
    vec_each (episode, &builder->episodes->list) {
        struct episode_role *role = role_of(builder, episode);
        if (builder->threads[episode->thread].is_brief && episode->state == STATE_RUNNING)
            *role = (struct episode_role){ACTIVITY_CHILDREN, BRIEF_PROCESS, NO_ID};
    }
}
