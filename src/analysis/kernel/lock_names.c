// What locks, and the functions that take them, are called.
#include "analysis/kernel/locks.h"

#include "analysis/library_call.h"

// The flags of lock:contention_begin.
enum {
    SPIN = 1 << 0,
    READ = 1 << 1,
    WRITE = 1 << 2,
    REAL_TIME = 1 << 3,
    PER_CPU = 1 << 4,
    MUTEX = 1 << 5,
};

static const struct {
    u64 flags;
    const char *name;
} types[] = {
    {0, "semaphore"},
    {SPIN, "spinlock"},
    {SPIN | READ, "rwlock:R"},
    {SPIN | WRITE, "rwlock:W"},
    {READ, "rwsem:R"},
    {WRITE, "rwsem:W"},
    {REAL_TIME, "rt-mutex"},
    {REAL_TIME | READ, "rwlock-rt:R"},
    {REAL_TIME | WRITE, "rwlock-rt:W"},
    {PER_CPU | READ, "pcpu-sem:R"},
    {PER_CPU | WRITE, "pcpu-sem:W"},
    {MUTEX, "mutex"},
    {MUTEX | SPIN, "mutex"},
};

const char *const locking_functions[] = {
    "raw_spin_",    "raw_read_",      "raw_write_",   "do_raw_",
    "queued_",      "native_queued_", "pv_queued_",   "resilient_queued_",
    "mutex_",       "ww_mutex_",      "rt_mutex_",    "rt_spin_",
    "rt_read_",     "rt_write_",      "rtlock_",      "rwbase_",
    "rwsem_",       "down",           "percpu_down_", "percpu_rwsem_",
    "lock_acquire", "lock_contended", NULL,
};

const char *lock_type_name(u64 flags)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (types[i].flags == flags)
            return types[i].name;
    return "unknown";
}

bool lock_type_is(const char *type, const char *wanted)
{
    return starts_with(type, wanted) && (!type[strlen(wanted)] || type[strlen(wanted)] == ':');
}

struct error *check_lock_types(const string_vec *wanted)
{
    vec_each (name, wanted) {
        size_t i = 0;
        while (i < ARRAY_SIZE(types) && !lock_type_is(types[i].name, *name))
            i++;
        if (i == ARRAY_SIZE(types))
            return error_remedy(error_new("there is no type of lock '%s'", *name),
                                "Choose from: spinlock, mutex, rt-mutex, semaphore; and rwsem, "
                                "rwlock, rwlock-rt or pcpu-sem, with :R, :W or neither.");
    }
    return NULL;
}

// ---- In programs

u32 user_stack_of(struct locks *locks, const struct moment *moment)
{
    stream_callchain(locks->stream, moment, &locks->callchain);
    return stacks_intern_callchain(&locks->user_stacks, &locks->callchain,
                                   (struct stack_cut){locks->truncated, .user_only = true});
}

void describe_user_stack(struct locks *locks, struct lock_row *row)
{
    scoped(library_call_deinit) struct library_call call;
    library_call_init(&call, &locks->stream->frames, &locks->user_stacks, row->stack);
    const char *caller =
        call.in_library < call.names.count ? call.names.items[call.in_library] : NULL;
    row->type = intern_text(&locks->texts, call.called ?: "futex");
    row->caller =
        intern_text(&locks->texts, caller && !streq(caller, "[truncated]") ? caller : "[unknown]");
}

void locks_stack(struct locks *locks, const struct lock_row *row, string_vec *frames)
{
    if (locks->source == LOCKS_FUTEX) {
        scoped(library_call_deinit) struct library_call call;
        library_call_init(&call, &locks->stream->frames, &locks->user_stacks, row->stack);
        vec_each (name, &call.names)
            vec_push(frames, take(*name));
        return;
    }
    const struct caller *caller = &locks->callers.list.items[row->stack];
    for (size_t i = 0; i < caller->depth; i++)
        vec_push(frames,
                 xstrdup(name_kernel_place(locks->stream, &locks->texts, caller->stack[i], "0x")));
}
