#include "analysis/syscalls/descriptors.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"

#include <limits.h>
#include <unistd.h>

enum {
    DESCRIPTORS_MAX = 1 << 16,
    STANDARD_STREAMS = 3,
};

static void forget(struct descriptor_table *table, u64 first, u64 last)
{
    for (u64 fd = first; fd <= last && fd < table->by_number.count; fd++)
        free(take(table->by_number.items[fd].name));
}

void descriptors_exit(struct descriptors *all, i32 pid)
{
    u32 id = map_get(&all->by_pid, (u32)pid);
    if (id == NO_ID)
        return;
    struct descriptor_table *table = &all->tables.items[id];
    forget(table, 0, DESCRIPTORS_MAX);
    vec_free(&table->by_number);
    *table = vec_pop(&all->tables);
    map_set(&all->by_pid, (u32)table->pid, id);
    map_remove(&all->by_pid, (u32)pid);
}

void descriptors_deinit(struct descriptors *all)
{
    while (all->tables.count)
        descriptors_exit(all, all->tables.items[0].pid);
    vec_free(&all->tables);
    map_deinit(&all->by_pid);
}

static struct descriptor_table *table_of(struct descriptors *all, i32 pid)
{
    u32 id = map_intern(&all->by_pid, (u32)pid, all->tables.count);
    return id < all->tables.count ? &all->tables.items[id]
                                  : vec_push(&all->tables, (struct descriptor_table){pid});
}

// NULL for a number that we do not follow.
static struct descriptor *slot(struct descriptor_table *table, u32 fd)
{
    if (fd >= DESCRIPTORS_MAX)
        return NULL;
    vec_extend(&table->by_number, fd + 1, 0);
    return &table->by_number.items[fd];
}

// `time` is that of the call which asks. A lookup that failed is not repeated for earlier calls.
static const struct descriptor *look_up(struct descriptors *all, i32 pid, u32 fd, u64 time)
{
    struct descriptor *descriptor = slot(table_of(all, pid), fd);
    if (!descriptor || descriptor->name || time < descriptor->since)
        return descriptor;
    char name[PATH_MAX];
    autofree char *link = xasprintf("/proc/%d/fd/%u", pid, fd);
    ssize_t size = readlink(link, name, sizeof name);
    *descriptor = (struct descriptor){size > 0 ? xstrndup(name, size) : NULL, clock_now()};
    all->lookups += size > 0;
    return descriptor;
}

void descriptors_survey(struct descriptors *all, i32 pid)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "/proc/%d/fd", pid);
    int fd;
    vec_each (name, &names)
        if (parse_int(*name, &fd))
            look_up(all, pid, fd, 0);
}

static struct descriptor copy_of(struct descriptor original, u64 time)
{
    return original.name && original.since <= time
               ? (struct descriptor){xstrdup(original.name), original.since}
               : (struct descriptor){0};
}

void descriptors_fork(struct descriptors *all, i32 parent, i32 child, u64 time)
{
    descriptors_exit(all, child);
    struct descriptor_table copy = {child};
    const struct descriptor_table *original = table_of(all, parent);
    vec_each (descriptor, &original->by_number)
        vec_push(&copy.by_number, copy_of(*descriptor, time));
    *table_of(all, child) = copy;
}

static void put_clip(struct buffer *clips, u32 fd, const struct descriptor *descriptor, u64 time)
{
    if (!descriptor || !descriptor->name || time < descriptor->since)
        return;
    struct clip head = {fd, strlen(descriptor->name), CLIP_NAMED};
    put_bytes(clips, &head, sizeof head);
    put_text(clips, descriptor->name);
}

void descriptors_enter(struct descriptors *all, const struct call *call, struct buffer *clips)
{
    for (size_t i = 0; i < ARGUMENTS_MAX && call->signature->arguments[i].name; i++) {
        u32 fd = call->values[i];
        if (syscall_types[call->signature->arguments[i].type].form == FORM_DESCRIPTOR)
            put_clip(clips, fd, look_up(all, call->pid, fd, call->entered), call->entered);
    }
}

void descriptors_return(struct descriptors *all, const struct call *call, struct buffer *clips)
{
    const u32 classes = call->signature->classes, fd = call->values[0], result = call_result(call);
    if (!(classes & (CLASS_CLOSES | CLASS_EXECUTES | CLASS_DUPLICATES)))
        return;
    struct descriptor_table *table = table_of(all, call->pid);
    if (classes & CLASS_EXECUTES) { // which of the others were to be closed is not known
        if (!call_failed(call))
            forget(table, STANDARD_STREAMS, DESCRIPTORS_MAX);
    } else if (!call->has_arguments) {
        forget(table, 0, DESCRIPTORS_MAX);
    } else if (classes & CLASS_CLOSES) {
        forget(table, fd, call->signature->arguments[1].name ? (u32)call->values[1] : fd);
    } else if (!call_failed(call) && call_type(call, RESULT) == TYPE_FD && slot(table, result)) {
        struct descriptor copy =
            slot(table, fd) ? copy_of(*slot(table, fd), call->entered) : (struct descriptor){0};
        forget(table, result, result);
        *slot(table, result) = copy;
        put_clip(clips, result, &copy, call->entered);
    }
}
