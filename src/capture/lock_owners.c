#include "capture/lock_owners.h"

#include "host/pid_namespace.h"

#include "lock_owners.bpf.h"

#include <errno.h>
#include <sys/ioctl.h>

static int take_owner(void *context, void *data, size_t size)
{
    struct lock_owners *owners = context;
    vec_push(&owners->pending, *(const struct lock_owner *)data);
    return 0;
}

struct error *lock_owners_attach(struct lock_owners *owners, const struct counter *counter,
                                 struct notes *notes)
{
    struct bpf *bpf = &owners->bpf;
    TRY(bpf_open(bpf, lock_owners_bpf, sizeof lock_owners_bpf - 1));
    struct stat space;
    u32 namespace = in_own_pid_namespace(&space) ? space.st_ino : 0;
    if (bpf_map__set_initial_value(bpf_map_named(bpf, ".rodata"), &namespace, sizeof namespace) !=
        0)
        return error_errno(errno, "cannot set up the BPF program");
    TRY(bpf_load(bpf, notes));
    owners->ring =
        ring_buffer__new(bpf_map__fd(bpf_map_named(bpf, "owners")), take_owner, owners, NULL);
    int program = bpf_program__fd(bpf_program_named(bpf, "on_contention"));
    return owners->ring && ioctl(counter->fd, PERF_EVENT_IOC_SET_BPF, program) == 0
               ? NULL
               : error_errno(errno, "cannot attach the BPF program");
}

void lock_owners_deinit(struct lock_owners *owners)
{
    ring_buffer__free(owners->ring);
    bpf_close(&owners->bpf);
    vec_free(&owners->pending);
    vec_free(&owners->by_cpu);
}

// A report takes its time before its place in the buffer, so none that lies ahead of a sample's own
// is later than that sample.
void lock_owners_advance(struct lock_owners *owners, u64 time)
{
    __auto_type pending = &owners->pending;
    ring_buffer__consume(owners->ring);
    for (; owners->next < pending->count && pending->items[owners->next].time <= time;
         owners->next++) {
        const struct lock_owner *owner = &pending->items[owners->next];
        vec_extend(&owners->by_cpu, (size_t)owner->cpu + 1, 0);
        owners->by_cpu.items[owner->cpu] = *owner;
    }
    if (owners->next > pending->count / 2) {
        pending->count -= owners->next;
        memmove(pending->items, pending->items + owners->next,
                pending->count * sizeof *pending->items);
        owners->next = 0;
    }
}

struct lock_owner lock_owner_at(struct lock_owners *owners, u64 time, i32 cpu, u64 address)
{
    lock_owners_advance(owners, time);
    struct lock_owner *last =
        (size_t)cpu < owners->by_cpu.count ? &owners->by_cpu.items[cpu] : NULL;
    if (!last || last->address != address)
        return (struct lock_owner){.tid = OWNER_UNKNOWN};
    last->address = 0; // if the next report is lost, this one must not pass for it
    return *last;
}
