#include "capture/rings.h"

#include "base/bytes.h"
#include "base/file.h"
#include "host/permissions.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

// The reader is woken when a ring is this much full, and has the rest of it to get there.
enum {
    WAKE_AT_PART = 4
};

static size_t page_size(void)
{
    return sysconf(_SC_PAGESIZE);
}

// Returns 0 or an errno.
static int add_ring(struct rings *rings, int cpu, const struct ring_request *request)
{
    struct perf_event_attr attr = {
        DUMMY_EVENT_ATTR, .disabled = 1,
        .watermark = 1,   .wakeup_watermark = rings->size / WAKE_AT_PART,
        .use_clockid = 1, .clockid = request->clock,
    };
    int fd = perf_event_open(&attr, 0, cpu, -1, 0);
    if (fd < 0)
        return errno;
    u8 *pages = mmap(NULL, page_size() + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED) {
        close_fd(&fd);
        return errno == EPERM ? ENOMEM : errno; // EPERM is the limit on locked memory
    }
    vec_push(&rings->list, (struct ring){fd, cpu, (void *)pages, pages + page_size()});
    return 0;
}

static struct error *explain(int failure, size_t size, size_t count)
{
    struct permissions permissions = permissions_read();
    if (failure != ENOMEM)
        return permissions_check(&permissions, ACCESS_OWN_PROGRAMS)
                   ?: error_remedy(error_errno(failure, "cannot open a performance event"),
                                   "'stethos doctor' shows what this machine allows.");
    struct error *error =
        error_new("cannot lock %zu KB of memory for each of %zu ring buffers", size / KIB, count);
    if (size > page_size())
        error = error_remedy(error, "Ask for less with -m.");
    return remedy_locked_memory(error, count * (MAX(size, 512 * KIB) + page_size()));
}

struct error *rings_open(struct rings *rings, const int_vec *cpus, struct ring_request request)
{
    for (size_t size = request.size;; size /= 2) {
        rings->size = size;
        int failure = 0;
        for (size_t i = 0; !failure && i < cpus->count; i++)
            failure = add_ring(rings, cpus->items[i], &request);
        if (!failure)
            return NULL;
        rings_close(rings);
        if (failure != ENOMEM || request.exact || size == page_size())
            return explain(failure, size, cpus->count);
    }
}

struct error *rings_connect(const struct rings *rings, const struct counters *counters)
{
    vec_each (counter, counters) {
        size_t after = vec_upper_bound(&rings->list, cpu, counter->cpu);
        errno = ENODEV;
        if (!after || rings->list.items[after - 1].cpu != counter->cpu ||
            ioctl(counter->fd, PERF_EVENT_IOC_SET_OUTPUT, rings->list.items[after - 1].fd) != 0)
            return error_errno(errno, "cannot connect %s to the buffer of CPU %d",
                               counters->events->items[counter->event].name, counter->cpu);
    }
    return NULL;
}

void rings_close(struct rings *rings)
{
    vec_each (ring, &rings->list) {
        munmap(ring->control, page_size() + rings->size);
        close(ring->fd);
    }
    vec_free(&rings->list);
}

void ring_consume(const struct rings *rings, const struct ring *ring, u8 *spare,
                  void (*accept)(void *context, const u8 *record, size_t size), void *context)
{
    u64 head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    for (u64 tail = ring->control->data_tail; tail < head;) {
        // Records are multiples of eight bytes, so a header never wraps.
        size_t offset = tail & (rings->size - 1), before_end = rings->size - offset;
        const u8 *record = ring->data + offset;
        size_t size = load_u16(record + offsetof(struct perf_event_header, size));
        if (size < sizeof(struct perf_event_header) || size > head - tail)
            break;
        if (size > before_end) {
            memcpy(spare + before_end, ring->data, size - before_end);
            record = memcpy(spare, record, before_end);
        }
        accept(context, record, size);
        tail += size;
    }
    __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
}
