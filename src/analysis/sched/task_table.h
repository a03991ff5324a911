// Finds the scheduler's tasks by tid, and names them. Only scheduler.c uses this.
#pragma once

#include "analysis/sched/scheduler.h"

struct sched_task *add_task(struct scheduler *scheduler, i32 tid);
// Takes the process, the parent and the name from the stream's thread.
void adopt(struct scheduler *scheduler, struct sched_task *task, const struct thread *thread);
void rename_task(struct scheduler *scheduler, struct sched_task *task, struct bytes comm);

static inline struct sched_task *find_task(struct scheduler *scheduler, i32 tid)
{
    if (tid == 0) {
        struct sched_cpu *cpu = &scheduler->cpus.items[scheduler->cpu];
        return cpu->idle = cpu->idle ?: add_task(scheduler, 0);
    }
    u32 slot = map_get(&scheduler->by_tid, (u32)tid);
    return slot == NO_ID ? add_task(scheduler, tid) : scheduler->tasks.items[slot];
}

// The task that two fields name: its tid, and then its comm.
static inline struct sched_task *named_task(struct scheduler *scheduler, const struct traced *event,
                                            size_t field)
{
    struct sched_task *task = find_task(scheduler, (i32)event->values[field]);
    const struct trace_field *name = event->fields[field + 1];
    if (task->tid == 0 ||
        (name && name->size == COMM_SIZE && name->place == TRACE_FIXED &&
         memcmp(task->traced_comm, event->moment->sample.raw.at + name->offset, COMM_SIZE) == 0))
        return task;
    struct bytes comm = traced_text(event, field + 1);
    comm.left = MIN(comm.left, COMM_SIZE - 1);
    if (comm.left &&
        (task->traced_comm[comm.left] || memcmp(task->traced_comm, comm.at, comm.left) != 0))
        rename_task(scheduler, task, comm);
    return task;
}
