#include "capture/sampler/tickers.h"

#include "base/clock.h"
#include "base/file.h"
#include "capture/negotiate.h"
#include "host/permissions.h"
#include "host/pid_namespace.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

// ---- Choosing

// BPF knows a thread by its id in the initial PID namespace or in the thread's own, and in no
// other.
bool sampler_can_recognise(const struct target *target)
{
    struct stat ours, theirs;
    if (!in_own_pid_namespace(&ours))
        return true;
    vec_each (thread, &target->threads) {
        autofree char *path = xasprintf("/proc/%d/ns/pid", thread->pid);
        if (thread->tid == thread->pid && stat(path, &theirs) == 0 && theirs.st_ino != ours.st_ino)
            return false;
    }
    return true;
}

const struct event *ticker_choose(const struct event_list *events, const struct target *target)
{
    const struct event *chosen = event_list_cpu_time(events);
    if (!chosen || target->cgroups.count || !sampler_can_recognise(target))
        return NULL;
    vec_each (event, events) {
        bool is_alone = event_group_size(events, event - events->items) == 1;
        if (event->family == chosen->family &&
            (!is_alone || event->sample_read || event->terms.inherit || event->cgroup))
            return NULL;
    }
    return chosen;
}

// ---- Opening

static struct perf_event_attr without_tracking(struct perf_event_attr attr)
{
    attr.mmap = attr.mmap2 = attr.mmap_data = attr.build_id = attr.comm = attr.comm_exec = 0;
    attr.task = attr.ksymbol = attr.context_switch = attr.namespaces = attr.cgroup = 0;
    attr.inherit = attr.enable_on_exec = 0;
    attr.disabled = 1;
    return attr;
}

// Its records other than samples keep their layout.
static struct perf_event_attr without_sampling(struct perf_event_attr attr)
{
    attr.sample_period = attr.freq = attr.precise_ip = attr.branch_sample_type = 0;
    attr.sample_regs_user = attr.sample_regs_intr = attr.sample_stack_user = 0;
    attr.sample_type &= PERF_SAMPLE_IP | SAMPLE_ID_FIELDS;
    return attr;
}

static u64 nominal_period(const struct perf_event_attr *attr)
{
    return attr->freq ? SECOND / attr->sample_freq : attr->sample_period;
}

// At a round rate, a CPU's timer would keep step with the scheduler's tick and with programs' own
// timers, and so meet the same part of their work every time. This makes it drift past them.
static u64 drifting_period(const struct perf_event_attr *attr)
{
    u64 period = nominal_period(attr);
    return period + (attr->freq && attr->sample_freq % 10 == 0 ? period / 331 : 0);
}

// Returns its descriptor, or -1.
static int add_helper(struct counters *counters, u32 index, int cpu, struct perf_event_attr *attr)
{
    struct counter counter = {perf_event_open(attr, -1, cpu, -1, 0), index, cpu, -1, -1};
    counter.is_helper = true;
    if (counter.fd >= 0) {
        ioctl(counter.fd, PERF_EVENT_IOC_ID, &counter.id);
        vec_push(counters, counter);
    }
    return counter.fd;
}

static bool runs_on(const struct event *event, int cpu)
{
    return !event->cpus.count || int_vec_has(&event->cpus, cpu);
}

// Settles what the machine makes of the event, since counting alone would not show that.
static struct error *negotiate(struct event *event, const struct target *target,
                               struct notes *notes)
{
    int cpu = event->cpus.count ? event->cpus.items[0] : target->cpus.items[0];
    event->attr.disabled = 1;
    autoclose int fd = event_negotiate(event, (struct placement){0, cpu, -1}, true, notes);
    event->most_precise &= fd < 0;
    return fd < 0 ? error_errno(errno, "cannot open %s", event->name) : NULL;
}

struct error *tickers_open(struct sampler *sampler, struct counters *counters,
                           struct event_list *events, struct target *target,
                           struct counter_options options)
{
    if (target->kind == TARGET_CPUS) // whose counters are tickers as they are
        return counters_open(counters, events, target, options);
    u32 first = sampler->ticker, end = first;
    for (; end < events->count && sampler_ticks(sampler, events, end); end++)
        TRY(negotiate(&events->items[end], target, options.notes));
    autofree struct perf_event_attr *sampling = xcalloc(end, sizeof *sampling);
    for (u32 index = first; index < end; index++) {
        sampling[index] = events->items[index].attr;
        events->items[index].attr = without_sampling(sampling[index]);
    }
    struct error *error = counters_open(counters, events, target, options);
    for (u32 index = first; index < end; index++) {
        struct event *event = &events->items[index];
        sampling[index].inherit = event->attr.inherit;
        sampling[index].enable_on_exec = event->attr.enable_on_exec;
        event->attr = sampling[index];
        struct perf_event_attr attr = without_tracking(event->attr);
        if (attr_is_clock(&attr)) {
            attr.sample_period = sampler->tick_period = drifting_period(&attr);
            attr.freq = 0;
        }
        vec_each (cpu, &target->cpus)
            if (!error && runs_on(event, *cpu) && add_helper(counters, index, *cpu, &attr) < 0)
                error = error_errno(errno, "cannot open %s on CPU %d", event->name, *cpu);
    }
    return error;
}

// ---- Attaching

// From the timer's tracepoint, a sample that is left out on request looks like a dropped one.
static bool can_rescue(const struct perf_event_attr *attr)
{
    return attr_is_clock(attr) && !attr->exclude_kernel && !attr->exclude_user &&
           !attr->exclude_idle && !(attr->sample_type & PERF_SAMPLE_REGS_INTR);
}

static struct error *open_rescue_outlet(struct sampler *sampler, struct counters *counters,
                                        struct ring *ring)
{
    struct perf_event_attr attr = without_tracking(counters->events->items[sampler->ticker].attr);
    attr.config = PERF_COUNT_SW_BPF_OUTPUT;
    attr.freq = 0;
    attr.sample_period = 1;
    int fd = add_helper(counters, sampler->ticker, ring->cpu, &attr);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 ||
        bpf_map_update_elem(sampler_map_fd(sampler, "rescue_outlets"), &ring->cpu, &fd, BPF_ANY))
        return error_errno(errno, "cannot let BPF write samples on CPU %d", ring->cpu);
    ring->rescue_id = vec_last(counters)->id;
    return NULL;
}

struct error *tickers_attach(struct sampler *sampler, struct counters *counters,
                             struct rings *rings)
{
    const struct event_list *events = counters->events;
    int program = sampler_program_fd(sampler, "on_tick");
    vec_each (counter, counters)
        if ((counter->is_helper || counters->target->kind == TARGET_CPUS) &&
            sampler_ticks(sampler, events, counter->event) &&
            ioctl(counter->fd, PERF_EVENT_IOC_SET_BPF, program) != 0)
            return error_errno(errno, "cannot attach BPF to %s",
                               events->items[counter->event].name);
    if (!can_rescue(&events->items[sampler->ticker].attr))
        return NULL;
    vec_each (ring, &rings->list)
        if (int_vec_has(&counters->target->cpus, ring->cpu))
            TRY(open_rescue_outlet(sampler, counters, ring));
    return sampler_load_later(sampler, "on_timer_end", "hrtimer_expire_exit",
                              counters->options.notes);
}

// ---- Samples

u64 tickers_due(const struct sampler *sampler)
{
    size_t count = MAX(libbpf_num_possible_cpus(), 1);
    autofree struct ticker_state *tickers = xcalloc(count, sizeof *tickers);
    u64 due = 0;
    if (bpf_map_lookup_elem(sampler_map_fd(sampler, "tickers"), &(u32){0}, tickers) == 0)
        for (size_t cpu = 0; cpu < count; cpu++)
            due += tickers[cpu].due;
    return due;
}

// How many frames after the chain's first marker are the interrupt's own.
static size_t interrupt_frames(struct bytes chain, u64 entry)
{
    get_u64(&chain);
    for (size_t count = 1; chain.left > sizeof(u64) && count <= INTERRUPT_FRAMES_MAX; count++)
        if (get_u64(&chain) == entry)
            return load_u64(chain.at) < (u64)PERF_CONTEXT_MAX ? count : 0;
    return 0;
}

void ticker_mend_sample(const struct sampler *sampler, const struct record *record,
                        struct sample *sample, u8 *mended)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    size_t frames = interrupt_frames(sample->chain, sampler->state->interrupt_entry);
    size_t kept = frames ? sample->chain_start + 2 * sizeof(u64) : 0, cut = frames * sizeof(u64);
    memcpy(mempcpy(mended, record->data, kept), record->data + kept + cut,
           record->size - kept - cut);
    ((struct perf_event_header *)mended)->size -= cut;
    if (frames) {
        *(u64 *)(mended + sample->chain_start) -= frames;
        // The instruction follows the header and the identifier.
        memcpy(mended + sizeof(struct perf_event_header) + sizeof(u64), mended + kept, sizeof(u64));
    }
    sample->period = sampler->tick_period ?: nominal_period(attr);
    sample_store_period(sample, mended);
}
