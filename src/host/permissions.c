#include "host/permissions.h"

#include "base/file.h"
#include "host/cpus.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYSCTL "/proc/sys/kernel/"

static bool in_user_namespace(void)
{
    autofree char *map = read_text("/proc/self/uid_map");
    return map && !ends_with(map, " 4294967295");
}

static u64 effective_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    if (syscall(SYS_capget, &header, sets) != 0 || in_user_namespace())
        return 0;
    return (u64)sets[1].effective << 32 | sets[0].effective;
}

struct permissions permissions_read(void)
{
    int paranoid = (int)read_number(INT_MAX, SYSCTL "perf_event_paranoid");
    return (struct permissions){
        .has_perf_events = paranoid != INT_MAX,
        .paranoid = paranoid,
        .kptr_restrict = (int)read_number(0, SYSCTL "kptr_restrict"),
        .capabilities = effective_capabilities(),
        .filtered = prctl(PR_GET_SECCOMP) > 0,
    };
}

bool permissions_capable(const struct permissions *permissions, int capability)
{
    return permissions->capabilities >> capability & 1;
}

struct error *permissions_give_up(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0}, *set = &sets[CAP_TO_INDEX(capability)];
    if (syscall(SYS_capget, &header, sets) != 0)
        return error_errno(errno, "cannot read our capabilities");
    set->effective &= ~CAP_TO_MASK(capability);
    set->permitted &= ~CAP_TO_MASK(capability);
    set->inheritable &= ~CAP_TO_MASK(capability);
    return syscall(SYS_capset, &header, sets) == 0
               ? NULL
               : error_errno(errno, "cannot give up a capability");
}

struct error *remedy_sysctl(struct error *error, const char *name, i64 value)
{
    autofree char *container = container_kind();
    return error_remedy(error, "%ssysctl kernel.%s=%" PRId64 "%s",
                        geteuid() || container ? "sudo " : "", name, value,
                        container ? "  # on the host" : "");
}

static const char *activity(enum access_right access)
{
    static const char *const activities[] = {
        "recording tracepoint fields",
        "measuring whole CPUs",
        "measuring the kernel",
        "all measuring without privileges",
    };
    return activities[access - ACCESS_RAW_TRACEPOINTS];
}

struct error *permissions_check(const struct permissions *permissions, enum access_right access)
{
    if (!permissions->has_perf_events)
        return error_remedy(error_new("this kernel has no performance events"),
                            "Use a kernel built with CONFIG_PERF_EVENTS.");
    // Levels above 2 are a patch of Debian's and Android's, which CAP_PERFMON does not satisfy.
    bool exempt = permissions_capable(permissions, CAP_SYS_ADMIN) ||
                  (permissions_capable(permissions, CAP_PERFMON) && permissions->paranoid <= 2);
    if (exempt || permissions->paranoid <= (int)access)
        return NULL;
    struct error *error = error_new("kernel.perf_event_paranoid is %d, which forbids %s",
                                    permissions->paranoid, activity(access));
    error->number = EACCES;
    return remedy_sysctl(error, "perf_event_paranoid",
                         permissions_capable(permissions, CAP_PERFMON) ? 2 : access);
}

struct error *permissions_check_kernel_names(const struct permissions *permissions)
{
    int level = permissions->kptr_restrict;
    bool privileged = permissions_capable(permissions, CAP_SYSLOG);
    if (privileged ? level <= 1 : level == 0 && permissions->paranoid <= ACCESS_KERNEL)
        return NULL;
    struct error *error =
        level ? error_new("kernel.kptr_restrict is %d, which hides kernel addresses", level)
              : error_new("kernel.perf_event_paranoid is %d, which hides kernel addresses",
                          permissions->paranoid);
    if (level)
        error = remedy_sysctl(error, "kptr_restrict", privileged);
    if (!privileged && permissions->paranoid > ACCESS_KERNEL)
        error = remedy_sysctl(error, "perf_event_paranoid", ACCESS_KERNEL);
    return error;
}

static u64 online_count(void)
{
    autovec int_vec cpus = {0};
    cpus_online(&cpus);
    return MAX(cpus.count, 1);
}

u64 permissions_lockable(const struct permissions *permissions)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (permissions->paranoid < 0 || permissions_capable(permissions, CAP_IPC_LOCK) ||
        limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    return read_number(0, SYSCTL "perf_event_mlock_kb") * KIB * online_count() + limit.rlim_cur;
}

struct error *remedy_locked_memory(struct error *error, u64 bytes)
{
    u64 for_each_cpu = ALIGN_UP(bytes / online_count(), 4 * KIB);
    return remedy_sysctl(error, "perf_event_mlock_kb", (i64)(for_each_cpu / KIB));
}

char *container_kind(void)
{
    if (access("/.dockerenv", F_OK) == 0)
        return xstrdup("docker");
    if (access("/run/.containerenv", F_OK) == 0)
        return xstrdup("podman");
    if (getenv("KUBERNETES_SERVICE_HOST"))
        return xstrdup("kubernetes");
    char *named = read_text("/run/systemd/container");
    return named || !in_user_namespace() ? named : xstrdup("user namespace");
}

int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group,
                    unsigned long flags)
{
    attr->size = sizeof *attr; // an older kernel accepts it while the part it lacks is zero
    return (int)syscall(SYS_perf_event_open, attr, pid, cpu, group, flags | PERF_FLAG_FD_CLOEXEC);
}

int perf_event_probe(u32 type, u64 config)
{
    struct perf_event_attr attr = {
        .type = type, .config = config, .disabled = 1, .exclude_kernel = 1, .exclude_hv = 1};
    autoclose int fd = perf_event_open(&attr, 0, -1, -1, 0);
    return fd < 0 ? errno : 0;
}
