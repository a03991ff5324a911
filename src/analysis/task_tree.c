#include "analysis/task_tree.h"

static u32 add_member(struct task_tree *task_tree, const struct thread *thread, u32 parent)
{
    u32 id = task_tree->members.count;
    vec_push(&task_tree->members,
             (struct task_node){thread->pid, thread->tid, .comm = thread->comm});
    struct task_node *members = task_tree->members.items, *elder = &members[parent];
    members[id].parent = parent;
    members[id].depth = elder->depth + 1;
    *(elder->last_child ? &members[elder->last_child].next_sibling : &elder->first_child) = id;
    elder->last_child = id;
    map_set(&task_tree->by_tid, (u32)thread->tid, id);
    return id;
}

// Finds or adds a thread, and brings its name up to date.
static u32 meet(struct task_tree *task_tree, const struct thread *thread)
{
    if (!thread || thread->tid < 0)
        return TASK_TREE_ROOT;
    u32 id = map_get(&task_tree->by_tid, (u32)thread->tid);
    if (id == NO_ID)
        return add_member(task_tree, thread, TASK_TREE_ROOT);
    task_tree->members.items[id].comm = thread->comm;
    return id;
}

struct task_tree_sink {
    struct sink sink;
    struct task_tree *task_tree;
    const struct stream *stream;
};

static struct error *meet_each(struct sink *sink, const struct moment *moments, size_t count)
{
    struct task_tree_sink *reader = container_of(sink, struct task_tree_sink, sink);
    struct task_tree *task_tree = reader->task_tree;
    const struct header *header = reader->stream->header;
    const struct tasks *tasks = &reader->stream->tasks;
    for (const struct moment *now = moments; now < moments + count; now++) {
        struct task_record task;
        struct comm_record comm;
        if (now->record.type == PERF_RECORD_SAMPLE)
            meet(task_tree, now->thread);
        else if (now->record.type == PERF_RECORD_COMM && decode_comm(header, &now->record, &comm))
            meet(task_tree, tasks_find(tasks, comm.tid));
        else if (now->record.type == PERF_RECORD_FORK && decode_task(header, &now->record, &task) &&
                 tasks_find(tasks, task.tid))
            add_member(task_tree, tasks_find(tasks, task.tid),
                       meet(task_tree, tasks_find(tasks, task.parent_tid)));
    }
    return NULL;
}

struct error *task_tree_read(struct task_tree *task_tree, struct stream *stream)
{
    vec_push(&task_tree->members, (struct task_node){.tid = -1});
    struct task_tree_sink reader = {
        {.records = meet_each, .takes = TAKES_OTHER_RECORDS}, task_tree, stream};
    return stream_run(stream, NULL, &reader.sink);
}

void task_tree_deinit(struct task_tree *task_tree)
{
    vec_free(&task_tree->members);
    map_deinit(&task_tree->by_tid);
}
