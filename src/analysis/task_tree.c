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

// It replaces those that start within it.
static void add_mapping(struct task_tree *task_tree, struct task_node *process,
                        const struct mapping_record *record)
{
    struct task_mapping added = {record->start,    record->start + record->size,
                                 record->offset,   record->inode,
                                 record->build_id, record->protection,
                                 record->flags,    intern_text(&task_tree->paths, record->path)};
    size_t kept = 0, place = 0;
    vec_each (old, &process->mappings) {
        if (old->start < added.start && ++place)
            old->end = MIN(old->end, added.start);
        if (old->start < added.start || old->start >= added.end)
            process->mappings.items[kept++] = *old;
    }
    process->mappings.count = kept;
    vec_push(&process->mappings, added);
    struct task_mapping *at = process->mappings.items + place;
    memmove(at + 1, at, (kept - place) * sizeof *at);
    *at = added;
}

static struct task_node *process_node(struct task_tree *task_tree, i32 pid)
{
    u32 id = map_get(&task_tree->by_tid, (u32)pid);
    return id == NO_ID ? NULL : &task_tree->members.items[id];
}

static void follow_mappings(struct task_tree *task_tree, const struct header *header,
                            const struct record *record)
{
    struct mapping_record mapping;
    struct comm_record comm;
    struct task_record task;
    struct task_node *process, *parent;
    if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
        decode_mapping(header, record, &mapping) &&
        (process = process_node(task_tree, mapping.pid)))
        add_mapping(task_tree, process, &mapping);
    else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC &&
             decode_comm(header, record, &comm) && (process = process_node(task_tree, comm.pid)))
        process->mappings.count = 0;
    else if (record->type == PERF_RECORD_FORK && decode_task(header, record, &task) &&
             task.pid != task.parent_pid && (process = process_node(task_tree, task.pid)) &&
             (parent = process_node(task_tree, task.parent_pid)) && !process->mappings.count)
        vec_each (inherited, &parent->mappings)
            vec_push(&process->mappings, *inherited);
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
        if (task_tree->keeps_mappings)
            follow_mappings(task_tree, header, &now->record);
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
    vec_each (member, &task_tree->members)
        vec_free(&member->mappings);
    interner_deinit(&task_tree->paths);
    vec_free(&task_tree->members);
    map_deinit(&task_tree->by_tid);
}
