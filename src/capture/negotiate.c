#include "capture/negotiate.h"

#include "arch/arch.h"
#include "events/attr_fields.h"
#include "host/permissions.h"
#include "host/refusal.h"

#include <errno.h>

struct open_attempt {
    struct event *event;
    struct placement at;
    struct notes *notes;
};

static int try_open(const struct open_attempt *attempt, struct perf_event_attr *attr)
{
    const struct placement *at = &attempt->at;
    int fd = perf_event_open(attr, at->pid, at->cpu, at->group, at->flags), number = errno;
    if (attempt->notes && attempt->notes->verbosity >= 2) {
        autobuffer struct buffer fields = {0};
        put_attr_fields(&fields, attr, "\n  %-32s %s", "");
        note_detail(attempt->notes, "perf_event_attr of %s:%s\n  pid %d, cpu %d, group %d: %s",
                    attempt->event->name, buffer_string(&fields), at->pid, at->cpu, at->group,
                    fd < 0 ? strerror(number) : "opened");
    }
    errno = number;
    return fd;
}

// Gives up the newest feature in use that a recording can do without, and returns its name.
static const char *drop_newest_feature(struct perf_event_attr *attr)
{
#define DROP(field, bits, name) \
    if (attr->field & (bits)) { \
        attr->field ^= (bits);  \
        return name;            \
    }
    // Only the CPU's own PMU gives it, and only since Linux 5.19.
    DROP(sample_regs_user, (u64)arch_native()->has_vector_granule << VECTOR_GRANULE,
         "SVE's vector length")
    DROP(inherit, (attr->sample_type & PERF_SAMPLE_READ) != 0, "group samples of new threads")
    DROP(read_format, PERF_FORMAT_LOST, "counts of lost samples")
    DROP(build_id, 1, "build ids in mappings")
    if (attr->sample_type & PERF_SAMPLE_WEIGHT_STRUCT) {
        attr->sample_type ^= PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_WEIGHT;
        return "weights in several parts";
    }
    DROP(text_poke, 1, "records of changes to kernel code")
    DROP(cgroup, 1, "records of cgroups")
    DROP(branch_sample_type, PERF_SAMPLE_BRANCH_HW_INDEX, "the index of branch stacks")
    DROP(bpf_event, 1, "records of BPF programs")
    DROP(ksymbol, 1, "records of new kernel symbols")
    DROP(namespaces, 1, "records of namespaces")
    return NULL;
}

// Opens the event as it is, or else without what an older kernel or a simpler PMU lacks.
static int open_compatibly(const struct open_attempt *attempt)
{
    struct event *event = attempt->event;
    int fd = try_open(attempt, &event->attr), number = errno;
    if (fd >= 0 || (number != EINVAL && number != E2BIG && number != EOPNOTSUPP))
        return fd;
    struct perf_event_attr plainer = event->attr;
    const char *dropped = NULL;
    do {
        for (int with_guests = !dropped; fd < 0 && with_guests <= 1; with_guests++) {
            struct perf_event_attr attr = plainer;
            if (with_guests && (event->guest_given || !attr.exclude_guest))
                break;
            attr.exclude_guest &= !with_guests;
            if ((fd = try_open(attempt, &attr)) < 0) {
                // A kernel looks at the event and the caller only once it knows every field.
                number = errno == EINVAL ? number : errno;
                continue;
            }
            if (event->attr.inherit && !attr.inherit)
                note_warning(attempt->notes, "this kernel cannot read a group in the samples of "
                                             "new threads, so they are left out");
            if (dropped)
                note_detail(attempt->notes, "%s: this kernel lacks %s", event->name, dropped);
            event->attr = attr;
        }
    } while (fd < 0 && (dropped = drop_newest_feature(&plainer)));
    errno = number;
    return fd;
}

static int open_precisely(const struct open_attempt *attempt)
{
    struct event *event = attempt->event;
    if (!event->most_precise)
        return open_compatibly(attempt);
    for (event->attr.precise_ip = 3;; event->attr.precise_ip--) {
        int fd = open_compatibly(attempt);
        if (fd >= 0 || !event->attr.precise_ip)
            return fd;
    }
}

static int open_as_permitted(const struct open_attempt *attempt)
{
    struct event *event = attempt->event;
    int fd = open_precisely(attempt);
    if (fd >= 0 || errno != EACCES || event->attr.exclude_kernel || event->attr.exclude_user)
        return fd;
    struct perf_event_attr whole = event->attr;
    event->attr.exclude_kernel = event->attr.exclude_hv = 1;
    event->attr.exclude_callchain_kernel = (whole.sample_type & PERF_SAMPLE_CALLCHAIN) != 0;
    fd = open_precisely(attempt);
    int number = errno;
    if (fd < 0 && number == EINVAL && whole.type >= PERF_TYPE_MAX) {
        event->attr = whole; // this PMU cannot leave out the kernel, so permission is what lacks
        number = EACCES;
    } else if (fd >= 0 || refusal_means_unsupported(number)) {
        event_name_add_modifier(event, 'u');
    }
    errno = number;
    return fd;
}

static void become_clock(struct event *event)
{
    struct perf_event_attr *attr = &event->attr;
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_CPU_CLOCK;
    attr->precise_ip = event->most_precise = false;
    event_set_time_unit(event);
    free(event->name);
    event->name = xasprintf("cpu-clock%s", attr->exclude_kernel ? ":u"
                                           : attr->exclude_user ? ":k"
                                                                : "");
}

// The hardware puts a precise event's instruction into registers that are otherwise those of the
// later interrupt, and a walk cannot start from that mixture. A stack matters more than the skid.
static void forgo_precision(struct event *event)
{
    event->most_precise = false;
    char *names[] = {event->name, event->family_name};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (names[i] && (ends_with(names[i], ":P") || ends_with(names[i], "/P")))
            names[i][strlen(names[i]) - (ends_with(names[i], ":P") ? 2 : 1)] = '\0';
}

int event_negotiate(struct event *event, struct placement at, bool sampling, struct notes *notes)
{
    const struct open_attempt attempt = {event, at, notes};
    struct perf_event_attr *attr = &event->attr;
    if (attr->exclude_kernel && attr->sample_type & PERF_SAMPLE_CALLCHAIN &&
        attr->type != PERF_TYPE_TRACEPOINT)
        attr->exclude_callchain_kernel = 1;
    if (event->is_default && attr->sample_type & PERF_SAMPLE_STACK_USER)
        forgo_precision(event);
    if (attr->sample_type & PERF_SAMPLE_STACK_USER && arch_native_vector_granule())
        attr->sample_regs_user |= UINT64_C(1) << VECTOR_GRANULE;
    int fd = open_as_permitted(&attempt);

    bool absent = errno == ENOENT || errno == ENXIO || errno == ENODEV ||
                  (errno == EOPNOTSUPP && event->is_default);
    if (fd >= 0 || !sampling || !attr_is_cycles(attr) || !absent ||
        attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        return fd;
    if (!event->is_default)
        note_warning(notes, "this machine cannot count cycles; sampling cpu-clock instead");
    become_clock(event);
    return open_as_permitted(&attempt);
}
