#include "stream/critical_path.h"

#include "base/clock.h"
#include "stream/filter.h"
#include "stream/lock_functions.h"
#include "stream/wakers.h"

// A thread that ends within this time of waking another was being joined.
#define JOIN_TO_END_MAX (10 * MILLISECOND)

enum {
    LOOK_BACK_MAX = 10000 // stretches, for each join
};

static u64 stretch_start(const struct path_stretch *stretch)
{
    return stretch->state == STATE_RUNNING ? stretch->end : stretch->end - stretch->length;
}

static u64 thread_end(const struct path_thread *thread)
{
    return thread->stretches.count ? vec_last(&thread->stretches)->end : 0;
}

// ---- Reading

struct path_reader {
    struct sink sink;
    struct critical_path *path;
    struct stream *stream;
    struct map is_lock_by_chain, is_lock_by_frame;
    struct callchain callchain;
};

static u32 add_thread(struct critical_path *path, i32 pid, i32 tid)
{
    u32 namesake = map_get(&path->latest_by_tid, (u32)tid), index = path->threads.count;
    vec_push(&path->threads,
             (struct path_thread){pid, tid, NULL, NO_ID, namesake, .began = UINT64_MAX});
    map_set(&path->latest_by_tid, (u32)tid, index);
    return index;
}

// An id that turns up in another process has been used again, though its fork was lost.
static u32 thread_index(struct critical_path *path, i32 pid, i32 tid)
{
    u32 index = map_get(&path->latest_by_tid, (u32)tid);
    return index != NO_ID && path->threads.items[index].pid == pid ? index
                                                                   : add_thread(path, pid, tid);
}

static void take_fork(struct path_reader *reader, const struct moment *moment)
{
    struct task_record task;
    if (!moment->sample.time || moment->record.misc & PERF_RECORD_MISC_FORK_EXEC ||
        !decode_task(reader->stream->header, &moment->record, &task))
        return;
    struct critical_path *path = reader->path;
    u32 parent = thread_index(path, task.parent_pid, task.parent_tid);
    u32 child = add_thread(path, task.pid, task.tid);
    path->threads.items[child].parent = parent;
    path->threads.items[child].forked = moment->sample.time;
}

static bool takes_lock(struct path_reader *reader, frame_id id)
{
    u32 verdict = map_get(&reader->is_lock_by_frame, id);
    if (verdict != NO_ID)
        return verdict;
    struct frames *frames = &reader->stream->frames;
    frames_resolve(frames);
    const struct function *function = frame_function(frames, &frames->list.items[id]);
    verdict = function && function_waits_for_lock(
                              frames_function_name(frames, function - frames->functions.items));
    map_set(&reader->is_lock_by_frame, id, verdict);
    return verdict;
}

static bool waits_for_lock(struct path_reader *reader, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    u64 key = hash_bytes(sample->chain.at, sample->chain.left) + (u32)sample->pid;
    u32 verdict = map_get(&reader->is_lock_by_chain, key);
    if (verdict != NO_ID)
        return verdict;
    verdict = false;
    stream_callchain(reader->stream, moment, &reader->callchain);
    vec_each (step, &reader->callchain.steps)
        verdict = verdict || takes_lock(reader, step->frame);
    map_set(&reader->is_lock_by_chain, key, verdict);
    return verdict;
}

static void add_stretch(struct path_thread *thread, struct path_stretch stretch)
{
    if (!stretch.length || stretch.length > stretch.end || stretch.end < thread_end(thread))
        return;
    vec_push(&thread->stretches, stretch);
    // A tick's period is all the running since the last one, whatever waits lay between.
    thread->lived += stretch.length;
    thread->began = MIN(thread->began, stretch.end - MIN(thread->lived, stretch.end));
    thread->ran += stretch.state == STATE_RUNNING ? stretch.length : 0;
}

static void take_sample(struct path_reader *reader, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    struct critical_path *path = reader->path;
    struct path_stretch stretch = {sample->time, sample->period, .waker = NO_ID,
                                   .state = attr_state(&sample->event->attr)};
    if (!stretch.state || sample->tid <= 0) // the idle tasks of all CPUs share their id
        return;
    struct waker waker = {WAKER_UNKNOWN};
    if (moment_waker(moment, &waker)) {
        stretch.length += waker.earlier;
        stretch.is_open = waker.kind == WAKER_NONE || waker.kind == WAKER_PENDING;
        if (waker.kind == WAKER_THREAD) {
            stretch.waker = thread_index(path, waker.pid, waker.tid);
            stretch.is_for_lock = waits_for_lock(reader, moment);
        }
    }
    u32 index = thread_index(path, sample->pid, sample->tid);
    struct path_thread *thread = &path->threads.items[index];
    if (stretch.state == STATE_SLEEPING)
        thread->pending = waker.kind == WAKER_PENDING ? stretch : (struct path_stretch){0};
    if (waker.kind != WAKER_PENDING)
        add_stretch(thread, stretch);
    if (!thread->comm || !streq(thread->comm, moment->thread->comm)) {
        free(thread->comm);
        thread->comm = xstrdup(moment->thread->comm);
    }
}

static struct error *take_records(struct sink *sink, const struct moment *moments, size_t count)
{
    struct path_reader *reader = container_of(sink, struct path_reader, sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++)
        if (moment->record.type == PERF_RECORD_SAMPLE)
            take_sample(reader, moment);
        else if (moment->record.type == PERF_RECORD_FORK)
            take_fork(reader, moment);
    return NULL;
}

static struct error *read_threads(struct critical_path *path, struct stream *stream)
{
    struct path_reader reader = {
        {.records = take_records, .takes = TAKES_OTHER_RECORDS, .needs_no_frame = true},
        path,
        stream,
    };
    struct error *error = stream_run(stream, NULL, &reader.sink);
    map_deinit(&reader.is_lock_by_chain);
    map_deinit(&reader.is_lock_by_frame);
    vec_free(&reader.callchain.steps);
    vec_each (thread, &path->threads) {
        add_stretch(thread, thread->pending); // of a recorder that was killed
        thread->unvisited = thread->stretches.count;
    }
    return error;
}

// ---- Walking back
//
// Each step makes the time earlier, or uses up a stretch, a waker or a detour. So the walk ends,
// whatever the records say.

// The walk comes back to that thread at that time.
struct detour {
    struct path_thread *thread;
    u64 time;
};

struct path_walk {
    struct critical_path *path;
    struct path_thread *thread;
    u64 time;
    VEC(struct detour) detours; // the earliest first, which is the end of the walk
};

// The latest stretch that began before a time, or tick that fell by then; or NULL.
static struct path_stretch *stretch_before(struct path_thread *thread, u64 time)
{
    for (; thread->unvisited; thread->unvisited--) {
        struct path_stretch *stretch = &thread->stretches.items[thread->unvisited - 1];
        if (stretch_start(stretch) < time + (stretch->state == STATE_RUNNING))
            return stretch;
    }
    return NULL;
}

// Goes back to a time, or to the end of a detour if that is later. Returns how much of that is
// before the path's end.
static u64 go_back(struct path_walk *walk, u64 time)
{
    u64 from = walk->time;
    walk->time = MIN(from, MAX(time, vec_last(&walk->detours)->time));
    return MIN(from, walk->path->end) - MIN(walk->time, walk->path->end);
}

// Lost records can make a waker seem to have been asleep, or not yet there.
static bool was_awake(struct path_thread *thread, u64 time)
{
    const struct path_stretch *stretch = stretch_before(thread, time);
    return thread->began <= time &&
           !(stretch && stretch->state == STATE_SLEEPING && stretch->end > time);
}

// How far back a thread that was joined is to blame: until the joiner's own affairs have used up
// the time that it spent waiting for threads. Halving the time from there on would let the two end
// together. But a joiner that mostly slept was only timing the other. Returns 0 for no limit.
static u64 blamed_from(const struct path_thread *joiner, const struct path_stretch *join,
                       u64 earliest)
{
    u64 joined = stretch_start(join), time = joined, slack = join->length, slept = 0;
    const struct path_stretch *first = joiner->stretches.items, *next = join;
    while (time > earliest + slack && join - next < LOOK_BACK_MAX) {
        const struct path_stretch *sleep = next > first ? --next : NULL;
        if (sleep && sleep->state != STATE_SLEEPING)
            continue;
        bool is_own = sleep && (sleep->waker == NO_ID || sleep->is_for_lock);
        u64 awake = time - MIN(time, sleep ? sleep->end : joiner->began);
        u64 own = awake + (is_own ? sleep->length : 0);
        slept += MIN(own, slack) - MIN(awake, slack);
        if (own > slack)
            return 2 * slept > joined - (time - slack) ? joined : time - MIN(awake, slack);
        if (!sleep)
            break;
        slack += (is_own ? 0 : sleep->length) - own;
        time = stretch_start(sleep);
    }
    return 0;
}

static void follow_waker(struct path_walk *walk, struct path_stretch *sleep)
{
    struct path_thread *waker = &walk->path->threads.items[sleep->waker];
    sleep->waker = NO_ID;
    if (waker == walk->thread || !was_awake(waker, walk->time))
        return;
    u64 limit = vec_last(&walk->detours)->time;
    u64 back_at = sleep->is_for_lock ? stretch_start(sleep)
                  : thread_end(waker) < walk->time + JOIN_TO_END_MAX
                      ? blamed_from(walk->thread, sleep, MAX(limit, waker->began))
                      : 0;
    if (back_at > limit)
        vec_push(&walk->detours, (struct detour){walk->thread, back_at});
    // A process wakes its parent after its last record, once its memory has been freed.
    sleep->share += go_back(walk, thread_end(waker));
    walk->thread = waker;
}

// Where a thread has no known parent, the rest of the wait that led to it stays unexplained.
static void follow_parent(struct path_walk *walk)
{
    const struct path_thread *child = walk->thread;
    struct path_thread *parent =
        child->parent == NO_ID ? NULL : &walk->path->threads.items[child->parent];
    if (parent && parent->began <= child->forked) {
        go_back(walk, child->forked);
        walk->thread = parent;
    } else {
        walk->thread = vec_last(&walk->detours)->thread;
    }
}

static void step_back(struct path_walk *walk)
{
    struct path_thread *thread = walk->thread;
    struct path_stretch *stretch = stretch_before(thread, walk->time);
    u64 ran_from = stretch ? stretch->end : thread->began;
    if (ran_from < walk->time) {
        thread->ran_on_path += go_back(walk, ran_from);
    } else if (!stretch) {
        follow_parent(walk);
    } else if (stretch->state == STATE_RUNNING) {
        stretch->share = stretch->end <= walk->path->end ? stretch->length : 0;
        thread->unvisited--;
    } else if (stretch->waker != NO_ID && stretch->end == walk->time) {
        follow_waker(walk, stretch);
    } else {
        stretch->share += go_back(walk, stretch_start(stretch));
    }
}

static void walk_back(struct critical_path *path, struct path_thread *root)
{
    // A sleep that the chosen times end in is followed from its own end.
    const struct path_stretch *last = stretch_before(root, path->end);
    struct path_walk walk = {path, root, MAX(path->end, last ? last->end : 0)};
    vec_push(&walk.detours, (struct detour){root, path->start});
    while (walk.detours.count)
        if (walk.time <= vec_last(&walk.detours)->time)
            walk.thread = vec_pop(&walk.detours).thread;
        else
            step_back(&walk);
    vec_free(&walk.detours);
}

// ---- Weighing

// The time that a thread ran on the path goes to the ticks that fell there, by their periods. It
// cannot be more than it was seen to run, which it seems to be if the recording was paused.
static void share_out_running(struct path_thread *thread)
{
    u64 left = MIN(thread->ran_on_path, thread->ran), weights = 0;
    struct path_stretch *nearest = NULL;
    vec_each (stretch, &thread->stretches)
        if (stretch->state == STATE_RUNNING) {
            weights += stretch->share;
            if (!nearest || stretch <= thread->stretches.items + thread->unvisited)
                nearest = stretch;
        }
    if (left && !weights) {
        nearest->share = left;
        nearest->loses_stack = true;
        return;
    }
    vec_each (stretch, &thread->stretches)
        if (stretch->state == STATE_RUNNING && stretch->share && weights) {
            u64 weight = stretch->share;
            stretch->share = (u64)((unsigned __int128)left * weight / weights);
            left -= stretch->share;
            weights -= weight;
        }
}

static void drop_stretches_off_path(struct path_thread *thread)
{
    vec_keep(stretch, &thread->stretches, stretch->share);
}

// ---- Whose path

// If several had the id, the one that lived longest.
static struct path_thread *find_thread(const struct critical_path *path, i32 tid)
{
    struct path_thread *best = NULL;
    vec_each (thread, &path->threads)
        if (thread->tid == tid && thread->lived > (best ? best->lived : 0))
            best = thread;
    return best;
}

// Of the threads that were there from the start, the one with the lowest id. A process's own comes
// before its others, even where ids have wrapped around.
static struct path_thread *find_main_thread(const struct critical_path *path)
{
    struct path_thread *best = NULL;
    u64 best_rank = UINT64_MAX;
    vec_each (thread, &path->threads) {
        u64 rank =
            pair_key(2 * (thread->parent != NO_ID) + (thread->tid != thread->pid), thread->tid);
        if (thread->lived && rank < best_rank) {
            best = thread;
            best_rank = rank;
        }
    }
    return best;
}

struct error *critical_path_check(const struct stream *stream, const struct filter *filter)
{
    if (!(header_states(stream->header) & 1 << STATE_RUNNING))
        return error_remedy(
            error_new("%s was not recorded with --wall, so it has no critical path", stream->name),
            "Make a recording with 'stethos record --wall COMMAND'.");
    if (filter->tids.count > 1 || filter->pids.count > 1)
        return error_remedy(error_new("a critical path is that of one thread"), "Give one id.");
    if (int_vec_has(&filter->tids, 0) || int_vec_has(&filter->pids, 0))
        return error_remedy(error_new("0 is the id of idle CPUs, which have no critical path"),
                            "Give the id of a thread, or none for the main one.");
    if (filter->spans.count > 1)
        return error_remedy(error_new("a critical path is that of one stretch of time"),
                            "Give --time one start and one end.");
    return NULL;
}

struct error *critical_path_find(struct critical_path *path, struct stream *stream,
                                 const struct filter *filter)
{
    TRY(critical_path_check(stream, filter));
    TRY(read_threads(path, stream));
    const int_vec *ids = filter->tids.count ? &filter->tids : &filter->pids;
    struct path_thread *root = ids->count ? find_thread(path, *ids->items) : find_main_thread(path);
    if (!root && ids->count)
        return error_remedy(error_new("%s has no samples of thread %d", stream->name, *ids->items),
                            "'stethos report --tasks' lists its threads.");
    if (!root)
        return NULL;
    const struct time_span *span = filter->spans.count ? filter->spans.items : NULL;
    path->tid = root->tid;
    path->start = MAX(root->began, span ? span->start : 0);
    path->end = MAX(path->start, MIN(thread_end(root), span ? span->end : UINT64_MAX));
    walk_back(path, root);
    const struct path_stretch *last = vec_last(&root->stretches);
    path->mostly_sleeps_on = last->is_open && last->share > (path->end - path->start) / 2;
    size_t count = 0;
    vec_each (thread, &path->threads) {
        share_out_running(thread);
        drop_stretches_off_path(thread);
        count += thread->stretches.count > 0;
    }
    path->description = xasprintf("the critical path of %s (%d), %.3f s through %zu thread%s",
                                  root->comm, root->tid, (double)(path->end - path->start) / SECOND,
                                  count, count == 1 ? "" : "s");
    return NULL;
}

void critical_path_destroy(struct critical_path *path)
{
    if (!path)
        return;
    vec_each (thread, &path->threads) {
        free(thread->comm);
        vec_free(&thread->stretches);
    }
    vec_free(&path->threads);
    map_deinit(&path->latest_by_tid);
    free(path->description);
    free(path);
}

// ---- As a filter

const struct path_stretch *critical_path_lookup(const struct critical_path *path,
                                                const struct sample *sample)
{
    u32 index = map_get(&path->latest_by_tid, (u32)sample->tid);
    while (index != NO_ID && path->threads.items[index].began > sample->time)
        index = path->threads.items[index].namesake;
    if (index == NO_ID)
        return NULL;
    const struct path_thread *thread = &path->threads.items[index];
    enum thread_state state = attr_state(&sample->event->attr);
    for (size_t at = vec_upper_bound(&thread->stretches, end, sample->time);
         at-- && thread->stretches.items[at].end == sample->time;) {
        const struct path_stretch *stretch = &thread->stretches.items[at];
        if (stretch->state == state && stretch->length == sample->period)
            return stretch;
    }
    return NULL;
}
