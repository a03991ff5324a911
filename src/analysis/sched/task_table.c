#include "analysis/sched/task_table.h"

enum {
    TIDS_MAX = 1 << 22
};

struct sched_task *add_task(struct scheduler *scheduler, i32 tid)
{
    if (!scheduler->free_slots.count) {
        vec_push(&scheduler->free_slots, scheduler->tasks.count);
        vec_push(&scheduler->tasks, xmalloc(sizeof(struct sched_task)));
    }
    u32 slot = vec_pop(&scheduler->free_slots);
    struct sched_task *task = scheduler->tasks.items[slot];
    *task = (struct sched_task){
        .slot = slot,
        .tid = tid,
        .pid = tid ? -1 : 0,
        .parent = -1,
        .comm = tid ? "" : "swapper",
        .cpu = tid ? -1 : scheduler->cpu,
        .priority = -1,
        .since = scheduler->first,
        .wait = UNKNOWN_TIME,
        .delay = UNKNOWN_TIME,
        .alive = true,
    };
    if (tid > 0 && tid < TIDS_MAX) {
        vec_extend(&scheduler->used_tids, tid / 64 + 1, 0);
        u64 *word = &scheduler->used_tids.items[tid / 64], bit = UINT64_C(1) << tid % 64;
        scheduler->flaws.reused_tids += (*word & bit) != 0;
        *word |= bit;
    }
    if (tid)
        map_set(&scheduler->by_tid, (u32)tid, slot);
    return task;
}

void adopt(struct scheduler *scheduler, struct sched_task *task, const struct thread *thread)
{
    task->pid = thread->pid;
    task->parent = (i32)map_get(&scheduler->parents, (u32)task->tid);
    if (thread->named)
        task->comm = thread->comm;
}

// Tracepoints have the ids of the outermost PID namespace, and the stream those of its recorder's.
// So the stream's thread, whose name may be longer, is believed only if the names agree.
void rename_task(struct scheduler *scheduler, struct sched_task *task, struct bytes comm)
{
    struct tasks *threads = &scheduler->stream->tasks;
    memset(task->traced_comm, 0, COMM_SIZE);
    memcpy(task->traced_comm, comm.at, comm.left);
    task->comm = intern_text(&threads->comms, task->traced_comm);
    const struct thread *thread = tasks_find(threads, task->tid);
    if (thread && thread->named && starts_with(thread->comm, task->comm))
        adopt(scheduler, task, thread);
}

struct sched_task *scheduler_current(struct scheduler *scheduler, const struct traced *event,
                                     i32 tid)
{
    struct sched_task *task = find_task(scheduler, tid);
    const struct thread *thread = event->moment->thread;
    if (tid && thread->tid == tid && (task->pid < 0 || task->comm != thread->comm))
        adopt(scheduler, task, thread);
    else if (!*task->comm)
        task->comm = thread->comm;
    return task;
}
