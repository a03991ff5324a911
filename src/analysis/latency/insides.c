#include "analysis/latency/insides.h"

static struct timed_thread *thread_of(struct insides *insides, i32 tid)
{
    u32 index = map_intern(&insides->by_tid, (u32)tid, insides->threads.count);
    vec_extend(&insides->threads, (size_t)index + 1, 0);
    return &insides->threads.items[index];
}

void insides_see(struct insides *insides, const struct moment *moment)
{
    if (moment->record.type == PERF_RECORD_SAMPLE) {
        u32 index = map_get(&insides->by_tid, (u32)moment->sample.tid);
        if (index == NO_ID || !insides->threads.items[index].open)
            return;
    }
    activity_see(&insides->activity, moment);
}

void insides_open(struct insides *insides, struct start *start)
{
    struct timed_thread *thread = thread_of(insides, start->tid);
    thread->open++;
    memcpy(start->counted, thread->counted, sizeof start->counted);
}

void insides_close(struct insides *insides, const struct start *start, u64 time)
{
    struct timed_thread *thread = thread_of(insides, start->tid);
    assert(thread->open);
    if (--thread->open == 0)
        activity_forget(&insides->activity, start->tid, time);
}

// Their activity goes when they next close, or when room is needed.
void insides_close_all(struct insides *insides)
{
    vec_each (thread, &insides->threads)
        thread->open = 0;
}

static struct thread_stretch stretch_of(const struct start *start, u64 end)
{
    return (struct thread_stretch){start->tid, start->time, end, 1, start->stack};
}

void insides_pool(struct insides *insides, const struct start *start, u64 end, enum pace pace)
{
    struct timed_thread *thread = thread_of(insides, start->tid);
    struct thread_stretch stretch = stretch_of(start, end);
    stretch.counted = thread->counted[pace] - start->counted[pace];
    thread->counted[pace] = start->counted[pace] + (end - start->time);
    insides->pools[pace].tag = 1 << pace;
    time_split_add(&insides->pools[pace], &insides->activity, stretch);
}

void insides_split(struct insides *insides, const struct start *start, u64 end,
                   struct time_split *split)
{
    time_split_add(split, &insides->activity, stretch_of(start, end));
}

void insides_deinit(struct insides *insides)
{
    for (enum pace pace = 0; pace < PACE_COUNT; pace++)
        time_split_deinit(&insides->pools[pace]);
    vec_free(&insides->threads);
    map_deinit(&insides->by_tid);
    activity_deinit(&insides->activity);
}
