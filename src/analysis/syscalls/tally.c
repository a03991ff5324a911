#include "analysis/syscalls/tally.h"

void tally_deinit(struct syscall_tally *tally)
{
    vec_each (thread, &tally->threads) {
        vec_each (call, &thread->calls) {
            vec_free(&call->by_errno);
            distribution_deinit(&call->times);
        }
        vec_free(&thread->calls);
        map_deinit(&thread->by_call);
    }
    vec_free(&tally->threads);
    map_deinit(&tally->by_key);
}

static u64 key_of(const struct syscall_tally *tally, i32 tid, const char *cgroup)
{
    return tally->mode == TALLY_BY_THREAD   ? (u32)tid
           : tally->mode == TALLY_BY_CGROUP ? (uintptr_t)cgroup
                                            : 0;
}

struct thread_tally *tally_find(const struct syscall_tally *tally, i32 tid, const char *cgroup)
{
    u32 id = map_get(&tally->by_key, key_of(tally, tid, cgroup));
    return id == NO_ID ? NULL : &tally->threads.items[id];
}

struct thread_tally *tally_thread(struct syscall_tally *tally, i32 pid, i32 tid, const char *comm,
                                  const char *cgroup)
{
    u32 id = map_intern(&tally->by_key, key_of(tally, tid, cgroup), tally->threads.count);
    if (tally->mode != TALLY_BY_THREAD) {
        pid = tid = -1;
        comm = tally->mode == TALLY_TOTAL ? "total" : cgroup ?: "[unknown]";
    }
    if (id == tally->threads.count)
        vec_push(&tally->threads, (struct thread_tally){pid, tid});
    tally->threads.items[id].comm = comm;
    return &tally->threads.items[id];
}

void tally_retire(struct syscall_tally *tally, i32 tid)
{
    if (tally->mode == TALLY_BY_THREAD)
        map_remove(&tally->by_key, (u32)tid);
}

static void count_failure(struct call_tally *sum, u32 number)
{
    sum->failures++;
    size_t after = vec_upper_bound(&sum->by_errno, number, number);
    if (after && sum->by_errno.items[after - 1].number == number) {
        sum->by_errno.items[after - 1].count++;
        return;
    }
    vec_push(&sum->by_errno, (struct errno_count){0});
    struct errno_count *place = &sum->by_errno.items[after];
    memmove(place + 1, place, (sum->by_errno.count - 1 - after) * sizeof *place);
    *place = (struct errno_count){number, 1};
}

void tally_call(struct syscall_tally *tally, const struct call *call)
{
    struct thread_tally *thread =
        tally_thread(tally, call->pid, call->tid, call->comm, call->cgroup);
    thread->events += call->has_entered + 1;
    u32 id =
        map_intern(&thread->by_call, pair_key(call->narrow, call->number), thread->calls.count);
    if (id == thread->calls.count)
        vec_push(&thread->calls, (struct call_tally){call->signature, call->number});
    struct call_tally *sum = &thread->calls.items[id];
    sum->calls++;
    if (call_failed(call))
        count_failure(sum, -call_result(call));
    if (call_is_timed(call)) {
        u64 duration = call->returned - call->entered;
        distribution_add(&sum->times, duration);
        series_add(&sum->spread, (double)duration);
    }
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_tally *a = left, *b = right;
    return COMPARE(a->events, b->events) ?: COMPARE(a->tid, b->tid) ?: strcmp(a->comm, b->comm);
}

static int compare_calls(const void *left, const void *right)
{
    const struct call_tally *a = left, *b = right;
    return COMPARE(b->times.total, a->times.total) ?: COMPARE(a->number, b->number);
}

void tally_sort(struct syscall_tally *tally)
{
    vec_sort(&tally->threads, compare_threads);
    vec_each (thread, &tally->threads)
        vec_sort(&thread->calls, compare_calls);
}
