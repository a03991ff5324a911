#include "analysis/kernel/holders.h"

// ---- Waiters

static struct futex_call *find_call(const struct holders *holders, i32 tid)
{
    u32 index = map_get(&holders->call_by_tid, (u32)tid);
    return index == NO_ID || holders->calls.items[index].lock == NO_ID
               ? NULL
               : &holders->calls.items[index];
}

// Returns since when its wait has not been blamed.
static u64 remove_waiter(struct held_lock *lock, i32 tid)
{
    struct lock_waiter *waiter = lock->waiters.items;
    while (waiter->tid != tid)
        waiter++;
    assert(waiter <= vec_last(&lock->waiters));
    u64 since = waiter->since;
    *waiter = vec_pop(&lock->waiters);
    return since;
}

static void abandon(struct holders *holders, i32 tid)
{
    struct futex_call *call = find_call(holders, tid);
    if (call && call->counts && !call->woken_at)
        remove_waiter(&holders->locks.items[call->lock], tid);
    if (call)
        call->lock = NO_ID;
}

void holders_begin_wait(struct holders *holders, const struct sample *sample, u64 address,
                        bool counts)
{
    abandon(holders, sample->tid);
    u32 id = intern_bytes(&holders->lock_keys, (u64[]){(u32)sample->pid, address}, 2 * sizeof(u64));
    if (id == holders->locks.count)
        vec_push(&holders->locks, (struct held_lock){sample->pid, address});
    if (counts)
        vec_push(&holders->locks.items[id].waiters,
                 (struct lock_waiter){sample->tid, sample->time});
    u32 index = map_intern(&holders->call_by_tid, (u32)sample->tid, holders->calls.count);
    vec_extend(&holders->calls, (size_t)index + 1, 0);
    holders->calls.items[index] = (struct futex_call){id, counts};
}

static u64 time_between(u64 from, u64 to)
{
    return to - MIN(from, to);
}

void holders_end_wait(struct holders *holders, const struct sample *sample)
{
    struct futex_call *call = find_call(holders, sample->tid);
    if (!call)
        return;
    struct held_lock *lock = &holders->locks.items[call->lock];
    if (call->counts)
        lock->awake +=
            time_between(call->woken_at ?: remove_waiter(lock, sample->tid), sample->time);
    call->lock = NO_ID;
}

// ---- Holders

static struct lock_holder *holder_of(struct holders *holders, u32 id,
                                     const struct activity_entry *sleep)
{
    struct held_lock *lock = &holders->locks.items[id];
    const struct doing *doing = activity_doing(&holders->activity, sleep->doing);
    struct waker_outline waker = outline_waker(&holders->activity, doing, sleep->waker_tid);
    uintptr_t key[] = {id, waker.kind, (uintptr_t)waker.comm, (uintptr_t)waker.stack.names};
    u32 index = intern_bytes(&holders->holder_keys, key, sizeof key);
    if (index == holders->holder_by_key.count) {
        vec_push(&holders->holder_by_key, lock->holders.count);
        vec_push(&lock->holders, (struct lock_holder){waker});
    }
    struct lock_holder *holder = &lock->holders.items[holders->holder_by_key.items[index]];
    holder->waker.tid = holder->waker.tid == waker.tid ? waker.tid : -1;
    return holder;
}

static void blame(struct holders *holders, struct lock_holder *holder,
                  const struct activity_entry *sleep, u64 since, u64 waiters)
{
    holder->waited += time_between(since, sleep->end) * waiters;
    if (waiters && holder->waker.kind == WAKER_THREAD)
        time_split_add(
            &holder->meanwhile, &holders->activity,
            (struct thread_stretch){sleep->waker_tid, since, sleep->end, waiters, EMPTY_STACK});
}

// Those that have waited since the release before are dealt with together.
static void release(struct holders *holders, struct held_lock *lock, struct lock_holder *holder,
                    const struct activity_entry *sleep)
{
    u64 waited_throughout = 0, now = MAX(sleep->end, lock->released_at);
    vec_each (waiter, &lock->waiters) {
        if (waiter->since == lock->released_at)
            waited_throughout++;
        else
            blame(holders, holder, sleep, waiter->since, 1);
        waiter->since = MAX(waiter->since, now);
    }
    blame(holders, holder, sleep, lock->released_at, waited_throughout);
    lock->released_at = now;
}

// A timer or another interrupt ends only its own sleep. A waker that is unknown may have been a
// holder, so the others' time until then is unknown too.
static void end_sleep(struct holders *holders, i32 tid, const struct activity_entry *sleep)
{
    struct futex_call *call = find_call(holders, tid);
    if (!call)
        return;
    struct held_lock *lock = &holders->locks.items[call->lock];
    if (call->counts && call->woken_at) { // it slept again in the same call
        u64 since = MAX(call->woken_at, time_between(sleep->length, sleep->end));
        lock->awake += since - call->woken_at;
        vec_push(&lock->waiters, (struct lock_waiter){tid, since});
    }
    enum waker_kind kind = activity_doing(&holders->activity, sleep->doing)->waker_kind;
    bool releases = kind == WAKER_THREAD || kind == WAKER_OUTSIDE || kind == WAKER_UNKNOWN;
    if (!call->counts && !(releases && lock->waiters.count))
        return;
    struct lock_holder *holder = holder_of(holders, call->lock, sleep);
    holder->wakes++;
    if (releases)
        release(holders, lock, holder, sleep);
    if (call->counts)
        blame(holders, holder, sleep, remove_waiter(lock, tid), 1);
    call->woken_at = sleep->end ?: 1;
}

// As in the table of waits, those that reach across lost events add no more time.
static void discount_all(struct holders *holders)
{
    vec_each (call, &holders->calls) {
        if (call->lock != NO_ID)
            holders->locks.items[call->lock].waiters.count = 0;
        call->counts = false;
    }
}

void holders_see(struct holders *holders, const struct moment *moment)
{
    const struct activity_entry *entry = activity_see(&holders->activity, moment);
    struct task_record task;
    if (entry && activity_doing(&holders->activity, entry->doing)->state == STATE_SLEEPING)
        end_sleep(holders, moment->sample.tid, entry);
    else if (moment->record.type == PERF_RECORD_LOST)
        discount_all(holders);
    else if ((moment->record.type == PERF_RECORD_FORK || moment->record.type == PERF_RECORD_EXIT) &&
             decode_task(holders->activity.stream->header, &moment->record, &task))
        abandon(holders, task.tid);
}

// ---- Results

static int most_waited_first(const void *left, const void *right)
{
    const struct lock_holder *a = left, *b = right;
    return COMPARE(b->waited, a->waited);
}

void holders_finish(struct holders *holders)
{
    vec_each (lock, &holders->locks) {
        vec_sort(&lock->holders, most_waited_first);
        lock->total = lock->awake;
        vec_each (holder, &lock->holders)
            lock->total += holder->waited;
    }
}

const struct held_lock *holders_find(const struct holders *holders, i32 pid, u64 address)
{
    u32 id = interner_find(&holders->lock_keys, (u64[]){(u32)pid, address}, 2 * sizeof(u64));
    return id == NO_ID ? NULL : &holders->locks.items[id];
}

void holders_deinit(struct holders *holders)
{
    vec_each (lock, &holders->locks) {
        vec_each (holder, &lock->holders)
            time_split_deinit(&holder->meanwhile);
        vec_free(&lock->holders);
        vec_free(&lock->waiters);
    }
    vec_free(&holders->locks);
    vec_free(&holders->calls);
    vec_free(&holders->holder_by_key);
    interner_deinit(&holders->lock_keys);
    interner_deinit(&holders->holder_keys);
    map_deinit(&holders->call_by_tid);
    activity_deinit(&holders->activity);
}
