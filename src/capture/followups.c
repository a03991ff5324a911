#include "capture/followups.h"

#include "base/clock.h"
#include "base/parallel.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

struct followup_thread {
    pthread_t thread;
    _Atomic bool is_running;
    const struct ring *ring;
    const struct counters *counters;
    u64 sample_type;
    u64 seen; // how far it has looked through the ring
    followup_function *function;
    void *context;
};

static u64 ring_word(const struct followup_thread *self, u64 position)
{
    return *(const volatile u64 *)(self->ring->data + (position & (self->ring->size - 1)));
}

// It only looks, while the drain may be giving the same bytes back to the kernel. They stay as they
// are until the ring has gone round.
static bool find_latest_sample(struct followup_thread *self, struct followed_sample *sample)
{
    u64 head = __atomic_load_n(&self->ring->control->data_head, __ATOMIC_ACQUIRE);
    u64 at = head - self->seen <= self->ring->size / 2
                 ? self->seen
                 : __atomic_load_n(&self->ring->control->data_tail, __ATOMIC_ACQUIRE);
    u64 ids_at =
        sizeof(u64) *
        (1 + __builtin_popcountll(self->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP)));
    bool found = false;
    for (struct perf_event_header header; at < head; at += MAX(header.size, sizeof header)) {
        memcpy(&header, &(u64){ring_word(self, at)}, sizeof header);
        if (header.type != PERF_RECORD_SAMPLE)
            continue;
        u64 ids = ring_word(self, at + ids_at), time = ring_word(self, at + ids_at + sizeof ids);
        *sample = (struct followed_sample){(i32)ids, (i32)(ids >> 32), self->ring->cpu, time};
        found = true;
    }
    self->seen = head;
    return found;
}

// Since Linux 6.12, a thread that asks for short turns may take the CPU as soon as it wakes.
static void ask_for_short_turns(void)
{
    struct {
        u32 size, policy;
        u64 flags;
        i32 nice;
        u32 priority;
        u64 runtime, deadline, period;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.runtime = 300 * MICROSECOND;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static bool bind_to(int cpu)
{
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, set);
    CPU_SET_S(cpu, size, set);
    bool is_bound = sched_setaffinity(0, size, set) == 0;
    CPU_FREE(set);
    return is_bound;
}

// The counters that children inherit signal through their parents'.
static void ask_for_signals(const struct followup_thread *self)
{
    vec_each (counter, self->counters)
        if (counter->cpu == self->ring->cpu &&
            attr_suits_followups(&self->counters->events->items[counter->event].attr) &&
            fcntl(counter->fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) == 0)
            fcntl(counter->fd, F_SETFL, fcntl(counter->fd, F_GETFL) | O_ASYNC);
}

static void *run(void *context)
{
    struct followup_thread *self = context;
    if (!bind_to(self->ring->cpu))
        return NULL;
    ask_for_short_turns();
    ask_for_signals(self);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGIO);
    self->seen = __atomic_load_n(&self->ring->control->data_head, __ATOMIC_ACQUIRE);
    for (struct followed_sample sample; self->is_running;)
        if (sigwaitinfo(&signals, NULL) == SIGIO && find_latest_sample(self, &sample))
            self->function(self->context, &sample);
    return NULL;
}

void followups_start(struct followups *followups, const struct rings *rings,
                     const struct counters *counters, followup_function *function, void *context)
{
    u64 sample_type = 0;
    vec_each (event, counters->events)
        if (attr_suits_followups(&event->attr))
            sample_type = event->attr.sample_type;
    if (!(sample_type & PERF_SAMPLE_TID) || !(sample_type & PERF_SAMPLE_TIME))
        return;
    followups->threads = xcalloc(rings->list.count, sizeof *followups->threads);
    vec_each (ring, &rings->list) {
        struct followup_thread *thread = &followups->threads[followups->count];
        *thread = (struct followup_thread){.is_running = true,
                                           .ring = ring,
                                           .counters = counters,
                                           .sample_type = sample_type,
                                           .function = function,
                                           .context = context};
        followups->count += thread_start(&thread->thread, run, thread) == 0;
    }
}

void followups_stop(struct followups *followups)
{
    for (size_t i = 0; i < followups->count; i++) {
        followups->threads[i].is_running = false;
        pthread_kill(followups->threads[i].thread, SIGIO);
    }
    for (size_t i = 0; i < followups->count; i++)
        pthread_join(followups->threads[i].thread, NULL);
    free(followups->threads);
    *followups = (struct followups){0};
}
