#include "capture/witnesses.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/file.h"
#include "host/permissions.h"

#include <errno.h>
#include <sys/ioctl.h>

enum {
    RING_SIZE = MIB,
    RECORD_SIZE_MAX = 64, // of a switch, or of the notice that some were lost
};

struct switch_record {
    struct perf_event_header header;
    u32 pid, tid;
    u64 id; // of the event that was opened, not of the inherited copy
};

struct error *witnesses_open(struct witnesses *witnesses, const int_vec *cpus)
{
    return rings_open(&witnesses->rings, cpus,
                      (struct ring_request){.sizes.usual = RING_SIZE, .clock = CLOCK_MONOTONIC});
}

struct error *witnesses_post(struct witnesses *witnesses, pid_t tid, enum inheritance proves)
{
    struct perf_event_attr attr = {
        DUMMY_EVENT_ATTR,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_ID,
        .inherit = 1,
        .sample_id_all = 1,
        .context_switch = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    vec_each (ring, &witnesses->rings.list) {
        // It is on and has its ring from the start, because a child may run at once and never
        // again.
        int fd = perf_event_open(&attr, tid, ring->cpu, ring->fd,
                                 PERF_FLAG_FD_OUTPUT | PERF_FLAG_FD_NO_GROUP);
        if (fd < 0)
            return errno == ESRCH || errno == EACCES
                       ? NULL
                       : error_errno(errno, "cannot watch for the children of thread %d", tid);
        u64 id = 0;
        ioctl(fd, PERF_EVENT_IOC_ID, &id);
        map_set(&witnesses->by_id, id, witnesses->list.count);
        vec_push(&witnesses->list, (struct witness){fd, tid, proves});
    }
    return NULL;
}

void witnesses_dismiss(struct witnesses *witnesses, pid_t tid)
{
    vec_each (witness, &witnesses->list) {
        if (witness->source == tid) {
            close_fd(&witness->fd);
            witness->proves = INHERITED_NOTHING;
        }
    }
}

static enum inheritance proof_of(const struct witnesses *witnesses, u32 index)
{
    return index == NO_ID ? INHERITED_NOTHING : witnesses->list.items[index].proves;
}

static void hear(void *context, const u8 *data, size_t size)
{
    struct witnesses *witnesses = context;
    struct switch_record record;
    if (size != sizeof record)
        return;
    memcpy(&record, data, sizeof record);
    u32 index = map_get(&witnesses->by_id, record.id);
    if (record.header.type == PERF_RECORD_SWITCH &&
        proof_of(witnesses, index) > proof_of(witnesses, map_get(&witnesses->heard, record.tid)))
        map_set(&witnesses->heard, record.tid, index);
}

void witnesses_listen(struct witnesses *witnesses)
{
    u8 spare[RECORD_SIZE_MAX];
    vec_each (ring, &witnesses->rings.list) {
        // A ring frees its room only at the end, so it may also fill up while it is read.
        u64 tail = ring->control->data_tail;
        ring_consume(ring, spare, hear, witnesses);
        u64 head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        witnesses->overflowed |= head - tail + 2 * RECORD_SIZE_MAX > witnesses->rings.size;
    }
}

enum inheritance witnesses_testify(const struct witnesses *witnesses, pid_t tid, pid_t *source)
{
    u32 index = map_get(&witnesses->heard, tid);
    *source = index == NO_ID ? -1 : witnesses->list.items[index].source;
    return proof_of(witnesses, index);
}

void witnesses_close(struct witnesses *witnesses)
{
    vec_each (witness, &witnesses->list)
        close_fd(&witness->fd);
    vec_free(&witnesses->list);
    map_deinit(&witnesses->by_id);
    map_deinit(&witnesses->heard);
    rings_close(&witnesses->rings);
}
