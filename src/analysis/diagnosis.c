#include "analysis/diagnosis.h"

#include "base/build_id.h"
#include "base/file.h"
#include "capture/bpf_object.h"
#include "events/pmu.h"
#include "events/vendor.h"
#include "host/refusal.h"
#include "host/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

// Deep stacks at the usual rate need about this much ring buffer on each CPU.
#define WANTED_RING (4 * MIB)

enum {
    USUAL_SAMPLE_RATE = 4000
};

// A check returns the lack, or says in `good` what there is.
typedef struct error *check(const struct permissions *permissions, struct buffer *good);

static const char *sudo(void)
{
    return geteuid() ? "sudo " : "";
}

// Opens an event as a command would, so that the answer is the kernel's and not our guess.
static struct error *try_event(struct perf_event_attr attr, pid_t pid)
{
    attr.disabled = 1;
    autoclose int fd = perf_event_open(&attr, pid, pid < 0 ? sched_getcpu() : -1, -1, 0);
    return fd >= 0 ? NULL : refusal_explain(&(struct refusal){errno, &attr, pid, false});
}

static struct error *own_programs(const struct permissions *permissions, struct buffer *good)
{
    put_format(good, "can be measured (kernel.perf_event_paranoid is %d)", permissions->paranoid);
    return try_event((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE, .exclude_kernel = 1}, 0);
}

static struct error *kernel_code(const struct permissions *permissions, struct buffer *good)
{
    put_text(good, "is included in counts and stacks");
    return try_event((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE}, 0);
}

static struct error *whole_cpus(const struct permissions *permissions, struct buffer *good)
{
    put_text(good, "can be measured, with -a, -C and -G");
    return try_event((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE}, -1);
}

static struct error *counters(const struct permissions *permissions, struct buffer *good)
{
    scoped(pmu_list_free) struct pmu_list pmus = {0};
    pmu_list_read_cores(&pmus);
    put_text(good, "are there");
    for (size_t i = 0; i < pmus.cores; i++)
        put_format(good, "%s%s", i ? ", " : ": ", pmus.items[i].name);
    if (read_number(0, "/proc/sys/kernel/nmi_watchdog") == 1)
        put_text(good, " (the NMI watchdog holds one)");
    return try_event((struct perf_event_attr){.type = PERF_TYPE_HARDWARE, .exclude_kernel = 1}, 0);
}

static struct error *vendor_names(const struct permissions *permissions, struct buffer *good)
{
    put_text(good, "are looked up with libpfm4");
    return vendor_events_available() ? NULL
                                     : error_remedy(error_new("libpfm4 is not installed"),
                                                    "%sapt install libpfm4", sudo());
}

static struct error *sample_rate(const struct permissions *permissions, struct buffer *good)
{
    i64 rate = read_number(0, "/proc/sys/kernel/perf_event_max_sample_rate");
    put_format(good, "may be up to %" PRId64 " a second", rate);
    return rate >= USUAL_SAMPLE_RATE
               ? NULL
               : remedy_sysctl(
                     error_new("the kernel allows only %" PRId64 " samples a second", rate),
                     "perf_event_max_sample_rate", USUAL_SAMPLE_RATE);
}

static struct error *kernel_names(const struct permissions *permissions, struct buffer *good)
{
    put_format(good, "can be read (kernel.kptr_restrict is %d)", permissions->kptr_restrict);
    if (access("/proc/kallsyms", R_OK) != 0)
        return error_remedy(error_errno(errno, "cannot read /proc/kallsyms"),
                            "Name the kernel's symbols with --vmlinux or --kallsyms.");
    return permissions_check_kernel_names(permissions);
}

static struct error *locked_memory(const struct permissions *permissions, struct buffer *good)
{
    u64 bytes = permissions_lockable(permissions), cpus = sysconf(_SC_NPROCESSORS_ONLN);
    if (bytes == UINT64_MAX)
        put_text(good, "is unlimited for ring buffers");
    else
        put_format(good, "allows %" PRIu64 " KiB of ring buffer for each CPU", bytes / cpus / KIB);
    if (bytes / cpus > WANTED_RING)
        return NULL;
    return remedy_locked_memory(
        error_new("only %" PRIu64
                  " KiB of ring buffer for each CPU: deep stacks at high rates may lose samples",
                  bytes / cpus / KIB),
        (WANTED_RING + getpagesize()) * cpus);
}

// `root` stays NULL if it is not mounted, but will be when it is needed.
static struct error *find_tracefs(const struct permissions *permissions, char **root)
{
    struct error *error = tracefs_find_mounted(root);
    if (!error || error->number != ENOENT || !permissions_capable(permissions, CAP_SYS_ADMIN))
        return error;
    error_free(error);
    return NULL;
}

static struct error *tracefs(const struct permissions *permissions, struct buffer *good)
{
    autofree char *root = NULL;
    TRY(find_tracefs(permissions, &root));
    put_format(good, root ? "is readable at %s" : "will be mounted at %s when needed",
               root ?: TRACEFS_HOME);
    return NULL;
}

static struct error *tracepoint_fields(const struct permissions *permissions, struct buffer *good)
{
    put_text(good, "can be recorded");
    return permissions_check(permissions, ACCESS_RAW_TRACEPOINTS);
}

static struct error *bpf(const struct permissions *permissions, struct buffer *good)
{
    union bpf_attr ring;
    memset(&ring, 0, sizeof ring);
    ring.map_type = BPF_MAP_TYPE_RINGBUF;
    ring.max_entries = getpagesize();
    autoclose int fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &ring, sizeof ring);
    int number = fd < 0 ? errno : 0;
    bool privileged = permissions_capable(permissions, CAP_SYS_ADMIN) ||
                      (permissions_capable(permissions, CAP_BPF) &&
                       permissions_capable(permissions, CAP_PERFMON));
    if (!privileged)
        return error_remedy(error_new("tracing programs need CAP_BPF and CAP_PERFMON"),
                            "Run stethos with sudo.");
    if (number)
        return error_remedy(
            error_errno(number, "cannot make a BPF ring buffer"),
            "It takes Linux 5.8 with CONFIG_BPF_SYSCALL, and no lockdown or seccomp filter.");
    if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
        return error_remedy(error_new("this kernel does not describe its types"),
                            "Use a kernel built with CONFIG_DEBUG_INFO_BTF.");
    if (bpf_kernel_is_old())
        return error_remedy(
            error_new("this kernel's is old: large stacks cost more, those that a thread switched "
                      "from are cut, heaps cannot be probed, and trace may show no strings"),
            "Use Linux 5.17 or later.");
    put_text(good, "can be used, with the kernel's types");
    return NULL;
}

static struct error *probes(const struct permissions *permissions, const char *kind,
                            const char *config)
{
    if (read_number(-1, "/sys/bus/event_source/devices/%s/type", kind) < 0)
        return error_remedy(error_new("this kernel has no %ss", kind),
                            "Use a kernel built with %s.", config);
    autofree char *root = NULL;
    struct error *error = find_tracefs(permissions, &root);
    autofree char *path = xasprintf("%s/%s_events", root ?: TRACEFS_HOME, kind);
    if (error && geteuid() == 0)
        return error;
    if (succeeded(error) && (!root || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0))
        return NULL;
    return error_remedy(error_new("%s cannot be written", path), "Define probes with sudo.");
}

static struct error *kernel_probes(const struct permissions *permissions, struct buffer *good)
{
    put_text(good, "can be defined");
    return probes(permissions, "kprobe", "CONFIG_KPROBE_EVENTS");
}

static struct error *user_probes(const struct permissions *permissions, struct buffer *good)
{
    put_text(good, "can be defined");
    return probes(permissions, "uprobe", "CONFIG_UPROBE_EVENTS");
}

// Puts where the C library's debug file would be, by the build id in our own memory.
static int locate_libc_debug(struct dl_phdr_info *object, size_t size, void *path)
{
    for (int i = 0; i < object->dlpi_phnum && strstr(object->dlpi_name, "/libc."); i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_NOTE)
            continue;
        struct build_id id = build_id_from_notes(
            bytes_of((const void *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz));
        if (id.size) {
            struct build_id_text text = build_id_text(&id);
            put_format(path, "/usr/lib/debug/.build-id/%.2s/%s.debug", text.hex, text.hex + 2);
            return 1;
        }
    }
    return 0;
}

static struct error *library_symbols(const struct permissions *permissions, struct buffer *good)
{
    autobuffer struct buffer path = {0};
    put_text(good, "are installed for the C library");
    if (dl_iterate_phdr(locate_libc_debug, &path) && access(buffer_string(&path), R_OK) == 0)
        return NULL;
    return error_remedy(
        error_new("the C library has no debug file, so its inner functions have no names"),
        "%sapt install libc6-dbg", sudo());
}

static struct error *kernel_symbols(const struct permissions *permissions, struct buffer *good)
{
    static const char *const places[][2] = {{"/usr/lib/debug/boot/vmlinux-", ""},
                                            {"/usr/lib/debug/lib/modules/", "/vmlinux"},
                                            {"/boot/vmlinux-", ""},
                                            {"/lib/modules/", "/build/vmlinux"}};
    struct utsname kernel;
    uname(&kernel);
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        autofree char *path = xasprintf("%s%s%s", places[i][0], kernel.release, places[i][1]);
        if (access(path, R_OK) == 0) {
            put_format(good, "is in %s", path);
            return NULL;
        }
    }
    return error_remedy(
        error_new("there is no vmlinux, so kernel functions have names but no lines"),
        "%sapt install linux-image-%s-dbg", sudo(), kernel.release);
}

static struct error *container(const struct permissions *permissions, struct buffer *good)
{
    autofree char *kind = container_kind();
    put_format(good, kind ? "%s, with the privileges to measure" : "none", kind);
    if (!kind || permissions_capable(permissions, CAP_PERFMON) ||
        permissions_capable(permissions, CAP_SYS_ADMIN))
        return NULL;
    return error_remedy(
        error_new("%s, without CAP_PERFMON; the kernel's settings are the host's", kind),
        "Start the container with --cap-add PERFMON.");
}

static const struct {
    const char *topic;
    check *run;
} checks[] = {
    {"own programs", own_programs},
    {"kernel code", kernel_code},
    {"whole CPUs", whole_cpus},
    {"hardware counters", counters},
    {"vendor events", vendor_names},
    {"sample rate", sample_rate},
    {"locked memory", locked_memory},
    {"kernel names", kernel_names},
    {"tracefs", tracefs},
    {"tracepoint fields", tracepoint_fields},
    {"BPF", bpf},
    {"kernel probes", kernel_probes},
    {"user probes", user_probes},
    {"debug symbols", library_symbols},
    {"kernel debug data", kernel_symbols},
    {"container", container},
};

void diagnosis_run(struct diagnosis *diagnosis)
{
    struct permissions permissions = permissions_read();
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        autobuffer struct buffer good = {0};
        struct error *lack = checks[i].run(&permissions, &good);
        vec_push(&diagnosis->findings, (struct finding){
                                           .topic = checks[i].topic,
                                           .is_fine = !lack,
                                           .text = lack ? take(lack->cause) : buffer_take(&good),
                                           .fix = lack ? take(lack->remedy) : NULL,
                                       });
        error_free(lack);
    }
    diagnosis->can_measure = diagnosis->findings.items[0].is_fine;
}

void diagnosis_deinit(struct diagnosis *diagnosis)
{
    vec_each (finding, &diagnosis->findings) {
        free(finding->text);
        free(finding->fix);
    }
    vec_free(&diagnosis->findings);
}
