#include "host/refusal.h"

#include "base/file.h"
#include "host/tasks.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

// Each of these knows one family of causes, and returns NULL if it is none of them.
typedef struct error *explainer(const struct refusal *refusal);

static struct error *explained(const char *cause, const char *remedy)
{
    return error_remedy(error_new("%s", cause), "%s", remedy);
}

static enum access_right access_needed(const struct refusal *refusal)
{
    const struct perf_event_attr *attr = refusal->attr;
    if (attr->type == PERF_TYPE_TRACEPOINT && attr->sample_type & PERF_SAMPLE_RAW &&
        (refusal->number == EPERM || refusal->tid == -1))
        return ACCESS_RAW_TRACEPOINTS;
    if (refusal->tid == -1)
        return ACCESS_WHOLE_CPUS;
    bool sees_kernel = !attr->exclude_kernel || attr->sample_type & PERF_SAMPLE_PHYS_ADDR;
    return sees_kernel ? ACCESS_KERNEL : ACCESS_OWN_PROGRAMS;
}

static struct error *explain_permission(const struct refusal *refusal)
{
    if (refusal->number != EACCES && refusal->number != EPERM && refusal->number != ENOSYS)
        return NULL;
    struct permissions permissions = permissions_read();
    int plainest = perf_event_probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    if (permissions.filtered && (plainest == EPERM || plainest == ENOSYS))
        return explained("a seccomp filter forbids perf_event_open",
                         "Start the container with --cap-add PERFMON.");
    uid_t owner = refusal->tid > 0 ? task_user(refusal->tid) : (uid_t)-1;
    if (owner != (uid_t)-1 && owner != getuid() && !permissions_capable(&permissions, CAP_PERFMON))
        return error_remedy(error_new("task %d belongs to user %u", refusal->tid, owner),
                            "Run this as that user, or with sudo.");
    TRY(permissions_check(&permissions, access_needed(refusal)));
    if (refusal->attr->type == PERF_TYPE_TRACEPOINT && !plainest)
        return explained("the kernel does not offer this tracepoint for such use",
                         "Leave it out. Most of those under ftrace: serve only ftrace itself.");
    if (refusal->tid > 0 && !plainest)
        return error_remedy(error_new("task %d may not be traced by this user", refusal->tid),
                            "It is set-uid or not dumpable: run this with sudo.");
    return explained("a security policy (SELinux, AppArmor or lockdown) forbids it",
                     "The kernel's log says which: dmesg | tail");
}

static struct error *explain_limit(const struct refusal *refusal)
{
    const struct perf_event_attr *attr = refusal->attr;
    struct rlimit files;
    if (refusal->number == EMFILE && getrlimit(RLIMIT_NOFILE, &files) == 0)
        return error_remedy(
            error_new("the limit of %ju open files is too low", (uintmax_t)files.rlim_cur),
            "Each event takes one for each CPU or thread. Ask for fewer, or raise 'ulimit -Hn'.");
    if (refusal->number == EOVERFLOW)
        return remedy_sysctl(error_new("max-stack is above the kernel's limit"),
                             "perf_event_max_stack", attr->sample_max_stack);
    i64 rate = read_number(INT64_MAX, "/proc/sys/kernel/perf_event_max_sample_rate");
    if (refusal->number == EINVAL && attr->freq && attr->sample_freq > (u64)rate)
        return remedy_sysctl(error_new("the kernel allows %" PRId64 " samples a second", rate),
                             "perf_event_max_sample_rate", (i64)attr->sample_freq);
    if (refusal->number == EBUSY)
        return explained("another program has these counters to itself",
                         "Stop the other profiler and try again.");
    return NULL;
}

static struct error *explain_breakpoint(const struct refusal *refusal)
{
    if (refusal->attr->type != PERF_TYPE_BREAKPOINT)
        return NULL;
    if (refusal->number == ENOSPC)
        return explained("every debug register is in use", "Most CPUs have four: watch fewer.");
    return explained("the CPU cannot watch this address in this way",
                     "The address must be a multiple of the length (1, 2, 4 or 8), and x86 cannot "
                     "watch reads alone: use rw.");
}

static struct error *explain_hardware(const struct refusal *refusal)
{
    const struct perf_event_attr *attr = refusal->attr;
    if (!refusal_means_unsupported(refusal->number))
        return NULL;
    bool of_the_cpu = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
                      attr->type == PERF_TYPE_RAW;
    if (of_the_cpu && perf_event_probe(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES) == ENOENT)
        return explained("this machine has no hardware counters",
                         "A virtual machine needs its PMU turned on (QEMU: -cpu host).\nSoftware "
                         "events work without: see 'stethos list sw'.");
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        return explained("this event cannot record branches on this machine",
                         "Branch stacks and LBR call graphs need a hardware event on a CPU that "
                         "keeps them. For call graphs, use --call-graph dwarf.");
    if (refusal->number == ENOENT)
        return explained("this machine does not have the event", "'stethos list' shows its own.");
    if (attr->precise_ip && of_the_cpu)
        return explained("the CPU cannot sample it so precisely",
                         "Use fewer p modifiers, or P for the most it can do.");
    if (refusal->in_group)
        return explained("it does not fit in its group",
                         "A group must fit the counters of one PMU at once. Split it, or write "
                         "{...}:W to have it split when needed.");
    if (attr->sample_period && attr->type != PERF_TYPE_SOFTWARE &&
        attr->type != PERF_TYPE_TRACEPOINT)
        return explained("its PMU cannot take such samples", "Count it with 'stethos stat'.");
    if (attr->type >= PERF_TYPE_MAX && (attr->exclude_kernel || attr->exclude_user))
        return explained("its PMU cannot tell user code from the kernel",
                         "Leave out the u and k modifiers.");
    if (attr->type >= PERF_TYPE_MAX && refusal->tid != -1)
        return explained("its PMU refused it for a single task", "Try whole CPUs, with -a.");
    return NULL;
}

struct error *refusal_explain(const struct refusal *refusal)
{
    static explainer *const explainers[] = {explain_permission, explain_limit, explain_breakpoint,
                                            explain_hardware};
    for (size_t i = 0; i < ARRAY_SIZE(explainers); i++) {
        struct error *error = explainers[i](refusal);
        if (error) {
            error->number = refusal->number;
            return error;
        }
    }
    return error_remedy(error_errno(refusal->number, "the kernel refused it"),
                        "-vv shows what was asked; 'stethos doctor' shows what is possible.");
}

bool refusal_means_unsupported(int number)
{
    return number == ENOENT || number == EINVAL || number == EOPNOTSUPP || number == ENXIO ||
           number == ENODEV;
}
