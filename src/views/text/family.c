#include "views/text/family.h"

#include "views/escape.h"

enum {
    ROOT = 0, // which is nobody's child or sibling, so it also ends those lists
    INDENT_MOST = 100,
};

static u32 add_member(struct family *family, const struct thread *thread, u32 parent)
{
    u32 id = family->members.count;
    vec_push(&family->members, (struct relative){thread->pid, thread->tid, .comm = thread->comm});
    struct relative *members = family->members.items, *elder = &members[parent];
    members[id].parent = parent;
    members[id].depth = elder->depth + 1;
    *(elder->last_child ? &members[elder->last_child].next_sibling : &elder->first_child) = id;
    elder->last_child = id;
    map_set(&family->by_tid, (u32)thread->tid, id);
    return id;
}

// Finds or adds a thread, and brings its name up to date.
static u32 meet(struct family *family, const struct thread *thread)
{
    if (!thread || thread->tid < 0)
        return ROOT;
    u32 id = map_get(&family->by_tid, (u32)thread->tid);
    if (id == NO_ID)
        return add_member(family, thread, ROOT);
    family->members.items[id].comm = thread->comm;
    return id;
}

struct family_sink {
    struct sink sink;
    struct family *family;
    const struct stream *stream;
};

static struct error *meet_each(struct sink *sink, const struct moment *moments, size_t count)
{
    struct family_sink *reader = container_of(sink, struct family_sink, sink);
    struct family *family = reader->family;
    const struct header *header = reader->stream->header;
    const struct tasks *tasks = &reader->stream->tasks;
    for (const struct moment *now = moments; now < moments + count; now++) {
        struct task_record task;
        struct comm_record comm;
        if (now->record.type == PERF_RECORD_SAMPLE)
            meet(family, now->thread);
        else if (now->record.type == PERF_RECORD_COMM && decode_comm(header, &now->record, &comm))
            meet(family, tasks_find(tasks, comm.tid));
        else if (now->record.type == PERF_RECORD_FORK && decode_task(header, &now->record, &task) &&
                 tasks_find(tasks, task.tid))
            add_member(family, tasks_find(tasks, task.tid),
                       meet(family, tasks_find(tasks, task.parent_tid)));
    }
    return NULL;
}

struct error *family_read(struct family *family, struct stream *stream)
{
    vec_push(&family->members, (struct relative){.tid = -1});
    struct family_sink reader = {
        {.records = meet_each, .takes = TAKES_OTHER_RECORDS}, family, stream};
    return stream_run(stream, NULL, &reader.sink);
}

void family_deinit(struct family *family)
{
    vec_free(&family->members);
    map_deinit(&family->by_tid);
}

// Depth first.
static u32 member_after(const struct relative *members, u32 id)
{
    if (members[id].first_child)
        return members[id].first_child;
    while (id != ROOT && !members[id].next_sibling)
        id = members[id].parent;
    return members[id].next_sibling;
}

void print_family(struct output *out, const struct family *family)
{
    const struct relative *members = family->members.items;
    put_text(&out->text, "#      pid      tid     ppid  comm\n");
    for (u32 id = ROOT; (id = member_after(members, id)) != ROOT;) {
        const struct relative *member = &members[id];
        put_format(&out->text, "  %8d %8d %8d |", member->pid, member->tid,
                   members[member->parent].tid);
        put_repeated(&out->text, ' ', MIN(member->depth - 1, INDENT_MOST));
        put_printable(&out->text, member->comm);
        put_char(&out->text, '\n');
        output_drain(out);
    }
}
