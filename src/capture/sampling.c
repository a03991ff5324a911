#include "capture/sampling.h"

#include "arch/arch.h"
#include "base/file.h"
#include "base/parallel.h"
#include "capture/copier.h"
#include "host/permissions.h"

#include <unistd.h>

enum {
    USUAL_FREQUENCY = 4000,
    QUIET_RING = 512 * KIB, // for small samples at a known rate
    BUSY_RING = 8 * MIB,
    DEEP_RING = 16 * MIB, // a copy may take a little over half of a ring
    DEEP_RING_MIN = 256 * KIB,
    // A ring should hold this part of a second's samples, to ride out a reader that has to wait.
    RING_HOLDS_PART = 100,
    RING_HOLDS_MIN = 4, // samples
};

static enum call_graph call_graph_of(const struct sampling_request *request,
                                     const struct event *event)
{
    return event->terms.call_graph ?: request->call_graph ?: CALL_GRAPH_NO;
}

bool sampling_wants_copier(const struct sampling_request *request, const struct event *event)
{
    return call_graph_of(request, event) == CALL_GRAPH_DWARF && !event->terms.stack_size &&
           !request->stack_size && (!request->ring_size || request->ring_size >= DEEP_RING_MIN);
}

static u64 kernel_rate_limit(void)
{
    return read_number(INT32_MAX, "/proc/sys/kernel/perf_event_max_sample_rate");
}

u64 sampling_rate_limit(const struct sampling_request *request, const struct event_list *events)
{
    vec_each (event, events)
        if (event->attr.freq && !request->frequency && !event->terms.frequency &&
            event->attr.sample_freq < (request->usual_frequency ?: USUAL_FREQUENCY) &&
            event->attr.sample_freq == kernel_rate_limit())
            return event->attr.sample_freq;
    return 0;
}

void sampling_do_without_copier(struct event_list *events)
{
    vec_each (event, events)
        if (attr_needs_copier(&event->attr))
            event->attr.sample_stack_user = STACK_COPY_USUAL;
}

static u64 lockable_bytes(size_t cpus)
{
    // The allowance beyond the limit on locked memory is shared by all of a user's recorders.
    // Where it is all there is, half is left for another.
    struct permissions permissions = permissions_read();
    u64 lockable = permissions_lockable(&permissions);
    u64 shared = read_number(0, "/proc/sys/kernel/perf_event_mlock_kb") * KIB * cpus;
    return lockable > shared + shared / 2 ? lockable : lockable / 2 + cpus * 4 * KIB;
}

struct capacity sampling_capacity(const struct sampling_request *request, size_t cpus,
                                  size_t target_cpus)
{
    return (struct capacity){cpus, target_cpus, parallel_width(), sysconf(_SC_PAGESIZE),
                             MIN(lockable_bytes(cpus), request->locked_max ?: LOCKED_MAX)};
}

static bool walks_stacks(const struct sampling_request *request, const struct event_list *events)
{
    vec_each (event, events)
        if (call_graph_of(request, event) == CALL_GRAPH_DWARF)
            return true;
    return false;
}

struct ring_request sampling_rings(const struct sampling_request *request,
                                   const struct event_list *events, const struct capacity *capacity)
{
    bool busy = request->period || request->frequency > 25000 || walks_stacks(request, events);
    vec_each (event, events)
        busy |= event->terms.period || attr_samples_each(&event->attr);
    size_t wanted = request->has_copier ? DEEP_RING : busy ? BUSY_RING : QUIET_RING;
    struct ring_request rings = {capacity_rings(capacity, wanted), .exact = request->ring_size,
                                 .clock = sampling_clock(request)};
    if (rings.exact)
        rings.sizes.usual = rings.sizes.spare = request->ring_size;
    return rings;
}

void sampling_fit_rate(struct sampling_request *request, const struct event_list *events,
                       const struct capacity *capacity, struct notes *notes)
{
    bool is_ours = false;
    vec_each (event, events)
        is_ours |=
            !event->terms.period && !event->terms.frequency && !attr_samples_each(&event->attr);
    u64 usual = request->usual_frequency ?: USUAL_FREQUENCY;
    u64 rate = capacity_rate(capacity, usual, walks_stacks(request, events));
    if (!is_ours || request->frequency || request->period || rate == usual)
        return;
    request->usual_frequency = rate;
    note_warning(notes,
                 "sampling at %" PRIu64 " Hz, which the recorder can sustain on %zu busy CPUs.\n"
                 "-F sets another rate.",
                 rate, capacity->target_cpus);
}

struct plan {
    const struct sampling_request *request;
    const struct target *target;
    size_t ring_size;
    struct notes *notes;
};

static struct error *set_rate(const struct plan *plan, struct event *event)
{
    const struct sampling_request *request = plan->request;
    struct perf_event_attr *attr = &event->attr;
    bool own_rate = event->terms.period || event->terms.frequency;
    u64 period = own_rate ? event->terms.period : request->period;
    u64 frequency = own_rate ? event->terms.frequency : request->frequency;
    if (period || (!frequency && attr_samples_each(attr))) {
        // Asked for each sample's period, a software event would ignore its own and always fire.
        attr->sample_period = period ?: 1;
        bool keeps_its_own = attr_is_clock(attr) || (attr->type != PERF_TYPE_SOFTWARE &&
                                                     attr->type != PERF_TYPE_TRACEPOINT);
        // What a BPF program writes would say 0.
        if ((attr->sample_period == 1 && !attr_is_written_by_bpf(attr)) ||
            (request->periods && keeps_its_own))
            attr->sample_type |= PERF_SAMPLE_PERIOD;
        return NULL;
    }
    u64 most = kernel_rate_limit();
    if (frequency > most && frequency != FREQUENCY_MAX) {
        struct error *error =
            error_new("this kernel samples at most %" PRIu64 " times a second", most);
        error = remedy_sysctl(error, "perf_event_max_sample_rate", (i64)MIN(frequency, INT32_MAX));
        if (request->strict_frequency)
            return error;
        note_warning(plan->notes, "%s, so that is the rate.\n%s", error->cause, error->remedy);
        error_free(error);
    }
    attr->freq = 1;
    attr->sample_freq = MIN(frequency ?: request->usual_frequency ?: USUAL_FREQUENCY, most);
    attr->sample_type |= PERF_SAMPLE_PERIOD;
    return NULL;
}

// Each sample takes the full size of its stack copy in the ring. In a small ring something has to
// give: the rate if the user left it to us, and otherwise the copy.
static void fit_stack_to_ring(const struct plan *plan, struct event *event, bool size_given)
{
    struct perf_event_attr *attr = &event->attr;
    bool rate_given = !attr->freq || plan->request->frequency || event->terms.frequency;
    u64 held = rate_given && attr->freq ? MAX(attr->sample_freq / RING_HOLDS_PART, RING_HOLDS_MIN)
                                        : RING_HOLDS_MIN;
    u64 fitting = MAX(plan->ring_size / held, MIN(8 * KIB, plan->ring_size / RING_HOLDS_MIN));
    u64 wanted = attr->sample_stack_user, rate = attr->sample_freq;
    if (!size_given && plan->ring_size < BUSY_RING / 2)
        attr->sample_stack_user = MIN(wanted, fitting / sizeof(u64) * sizeof(u64));
    if (!rate_given)
        attr->sample_freq =
            MIN(rate, MAX(plan->ring_size / attr->sample_stack_user, 1) * RING_HOLDS_PART);
    if (attr->sample_stack_user == wanted && attr->sample_freq == rate)
        return;
    struct error *advice =
        error_new("buffers of %zu KB for each CPU allow only", plan->ring_size / KIB);
    advice =
        plan->request->ring_size
            ? error_remedy(advice, "Use a larger -m.")
            : remedy_locked_memory(advice, plan->target->cpus.count * (BUSY_RING / 2 + 4 * KIB));
    if (attr->sample_stack_user != wanted)
        note_warning(plan->notes, "%s %zu KB of stack in each sample.\n%s", advice->cause,
                     attr->sample_stack_user / KIB, advice->remedy);
    if (attr->sample_freq != rate)
        note_warning(plan->notes, "%s %" PRIu64 " samples a second.\n%s", advice->cause,
                     (u64)attr->sample_freq, advice->remedy);
    error_free(advice);
}

static struct error *set_call_graph(const struct plan *plan, struct event *event)
{
    struct perf_event_attr *attr = &event->attr;
    enum call_graph kind = call_graph_of(plan->request, event);
    if (kind == CALL_GRAPH_NO && event->terms.max_stack && !event->terms.call_graph)
        kind = CALL_GRAPH_FP;
    if (kind == CALL_GRAPH_NO)
        return NULL;
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    u64 depth = event->terms.max_stack ?: plan->request->max_stack;
    u64 deepest = read_number(PERF_MAX_STACK_DEPTH, "/proc/sys/kernel/perf_event_max_stack");
    if (depth > MIN(deepest, UINT16_MAX))
        return remedy_sysctl(
            error_new("this kernel's call chains have at most %" PRIu64 " frames", deepest),
            "perf_event_max_stack", (i64)depth);
    attr->sample_max_stack = depth;
    attr->exclude_callchain_kernel |= plan->request->only_user_frames;
    attr->exclude_callchain_user |= plan->request->only_kernel_frames;

    if (kind == CALL_GRAPH_LBR) {
        if (attr->branch_sample_type)
            return error_new("--call-graph lbr needs the branch records, so it excludes -b and -j");
        attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
                                   PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS |
                                   PERF_SAMPLE_BRANCH_HW_INDEX;
    } else if (kind == CALL_GRAPH_DWARF) {
        u64 size = event->terms.stack_size ?: plan->request->stack_size;
        if (size > STACK_COPY_MAX)
            return error_new("a sample holds at most %d bytes of stack", STACK_COPY_MAX);
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user |= arch_unwind_registers(arch_native());
        if (plan->request->has_copier && sampling_wants_copier(plan->request, event)) {
            // A sample of a large stack may have to stand for several.
            attr->sample_type |= event_interrupts(event) ? PERF_SAMPLE_PERIOD : 0;
            return NULL;
        }
        attr->sample_stack_user = ALIGN_UP(size ?: STACK_COPY_USUAL, sizeof(u64));
        fit_stack_to_ring(plan, event, size != 0);
    }
    return NULL;
}

static u64 bits_if(bool wanted, u64 bits)
{
    return wanted ? bits : 0;
}

static void set_fields(const struct plan *plan, struct event *event, bool one_of_several)
{
    // An event that the recorder added for its own use has none of the user's extras.
    const struct sampling_request plain = {.cpu = plan->request->cpu};
    const struct sampling_request *request = event->always_on ? &plain : plan->request;
    struct perf_event_attr *attr = &event->attr;
    bool raw = request->raw || attr->type == PERF_TYPE_TRACEPOINT || attr_is_written_by_bpf(attr);
    u64 branches = event->terms.branch_type ?: request->branch_type;
    attr->branch_sample_type = branches == BRANCH_TYPE_NO ? 0 : branches;
    attr->sample_regs_user = request->user_registers;
    attr->sample_regs_intr = request->interrupt_registers;
    // The time is always taken: without it, a sample could not be matched to its mappings.
    attr->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                        bits_if(one_of_several || request->identifiers, PERF_SAMPLE_IDENTIFIER) |
                        bits_if(raw || request->cpu || plan->target->kind == TARGET_CPUS ||
                                    plan->target->request.cpus,
                                PERF_SAMPLE_CPU) |
                        bits_if(raw, PERF_SAMPLE_RAW) |
                        bits_if(request->addresses, PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC) |
                        bits_if(request->physical_addresses, PERF_SAMPLE_PHYS_ADDR) |
                        bits_if(request->data_page_sizes, PERF_SAMPLE_DATA_PAGE_SIZE) |
                        bits_if(request->code_page_sizes, PERF_SAMPLE_CODE_PAGE_SIZE) |
                        bits_if(request->cgroups, PERF_SAMPLE_CGROUP) |
                        bits_if(request->weights, PERF_SAMPLE_WEIGHT_STRUCT) |
                        bits_if(attr->branch_sample_type, PERF_SAMPLE_BRANCH_STACK) |
                        bits_if(attr->sample_regs_user, PERF_SAMPLE_REGS_USER) |
                        bits_if(attr->sample_regs_intr, PERF_SAMPLE_REGS_INTR);
    attr->exclude_kernel |= request->all_user;
    attr->exclude_user |= request->all_kernel;
}

static void set_common(const struct plan *plan, struct perf_event_attr *attr)
{
    attr->sample_id_all = 1;
    attr->read_format |= PERF_FORMAT_ID | PERF_FORMAT_LOST | PERF_FORMAT_TOTAL_TIME_ENABLED |
                         PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr->use_clockid = 1;
    attr->clockid = sampling_clock(plan->request);
}

// Only the leader of a group with :S samples, and reads the others as it does.
static void set_group_reading(struct event_list *events, size_t index)
{
    struct event *event = &events->items[index], *leader = &events->items[event->leader];
    if (!leader->sample_read)
        return;
    event->attr.sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_IDENTIFIER;
    if (event_group_size(events, event->leader) > 1)
        event->attr.read_format |= PERF_FORMAT_GROUP;
    if (event != leader) {
        event->attr.freq = 0;
        event->attr.sample_period = 0;
    }
}

static void set_tracking(const struct plan *plan, struct perf_event_attr *attr)
{
    attr->mmap = attr->mmap2 = attr->build_id = 1;
    attr->comm = attr->comm_exec = attr->task = attr->ksymbol = 1;
    attr->mmap_data = plan->request->addresses;
    attr->context_switch = plan->request->switches;
    attr->namespaces = plan->request->namespaces;
    attr->cgroup = plan->request->cgroups;
}

static void add_tracking_event(const struct plan *plan, struct event_list *events)
{
    u64 shared = events->items[0].attr.sample_type & PERF_SAMPLE_CPU;
    struct event *dummy = event_list_add(events, "dummy:u");
    dummy->always_on = true;
    dummy->attr = (struct perf_event_attr){
        DUMMY_EVENT_ATTR,
        .size = sizeof dummy->attr,
        .sample_period = 1,
        .sample_type =
            PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER | shared,
    };
    set_common(plan, &dummy->attr);
    set_tracking(plan, &dummy->attr);
}

static struct error *check_event(const struct event *event)
{
    if (event->tool)
        return error_remedy(error_new("%s cannot be sampled", event->name),
                            "Count it with 'stethos stat'.");
    if (event->terms.time == CHOICE_NO)
        return error_remedy(error_new("%s: time=0 is not supported", event->name),
                            "Samples need their times to be unwound and named, and compress well.");
    return NULL;
}

struct error *sampling_configure(const struct sampling_request *request, struct event_list *events,
                                 const struct target *target, bool apart, size_t ring_size,
                                 struct notes *notes)
{
    const struct plan plan = {request, target, ring_size, notes};
    // An event that is on some CPUs only would miss what happens on the others.
    apart |= target->kind == TARGET_CPUS || events->items[0].cpus.count;
    vec_each (event, events) {
        TRY(check_event(event));
        set_fields(&plan, event,
                   events->count > 1 || apart || request->has_copier || request->has_tickers);
        set_common(&plan, &event->attr);
        TRY(set_rate(&plan, event));
        TRY(set_call_graph(&plan, event));
        set_group_reading(events, event - events->items);
    }
    if (apart)
        add_tracking_event(&plan, events);
    else
        set_tracking(&plan, &events->items[0].attr);
    return NULL;
}
