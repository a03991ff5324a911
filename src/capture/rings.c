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
static int add_ring(ring_vec *rings, int cpu, size_t size, int clock)
{
    struct perf_event_attr attr = {
        DUMMY_EVENT_ATTR, .disabled = 1,    .watermark = 1, .wakeup_watermark = size / WAKE_AT_PART,
        .use_clockid = 1, .clockid = clock,
    };
    int fd = perf_event_open(&attr, 0, cpu, -1, 0);
    if (fd < 0)
        return errno;
    u8 *pages = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED) {
        close_fd(&fd);
        return errno == EPERM ? ENOMEM : errno; // EPERM is the limit on locked memory
    }
    vec_push(rings, (struct ring){fd, cpu, (void *)pages, pages + page_size(), size});
    return 0;
}

static void close_each(ring_vec *rings)
{
    vec_each (ring, rings) {
        munmap(ring->control, page_size() + ring->size);
        close(ring->fd);
    }
    vec_free(rings);
}

// Opens all or none. Returns 0 or an errno.
static int add_rings(ring_vec *rings, const int_vec *cpus, const struct ring_request *request,
                     size_t usual, size_t spare)
{
    int failure = 0;
    for (size_t i = 0; !failure && i < cpus->count; i++) {
        bool is_spare = request->target_cpus && !int_vec_has(request->target_cpus, cpus->items[i]);
        failure = add_ring(rings, cpus->items[i], is_spare ? spare : usual, request->clock);
    }
    if (failure)
        close_each(rings);
    return failure;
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
    struct ring_sizes sizes = request.sizes;
    for (rings->size = sizes.usual;; rings->size /= 2) {
        int failure =
            add_rings(&rings->list, cpus, &request, rings->size, MIN(sizes.spare, rings->size));
        if (!failure)
            break;
        if (failure != ENOMEM || request.exact || rings->size == page_size())
            return explain(failure, rings->size, cpus->count);
    }
    if (sizes.tracking) // and without room for them, there are none
        add_rings(&rings->tracking, cpus, &request, sizes.tracking, sizes.tracking);
    return NULL;
}

static bool connect_to(const ring_vec *rings, int fd, int cpu)
{
    size_t after = vec_upper_bound(rings, cpu, cpu);
    errno = ENODEV;
    return after && rings->items[after - 1].cpu == cpu &&
           ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->items[after - 1].fd) == 0;
}

struct error *rings_connect(const struct rings *rings, const struct counters *counters)
{
    vec_each (counter, counters) {
        const ring_vec *own = counter->only_tracks ? &rings->tracking : &rings->list;
        if (!connect_to(own, counter->fd, counter->cpu) ||
            (counter->tracker_id && !connect_to(&rings->tracking, counter->tracker, counter->cpu)))
            return error_errno(errno, "cannot connect %s to the buffer of CPU %d",
                               counters->events->items[counter->event].name, counter->cpu);
    }
    return NULL;
}

void rings_close(struct rings *rings)
{
    close_each(&rings->list);
    close_each(&rings->tracking);
}

void ring_consume(const struct ring *ring, u8 *spare,
                  void (*accept)(void *context, const u8 *record, size_t size), void *context)
{
    u64 head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    for (u64 tail = ring->control->data_tail; tail < head;) {
        // Records are multiples of eight bytes, so a header never wraps.
        size_t offset = tail & (ring->size - 1), before_end = ring->size - offset;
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
