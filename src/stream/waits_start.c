// Getting ready to account for waiting: the events, and the threads that are already there.
#include "stream/waits.h"

#include "capture/sleepers.h"
#include "host/permissions.h"
#include "host/tasks.h"
#include "stream/rewrite.h"

#define PLACEHOLDER "dummy:u"

// ---- Events

static bool keep_sleepers(struct waits *waits, struct error *failure, struct notes *notes)
{
    if (failure) {
        note_detail(notes, "wake-ups and threads that already wait are not seen: %s",
                    failure->cause);
        bpf_close(&waits->sleepers);
    }
    return succeeded(failure);
}

// These stay on while the others are switched off, so that no thread's state is ever unknown.
static struct error *add_source(struct event_list *events, const char *name, enum call_graph stacks)
{
    TRY(event_list_parse(events, name));
    vec_last(events)->terms = (struct event_terms){.call_graph = stacks, .period = 1};
    vec_last(events)->always_on = true;
    return NULL;
}

static struct error *add_wakeups(struct event_list *events, enum call_graph stacks)
{
    TRY(add_source(events, "bpf-output", stacks));
    vec_last(events)->uncore = true; // any task may be the waker
    vec_last(events)->terms.inherit = CHOICE_NO;
    // Following frame pointers that are not there would fault at each wake-up.
    vec_last(events)->attr.exclude_callchain_user = stacks == CALL_GRAPH_DWARF;
    return NULL;
}

static struct error *add_clock(struct event_list *events)
{
    TRY(events->count ? NULL : event_list_parse(events, "cpu-clock"));
    if (events->count > 1 || !attr_is_clock(&events->items->attr) || events->items->sample_read)
        return error_remedy(error_new("--wall measures time, so its one event is cpu-clock"),
                            "To record other events beside waiting, use --off-cpu.");
    return NULL;
}

struct error *waits_choose_events(struct waits *waits, struct wait_request request,
                                  struct event_list *events, struct sampling_request *sampling,
                                  struct notes *notes)
{
    if (!(waits->on = request.off_cpu || request.wall))
        return NULL;
    waits->request = request;
    waits->keeps_switches = sampling->switches;
    sampling->call_graph = sampling->call_graph ?: CALL_GRAPH_DWARF;
    sampling->switches = sampling->cpu = sampling->periods = true;
    TRY(request.wall ? add_clock(events) : NULL);
    waits->events[STATE_RUNNING] = request.wall ? 0 : NO_ID;
    waits->events[STATE_SLEEPING] = events->count;
    waits->events[STATE_RUNNABLE] = events->count + 1;

    // A switch happens in the kernel, so it takes the right to sample there.
    struct permissions permissions = permissions_read();
    bool sees_stops = succeeded(permissions_check(&permissions, ACCESS_KERNEL));
    enum call_graph stacks =
        sampling->call_graph == CALL_GRAPH_FP ? CALL_GRAPH_FP : CALL_GRAPH_DWARF;
    TRY(sees_stops ? add_source(events, "context-switches", stacks)
                   : add_source(events, PLACEHOLDER, CALL_GRAPH_NO));
    return keep_sleepers(waits, sleepers_load(&waits->sleepers, notes), notes)
               ? add_wakeups(events, request.no_wakers || !sees_stops ? CALL_GRAPH_NO : stacks)
               : add_source(events, PLACEHOLDER, CALL_GRAPH_NO);
}

// Other records end with fields that their event chooses, so those stay as they were opened.
static void describe_state(struct recorded_event *event, enum thread_state state, const char *name)
{
    struct perf_event_attr *attr = &event->attr;
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_BPF_OUTPUT;
    attr->config1 = STATE_MARK + state;
    attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                        PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                        PERF_SAMPLE_CALLCHAIN;
    attr->sample_stack_user = attr->exclude_callchain_user = 0;
    attr->sample_regs_user = 0;
    free(event->name);
    event->name = xstrdup(name);
}

void waits_connect(struct waits *waits, struct stream *stream, const struct header *opened,
                   const struct counters *counters, const struct sampler *sampler)
{
    waits->stream = stream;
    stream->waits = waits;
    stream->raw_header = opened;
    waits->counting = !counters->options.held;
    waits->follows_forks = !counters->options.no_inherit || counters->target->kind == TARGET_CPUS;

    struct recorded_event **events = stream->header->events.items;
    struct recorded_event *stops = events[waits->events[STATE_SLEEPING]];
    struct recorded_event *wakeups = events[waits->events[STATE_RUNNABLE]];
    if (waits->sleepers.object)
        keep_sleepers(waits, sleepers_watch(&waits->sleepers, counters, wakeups->index, sampler),
                      counters->options.notes);
    stream->quality.facts.wait_flaws = (event_has_stacks(stops) ? 0 : WAITS_LACK_STACKS) |
                                       (waits->sleepers.object ? 0 : WAITS_LACK_WAKEUPS);
    vec_extend(&stream->unwound, stream->header->events.count, 0);
    stream->unwound.items[stops->index] = stream->unwound.items[wakeups->index] =
        is_unwound(&stops->attr);
    stops->attr.config2 = waits->sleepers.object && event_has_stacks(wakeups) ? WAKERS_MARK : 0;
    describe_state(stops, STATE_SLEEPING, SLEEPING_EVENT);
    describe_state(wakeups, STATE_RUNNABLE, RUNNABLE_EVENT);
    if (waits->request.wall)
        events[0]->attr.config1 = STATE_MARK + STATE_RUNNING;
    vec_each (event, &stream->header->events)
        (*event)->attr.context_switch &= waits->keeps_switches;
}

// ---- Threads

static void add_thread(struct waits *waits, pid_t pid, pid_t tid)
{
    char state = map_get(&waits->by_tid, tid) == NO_ID ? thread_state_letter(tid) : '\0';
    if (state)
        waits_begin(waits, pid, tid, state == 'R' ? STATE_RUNNING : STATE_SLEEPING);
}

static void add_every_thread(struct waits *waits)
{
    autovec int_vec pids = {0};
    processes_running(&pids);
    vec_each (pid, &pids) {
        autovec int_vec tids = {0};
        threads_of(*pid, &tids);
        vec_each (tid, &tids)
            add_thread(waits, *pid, *tid);
    }
}

// Gives the sample more and more of the stack, until a walk needs no more.
static void read_stack(struct waits *waits, const struct sleeper *sleeper, struct moment *moment,
                       struct buffer *stack)
{
    struct sample *sample = &moment->sample;
    const struct arch *arch = stream_arch(waits->stream, &sample->user);
    // This walk has no runtime's help, and may stop for that reason at the first of its frames.
    size_t least = moment->thread->process->runtime ? MIB : 64 * KIB;
    for (size_t size = least; arch && size <= 16 * MIB; size *= 4) {
        sleeper_read(sleeper, walk_first_sp(arch, &sample->user), size, stack);
        sample->stack = bytes_of(stack->data, stack->size);
        waits->callchain.steps.count = 0;
        if (stack->size < size ||
            walk_stack(&waits->stream->walker, arch, &moment->thread->process->space, sample,
                       &waits->callchain.steps) != WALK_COPY_ENDED)
            break;
    }
}

// Makes up the sample that the thread would have given as it stopped.
static void place_sleeper(struct waits *waits, struct waiter *waiter, const struct sleeper *sleeper)
{
    autobuffer struct buffer chain = {0}, stack = {0};
    put_u64(&chain, PERF_CONTEXT_KERNEL);
    put_bytes(&chain, sleeper->kernel, MIN(sleeper->kernel_size, sizeof sleeper->kernel));
    struct recorded_event stops =
        *waits->stream->raw_header->events.items[waits->events[STATE_SLEEPING]];
    stops.attr.sample_type |= PERF_SAMPLE_STACK_USER; // even where the others use frame pointers
    struct moment moment = {
        .thread = tasks_thread(&waits->stream->tasks, waiter->pid, waiter->tid),
        .sample.event = &stops,
        .sample.pid = waiter->pid,
        .sample.tid = waiter->tid,
        .sample.chain = bytes_of(chain.data, chain.size),
        .sample.user = {sleeper->abi, (UINT64_C(1) << SLEEPER_REGISTERS) - 1,
                        bytes_of(sleeper->registers, sizeof sleeper->registers)},
    };
    read_stack(waits, sleeper, &moment, &stack);
    stream_callchain(waits->stream, &moment, &waits->callchain);
    waits_note_stop(waits, waiter, &moment);
}

static void place_sleepers(struct waits *waits, struct notes *notes)
{
    autovec sleeper_vec sleepers = {0};
    struct error *error = sleepers_list(&waits->sleepers, &sleepers);
    if (error)
        note_detail(notes, "threads that are already waiting have no stacks: %s", error->cause);
    error_free(error);
    vec_each (sleeper, &sleepers) {
        u32 index = map_get(&waits->by_tid, sleeper->tid);
        if (index != NO_ID && waits->waiters.items[index].state == STATE_SLEEPING)
            place_sleeper(waits, &waits->waiters.items[index], sleeper);
    }
}

void waits_start(struct waits *waits, const struct counters *counters, u64 time)
{
    waits->now = waits->settled = time;
    if (counters->target->kind == TARGET_CPUS)
        add_every_thread(waits);
    else if (counters->target->kind == TARGET_TASKS)
        vec_each (counter, counters)
            if (counter->event == waits->events[STATE_SLEEPING])
                add_thread(waits, counter->pid, counter->tid);
    // Threads that started while we attached have inherited their events. -u may be refused some.
    if (counters->options.whole_cpus ||
        (waits->follows_forks && target_names_tasks(&counters->target->request)))
        vec_each (thread, &counters->target->threads)
            add_thread(waits, thread->pid, thread->tid);
    if (waits->waiters.count && waits->sleepers.object)
        place_sleepers(waits, counters->options.notes);
}
