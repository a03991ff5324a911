#include "analysis/kernel/locks.h"

#include "capture/lock_owners.h"
#include "stream/shaping.h"
#include "symbols/kernel/kernel.h"

#include <linux/futex.h>

enum {
    ATTEMPTS_MAX = 64, // by one thread at once; the oldest must have lost its end
    LOCK_IS_MUTEX = 1 << 5,
    LOCKDEP_TRIED = 1 << 0,
    LOCKDEP_READ = 1 << 1,
    FUTEX_LOCK_PI_2 = 13,
};

// ---- Rows

static const char *variable_at(struct locks *locks, u64 address)
{
    u32 id = map_get(&locks->name_by_address, address);
    if (id == NO_ID) {
        autofree char *name =
            kernel_name_variable(&locks->stream->images, &locks->variables, address);
        if (!name)
            return NULL;
        map_set(&locks->name_by_address, address, id = intern(&locks->texts, name));
    }
    return interned(&locks->texts, id);
}

static bool passes_filters(struct locks *locks, const struct lock_row *row)
{
    const struct lock_request *request = locks->request;
    bool by_type = !request->types.count, by_lock = !request->locks.count,
         by_stack = !request->functions.count;
    vec_each (type, &request->types)
        by_type |= lock_type_is(row->type ?: "futex", *type);
    vec_each (lock, &request->locks) {
        char *end;
        by_lock |=
            (strtoull(*lock, &end, 16) == row->address && !*end) || streq(*lock, row->name ?: "");
    }
    scoped(string_vec_free) string_vec frames = {0};
    if (!by_stack)
        locks_stack(locks, row, &frames);
    vec_each (frame, &frames)
        vec_each (function, &request->functions)
            by_stack |= strstr(*frame, *function) != NULL;
    return by_type && by_lock && by_stack;
}

// Texts are interned, so their addresses stand for them. A futex's is only its process's.
static u32 group_of(struct locks *locks, const struct lock_row *row)
{
    enum lock_grouping grouping = locks->request->grouping;
    bool is_futex = locks->source == LOCKS_FUTEX;
    struct {
        u64 address, pid, tid, stack;
        const char *name, *type, *caller;
    } key = {0};
    if (grouping == BY_THREAD) {
        key.tid = (u32)row->tid;
    } else if (grouping == BY_OWNER) {
        key.tid = (u32)row->tid;
        key.name = row->tid < 0 ? row->comm : NULL;
    } else if (grouping == BY_CGROUP) {
        key.name = row->cgroup;
    } else if (grouping == BY_CLASS && row->name) {
        key.name = row->name;
    } else if (grouping == BY_LOCK || is_futex) {
        key.address = row->address;
        key.pid = is_futex ? (u32)row->pid : 0;
        key.stack = grouping == BY_LOCK ? 0 : row->stack;
    } else {
        key.type = row->type;
        key.caller = row->caller;
        key.stack = grouping == BY_STACK ? row->stack : 0;
    }
    u32 id = intern_bytes(&locks->groups, &key, sizeof key);
    if (id == locks->rows.count)
        vec_push(&locks->rows, *row);
    return id;
}

static void name_row(struct locks *locks, struct lock_row *row)
{
    if (locks->source == LOCKS_FUTEX) {
        describe_user_stack(locks, row);
        return;
    }
    row->caller = callers_name(&locks->callers, row->stack)->place;
    if (!row->name && (locks->request->grouping <= BY_CLASS || locks->request->locks.count))
        row->name = variable_at(locks, row->address);
}

static u32 stack_of(struct locks *locks, const struct moment *moment)
{
    return locks->source == LOCKS_FUTEX ? user_stack_of(locks, moment)
                                        : callers_find(&locks->callers, &moment->sample);
}

// The task that a wait is put down to: the waiter, or else the lock's owner.
static void choose_task(struct locks *locks, const struct moment *moment, struct lock_row *row)
{
    const struct sample *sample = &moment->sample;
    row->pid = sample->pid;
    row->tid = sample->tid;
    row->comm = moment->thread->comm;
    if (locks->request->grouping == BY_CGROUP) {
        const char *cgroup = moment_cgroup(locks->stream, moment);
        row->cgroup = intern_text(&locks->texts, cgroup ?: sample->tid ? "[unknown]" : "/");
    } else if (locks->request->grouping == BY_OWNER) {
        struct lock_owner owner =
            lock_owner_at(locks->request->owners, sample->time, sample->cpu, row->address);
        row->tid = MAX(owner.tid, -1);
        row->comm = intern_text(&locks->texts, owner.tid == OWNER_UNKNOWN   ? "Unknown"
                                               : owner.tid == OWNER_READERS ? "[readers]"
                                                                            : owner.comm);
    }
}

// The row that an event counts towards, or NO_ID. `name` is lockdep's, or empty.
static u32 row_of(struct locks *locks, const struct moment *moment, u64 address, const char *type,
                  struct bytes name)
{
    const struct lock_request *request = locks->request;
    enum lock_grouping grouping = request->grouping;
    bool is_futex = locks->source == LOCKS_FUTEX;
    bool by_thread = grouping == BY_THREAD || grouping == BY_OWNER;
    bool address_matters = is_futex || grouping <= BY_CLASS || request->locks.count;
    // Where they do not choose the row, names can load while the recording is read.
    bool names_matter = (grouping != BY_LOCK && grouping != BY_CGROUP && !by_thread) ||
                        request->locks.count || request->functions.count;
    struct lock_row row = {
        .address = address, .type = type, .stack = names_matter ? stack_of(locks, moment) : 0};
    choose_task(locks, moment, &row);
    u64 key[] = {address_matters ? address : 0, (uintptr_t)type,
                 pair_key(row.stack, by_thread  ? row.tid
                                     : is_futex ? row.pid
                                                : 0),
                 (uintptr_t)(grouping == BY_OWNER ? row.comm : row.cgroup)};
    u32 id = intern_bytes(&locks->keys, key, sizeof key);
    if (likely(id < locks->row_by_key.count))
        return locks->row_by_key.items[id];

    if (name.left)
        row.name = interned(&locks->texts, intern_bytes(&locks->texts, name.at, name.left));
    if (!names_matter)
        row.stack = stack_of(locks, moment);
    else
        name_row(locks, &row);
    return *vec_push(&locks->row_by_key,
                     passes_filters(locks, &row) ? group_of(locks, &row) : NO_ID);
}

// ---- Attempts

// Every CPU's idle task is thread 0.
static struct lock_thread *thread_of(struct locks *locks, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    u32 index =
        map_intern(&locks->thread_by_key, pair_key(sample->tid > 0 ? 0 : sample->cpu, sample->tid),
                   locks->threads.count);
    vec_extend(&locks->threads, (size_t)index + 1, 0);
    struct lock_thread *thread = &locks->threads.items[index];
    thread->tid = sample->tid;
    thread->comm = moment->thread->comm;
    return thread;
}

static struct attempt *find_attempt(const struct lock_thread *thread, u64 address)
{
    vec_each (attempt, &thread->attempts)
        if (attempt->address == address)
            return attempt;
    return NULL;
}

static void drop_attempt(struct lock_thread *thread, struct attempt *attempt)
{
    memmove(attempt, attempt + 1, (vec_last(&thread->attempts) - attempt) * sizeof *attempt);
    thread->attempts.count--;
}

// An earlier attempt on the same lock has lost its end.
static struct attempt *begin_attempt(struct locks *locks, struct lock_thread *thread, u64 address,
                                     u32 row)
{
    struct attempt *stale = thread->attempts.count == ATTEMPTS_MAX ? thread->attempts.items
                                                                   : find_attempt(thread, address);
    if (stale) {
        locks->flaws.unfinished += stale->since && stale->row != NO_ID;
        drop_attempt(thread, stale);
    }
    return vec_push(&thread->attempts, (struct attempt){address, 0, row});
}

static void begin_wait(struct locks *locks, struct attempt *attempt, const struct moment *moment)
{
    attempt->since = moment->sample.time ?: 1;
    if (attempt->row != NO_ID)
        locks->rows.items[attempt->row].contended++;
}

static void end_attempt(struct locks *locks, struct lock_thread *thread, struct attempt *attempt,
                        u64 now)
{
    struct attempt ended = *attempt;
    drop_attempt(thread, attempt);
    if (ended.row == NO_ID)
        return;
    struct lock_row *row = &locks->rows.items[ended.row];
    row->acquired += !ended.is_counted;
    row->comm = locks->request->grouping == BY_THREAD ? thread->comm : row->comm;
    if (ended.since && (ended.since < locks->lost_at || now < ended.since)) {
        locks->flaws.dropped++;
    } else if (ended.since) {
        u64 wait = now - ended.since;
        row->least = row->measured++ ? MIN(row->least, wait) : wait;
        row->most = MAX(row->most, wait);
        row->total += wait;
    }
}

// ---- Events

enum {
    ADDRESS,
    FLAGS,
    NAME
};

static void prepare_for_futexes(struct locks *locks)
{
    locks->stream->frames.detail.lines = true; // see library_call_init()
    locks->has_holders = locks->request->holders && header_has_wakers(locks->stream->header);
}

// The source is settled at the first sample, by when a pipe has named its events too.
static bool reads(struct locks *locks, enum lock_source source)
{
    if (unlikely(!locks->has_source)) {
        bool has_lockdep = stream_find_tracepoint(locks->stream, LOCKDEP_EVENT);
        bool has_waits = stream_find_tracepoint(locks->stream, CONTENTION_EVENT);
        bool only_futexes =
            !has_lockdep && !has_waits && stream_find_tracepoint(locks->stream, FUTEX_EVENT);
        locks->source = locks->request->futexes || only_futexes ? LOCKS_FUTEX
                        : has_lockdep && (locks->request->acquisitions || !has_waits)
                            ? LOCKS_LOCKDEP
                            : LOCKS_CONTENDED;
        locks->has_source = true;
        if (locks->source == LOCKS_FUTEX)
            prepare_for_futexes(locks);
    }
    return locks->source == source;
}

static void on_contention(void *context, const struct traced *event)
{
    struct locks *locks = context;
    if (!reads(locks, LOCKS_CONTENDED))
        return;
    struct lock_thread *thread = thread_of(locks, event->moment);
    u64 address = event->values[ADDRESS], flags = event->values[FLAGS];
    if (flags & LOCK_IS_MUTEX && find_attempt(thread, address))
        return; // it has gone from spinning to sleeping, or back
    u32 row = row_of(locks, event->moment, address, lock_type_name(flags), (struct bytes){0});
    begin_wait(locks, begin_attempt(locks, thread, address, row), event->moment);
}

static void on_contention_end(void *context, const struct traced *event)
{
    struct locks *locks = context;
    if (!reads(locks, LOCKS_CONTENDED))
        return;
    struct lock_thread *thread = thread_of(locks, event->moment);
    struct attempt *attempt = find_attempt(thread, event->values[ADDRESS]);
    if (attempt)
        end_attempt(locks, thread, attempt, event->moment->sample.time);
    else
        locks->flaws.unstarted++;
}

// Lockdep may say no more of a lock that is only tried or read, so those count at once.
static void on_acquire(void *context, const struct traced *event)
{
    struct locks *locks = context;
    if (!reads(locks, LOCKS_LOCKDEP))
        return;
    struct lock_thread *thread = thread_of(locks, event->moment);
    u64 address = event->values[ADDRESS], flags = event->values[FLAGS];
    u32 row = row_of(locks, event->moment, address, flags & LOCKDEP_READ ? "read" : "write",
                     traced_text(event, NAME));
    struct attempt *attempt = begin_attempt(locks, thread, address, row);
    if ((attempt->is_counted = flags & (LOCKDEP_TRIED | LOCKDEP_READ)) && row != NO_ID)
        locks->rows.items[row].acquired++;
}

// NULL if its start was not recorded.
static struct attempt *lockdep_attempt(struct locks *locks, const struct traced *event)
{
    return reads(locks, LOCKS_LOCKDEP)
               ? find_attempt(thread_of(locks, event->moment), event->values[ADDRESS])
               : NULL;
}

static void on_lock_contended(void *locks, const struct traced *event)
{
    struct attempt *attempt = lockdep_attempt(locks, event);
    if (attempt)
        begin_wait(locks, attempt, event->moment);
}

static void on_lock_acquired(void *locks, const struct traced *event)
{
    struct attempt *attempt = lockdep_attempt(locks, event);
    if (attempt)
        end_attempt(locks, thread_of(locks, event->moment), attempt, event->moment->sample.time);
}

static void on_lock_release(void *locks, const struct traced *event)
{
    struct attempt *attempt = lockdep_attempt(locks, event);
    if (attempt)
        drop_attempt(thread_of(locks, event->moment), attempt);
}

bool futex_operation_waits(u64 operation)
{
    u32 command = (u32)operation & (u32)FUTEX_CMD_MASK;
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ||
           command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_LOCK_PI ||
           command == FUTEX_LOCK_PI_2;
}

// A thread is in one system call at a time, and its end has no address, so the attempt's is 0.
static void on_futex(void *context, const struct traced *event)
{
    struct locks *locks = context;
    if (!reads(locks, LOCKS_FUTEX) || !futex_operation_waits(event->values[FLAGS]))
        return;
    u32 row = row_of(locks, event->moment, event->values[ADDRESS], NULL, (struct bytes){0});
    begin_wait(locks, begin_attempt(locks, thread_of(locks, event->moment), 0, row), event->moment);
    if (locks->has_holders)
        holders_begin_wait(&locks->holders, &event->moment->sample, event->values[ADDRESS],
                           row != NO_ID);
}

static void on_futex_end(void *context, const struct traced *event)
{
    struct locks *locks = context;
    struct lock_thread *thread = reads(locks, LOCKS_FUTEX) ? thread_of(locks, event->moment) : NULL;
    if (thread && thread->attempts.count)
        end_attempt(locks, thread, thread->attempts.items, event->moment->sample.time);
    if (locks->has_holders)
        holders_end_wait(&locks->holders, &event->moment->sample);
}

static void on_other_sample(void *context, const struct moment *moment)
{
    struct locks *locks = context;
    if (reads(locks, LOCKS_FUTEX) && locks->has_holders)
        holders_see(&locks->holders, moment);
}

static void abandon_attempts(struct locks *locks, struct lock_thread *thread)
{
    vec_each (attempt, &thread->attempts)
        locks->flaws.unfinished += attempt->since && attempt->row != NO_ID;
    vec_free(&thread->attempts);
}

static void on_record(void *context, const struct moment *moment)
{
    struct locks *locks = context;
    struct task_record task;
    if (locks->has_holders)
        holders_see(&locks->holders, moment);
    if (moment->record.type == PERF_RECORD_LOST) {
        locks->lost_at = MAX(locks->lost_at, moment->sample.time);
    } else if (moment->record.type == PERF_RECORD_FORK &&
               decode_task(locks->stream->header, &moment->record, &task)) {
        u32 namesake = map_get(&locks->thread_by_key, (u32)task.tid);
        if (namesake != NO_ID)
            abandon_attempts(locks, &locks->threads.items[namesake]);
    }
}

static struct error *take_owners(struct sink *sink, const struct tick *tick)
{
    struct locks *locks = container_of(sink, struct locks, handlers.sink);
    lock_owners_advance(locks->request->owners, tick->settled);
    return NULL;
}

struct sink *locks_sink(struct locks *locks, struct stream *stream)
{
    static const struct trace_handler table[] = {
        {CONTENTION_EVENT, on_contention, {"lock_addr", "flags"}},
        {"lock:contention_end", on_contention_end, {"lock_addr"}},
        {LOCKDEP_EVENT, on_acquire, {"lockdep_addr", "flags", "name"}},
        {"lock:lock_contended", on_lock_contended, {"lockdep_addr"}},
        {"lock:lock_acquired", on_lock_acquired, {"lockdep_addr"}},
        {"lock:lock_release", on_lock_release, {"lockdep_addr"}},
        {FUTEX_EVENT, on_futex, {"uaddr", "op"}},
        {"syscalls:sys_exit_futex", on_futex_end},
        {0},
    };
    locks->stream = stream;
    locks->truncated = stream_label(stream, "[truncated]");
    locks->callers = (struct callers){stream, locking_functions, locks->request->stack_skip};
    stream_expect_naming(stream);
    activity_init(&locks->holders.activity, stream);
    locks->handlers =
        (struct handlers){table, locks, .other = on_record, .other_sample = on_other_sample};
    stream->identities.reads_proc |= stream->images.live && locks->request->grouping == BY_CGROUP;
    struct sink *sink = handlers_sink(&locks->handlers, stream);
    sink->tick = locks->request->owners ? take_owners : NULL;
    return sink;
}

void locks_finish(struct locks *locks)
{
    reads(locks, LOCKS_CONTENDED);
    holders_finish(&locks->holders);
    vec_each (thread, &locks->threads)
        abandon_attempts(locks, thread);
    vec_each (row, &locks->rows) {
        row->average = row->measured ? row->total / row->measured : 0;
        if (!row->caller)
            name_row(locks, row);
    }
}

struct error *locks_read(struct locks *locks, struct stream *stream)
{
    TRY(stream_run(stream, NULL, locks_sink(locks, stream)));
    locks_finish(locks);
    return NULL;
}

void locks_deinit(struct locks *locks)
{
    vec_each (thread, &locks->threads)
        vec_free(&thread->attempts);
    vec_free(&locks->threads);
    vec_free(&locks->rows);
    vec_free(&locks->row_by_key);
    vec_free(&locks->callchain.steps);
    handlers_deinit(&locks->handlers);
    holders_deinit(&locks->holders);
    callers_deinit(&locks->callers);
    interner_deinit(&locks->keys);
    interner_deinit(&locks->groups);
    interner_deinit(&locks->texts);
    stacks_deinit(&locks->user_stacks);
    map_deinit(&locks->thread_by_key);
    map_deinit(&locks->name_by_address);
    kallsyms_deinit(&locks->variables);
}
