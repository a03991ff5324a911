#include "capture/sleepers.h"

#include "base/file.h"
#include "capture/copier.h"
#include "host/pid_namespace.h"

#include "sleepers.bpf.h"
#include "sleepers_old.bpf.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct error *sleepers_load(struct bpf *bpf, struct notes *notes)
{
    TRY(bpf_kernel_is_old() ? bpf_open(bpf, sleepers_old_bpf, sizeof sleepers_old_bpf - 1)
                            : bpf_open(bpf, sleepers_bpf, sizeof sleepers_bpf - 1));
    // Each CPU keeps some of an LRU map's entries for itself.
    bpf_map__set_max_entries(bpf_map_named(bpf, "followed"),
                             65536 + 256 * MAX(libbpf_num_possible_cpus(), 1));
    return bpf_load(bpf, notes);
}

static struct error *set(const struct bpf *bpf, const char *map, int key, const void *value)
{
    if (bpf_map_update_elem(bpf_map__fd(bpf_map_named(bpf, map)), &key, value, BPF_ANY) != 0)
        return error_errno(errno, "cannot fill the BPF map '%s'", map);
    return NULL;
}

static struct error *list_threads(const struct target *target, const void *bpf)
{
    vec_each (thread, &target->threads)
        TRY(set(bpf, "followed", thread->tid, &(u8){1}));
    return NULL;
}

static struct error *borrow_copier(struct bpf *bpf, const struct sampler *sampler)
{
    int send = bpf_program__fd(bpf_program_named(bpf, "send_wakeup"));
    TRY(set(&sampler->bpf, "waker_sequels", WAKER_SEQUEL_SEND, &send));
    return set(bpf, "copier", 0, &(int){sampler_program_fd(sampler, "on_waker")});
}

struct error *sleepers_watch(struct bpf *bpf, const struct counters *counters, u32 event,
                             const struct sampler *sampler)
{
    const struct perf_event_attr *attr = &counters->events->items[event].attr;
    struct stat space;
    struct sleepers_settings settings = {in_own_pid_namespace(&space) ? space.st_ino : 0,
                                         counters->target->kind == TARGET_CPUS,
                                         (attr->sample_type & PERF_SAMPLE_CALLCHAIN) != 0};
    TRY(set(bpf, "settings", 0, &settings));
    vec_each (counter, counters)
        TRY(counter->event == event ? set(bpf, "outlets", counter->cpu, &counter->fd) : NULL);
    if (!settings.all_tasks && !counters->options.no_inherit)
        TRY(bpf_attach_raw(bpf, "on_fork", "sched_process_fork"));
    TRY(target_enlist(counters->target, list_threads, bpf));
    TRY(attr_needs_copier(attr) ? borrow_copier(bpf, sampler) : NULL);
    // Unlike sched_wakeup, which the sleeper's CPU may be left to do, this is always the waker's.
    return bpf_attach_raw(bpf, "on_waking", "sched_waking");
}

struct error *sleepers_list(const struct bpf *bpf, sleeper_vec *sleepers)
{
    int program = bpf_program__fd(bpf_program_named(bpf, "list_thread"));
    autoclose int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
    autoclose int list = link < 0 ? -1 : bpf_iter_create(link);
    if (list < 0)
        return error_errno(errno, "cannot list threads with BPF");
    // The kernel hands out what one run of the program wrote before it runs it again.
    for (struct sleeper sleeper; read(list, &sleeper, sizeof sleeper) == sizeof sleeper;)
        vec_push(sleepers, sleeper);
    return NULL;
}

void sleeper_read(const struct sleeper *sleeper, u64 address, size_t size, struct buffer *bytes)
{
    autofree char *path = xasprintf("/proc/%d/mem", (int)sleeper->tid);
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    bytes->size = 0;
    ssize_t got = fd < 0 ? 0 : pread(fd, buffer_reserve(bytes, size), size, (off_t)address);
    bytes->size = MAX(got, 0);
}
