#include "capture/attach.h"

#include "base/clock.h"
#include "capture/witnesses.h"
#include "host/tasks.h"

#include <unistd.h>

#define FORK_PATIENCE (100 * MILLISECOND)
#define FIRST_RUN_PATIENCE SECOND
#define ATTACH_PATIENCE (3 * SECOND)
#define PAUSE MILLISECOND
enum {
    ROUNDS_MIN = 8, // however long they take
    WITNESSES_MAX = 1 << 17,
};

struct attachment {
    struct counters *counters;
    struct witnesses witnesses;
    VEC(struct counter) models;  // what each thread is to have
    struct map attached;         // the threads with counters of their own
    VEC(struct counter) retired; // that are yet to be closed
};

static void close_retired(struct attachment *attachment)
{
    while (attachment->retired.count)
        counter_close(vec_pop(&attachment->retired));
}

static void attachment_deinit(struct attachment *attachment)
{
    close_retired(attachment);
    witnesses_close(&attachment->witnesses);
    vec_free(&attachment->models);
    vec_free(&attachment->retired);
    map_deinit(&attachment->attached);
}

bool attach_can_race(const struct counters *counters)
{
    vec_each (counter, counters)
        if (counter->tid > 0 && counters->events->items[counter->event].attr.inherit)
            return counters->target->kind == TARGET_TASKS;
    return false;
}

void attach_give_up(const struct counters *counters, size_t newcomers)
{
    note_warning(counters->options.notes,
                 "threads keep starting: %zu that began while attaching may be missed", newcomers);
}

// ---- Waiting

// A fork takes its copy of the counters well before its child appears in /proc. A thread is past
// any fork that it was in once it sleeps, or has run its own code.
static void await_forks(const int_vec *tids, struct witnesses *witnesses)
{
    struct suspect {
        pid_t tid;
        u64 user_time;
    };
    autovec VEC(struct suspect) suspects = {0};
    vec_each (tid, tids)
        vec_push(&suspects, (struct suspect){*tid, UINT64_MAX});
    for (u64 deadline = clock_now() + FORK_PATIENCE;; usleep(PAUSE / MICROSECOND)) {
        size_t left = 0;
        vec_each (suspect, &suspects) {
            witnesses_listen(witnesses);
            char state = thread_state_letter(suspect->tid);
            struct cpu_time time;
            if ((state == 'R' || state == 'D') && thread_cpu_time(suspect->tid, &time) &&
                time.user <= suspect->user_time)
                suspects.items[left++] = (struct suspect){suspect->tid, time.user};
        }
        if (!(suspects.count = left) || clock_now() >= deadline)
            return;
    }
}

void attach_await_forks(const struct target *target)
{
    autovec int_vec tids = {0};
    vec_each (thread, &target->threads)
        if (thread->pid != getpid())
            vec_push(&tids, thread->tid);
    await_forks(&tids, &(struct witnesses){0});
}

// False if it has not run in time, so that nothing can be known of it yet.
static bool await_first_run(struct witnesses *witnesses, pid_t tid, u64 deadline)
{
    for (pid_t source;; usleep(PAUSE / MICROSECOND)) {
        if (witnesses_testify(witnesses, tid, &source) == INHERITED_ALL)
            return true;
        bool has_run = thread_has_run(tid);
        witnesses_listen(witnesses);
        if (has_run || clock_now() >= deadline)
            return has_run;
    }
}

// ---- Opening and closing

// Takes a thread's counters from it, and so from all that inherited them. Those of tracepoints are
// closed only after their successors are open: setting up a tracepoint is slow, and placing a probe
// holds up forks, so the next try would meet one half way again.
static void detach(struct attachment *attachment, pid_t tid)
{
    struct counters *counters = attachment->counters;
    witnesses_dismiss(&attachment->witnesses, tid);
    map_remove(&attachment->attached, tid);
    size_t kept = 0;
    vec_each (counter, counters) {
        if (counter->tid < 0 || (tid > 0 && counter->tid != tid))
            counters->items[kept++] = *counter;
        else if (counters->events->items[counter->event].tracepoint)
            vec_push(&attachment->retired, *counter);
        else
            counter_close(*counter);
    }
    counters->count = kept;
}

static void detach_all(struct attachment *attachment)
{
    detach(attachment, -1);
    map_clear(&attachment->attached);
    vec_each (witness, &attachment->witnesses.list)
        if (witness->fd >= 0)
            witnesses_dismiss(&attachment->witnesses, witness->source);
    witnesses_listen(&attachment->witnesses);
    attachment->witnesses.overflowed = false;
}

static struct error *attach_thread(struct attachment *attachment, struct target_thread thread)
{
    map_set(&attachment->attached, thread.tid, 0);
    witnesses_listen(&attachment->witnesses);
    TRY(witnesses_post(&attachment->witnesses, thread.tid, INHERITED_SOME));
    TRY(counters_open_like(attachment->counters, attachment->models.items, attachment->models.count,
                           thread));
    return witnesses_post(&attachment->witnesses, thread.tid, INHERITED_ALL);
}

// Sees to the threads as last listed, and counts those that lacked anything.
static struct error *attach_round(struct attachment *attachment, size_t *lacking)
{
    struct witnesses *witnesses = &attachment->witnesses;
    const struct target *target = attachment->counters->target;
    autovec VEC(struct target_thread) known = {0};
    u64 deadline = clock_now() + FIRST_RUN_PATIENCE;
    *lacking = 0;
    vec_each (thread, &target->threads) {
        if (!attachment->attached.count || map_get(&attachment->attached, thread->tid) != NO_ID ||
            await_first_run(witnesses, thread->tid, deadline))
            vec_push(&known, *thread);
        else
            ++*lacking;
    }
    if (witnesses->overflowed) // silence proves nothing any more
        detach_all(attachment);

    // What is missing from a part cannot be told, so its source starts again.
    pid_t source;
    vec_each (thread, &known)
        if (witnesses_testify(witnesses, thread->tid, &source) == INHERITED_SOME &&
            source != thread->tid && thread_is_alive(thread->tid))
            detach(attachment, source);

    autovec int_vec opened = {0};
    vec_each (thread, &known) {
        if (map_get(&attachment->attached, thread->tid) != NO_ID ||
            witnesses_testify(witnesses, thread->tid, &source) == INHERITED_ALL)
            continue;
        TRY(attach_thread(attachment, *thread));
        vec_push(&opened, thread->tid);
    }
    close_retired(attachment);
    await_forks(&opened, witnesses);
    *lacking += opened.count;
    return NULL;
}

static int compare_counters(const void *a, const void *b)
{
    const struct counter *left = a, *right = b;
    return COMPARE(left->event, right->event)  ?: COMPARE(left->cpu, right->cpu)
           ?: COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

struct error *attach_exactly(struct counters *counters, bool *tried)
{
    scoped(attachment_deinit) struct attachment attachment = {.counters = counters};
    struct target *target = counters->target;
    vec_each (counter, counters) {
        const struct counter *last = attachment.models.count ? vec_last(&attachment.models) : NULL;
        if (counter->tid > 0 &&
            (!last || last->event != counter->event || last->cpu != counter->cpu))
            vec_push(&attachment.models, *counter);
    }
    size_t rows = 2 * target->cpus.count, extra = rows + attachment.models.count;
    *tried = rows * target->threads.count <= WITNESSES_MAX && counters_make_room(counters, extra) &&
             succeeded(witnesses_open(&attachment.witnesses, &target->cpus));
    if (!*tried)
        return NULL;

    detach_all(&attachment);
    u64 deadline = clock_now() + ATTACH_PATIENCE;
    size_t lacking = 1, rounds = 0;
    for (; lacking && (rounds < ROUNDS_MIN || clock_now() < deadline); rounds++) {
        target_rescan(target);
        counters_make_room(counters, extra);
        TRY(attach_round(&attachment, &lacking));
    }
    vec_sort(counters, compare_counters);
    note_detail(counters->options.notes, "threads started while attaching, which took %zu rounds",
                rounds);
    if (lacking)
        attach_give_up(counters, lacking);
    return NULL;
}
