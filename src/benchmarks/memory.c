// The C library's memcpy() and memset(), on buffers that fit in each cache and in none.
#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "benchmarks/trial.h"
#include "host/sysfs.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define RUN_LENGTH (5 * MILLISECOND)
#define SWEEP_FIRST (4 * KIB)
#define SWEEP_LAST_MIN (64 * MIB)
#define SWEEP_LAST_MAX GIB
#define HUGE_PAGE (2 * MIB)

enum {
    LEVELS_MAX = 4,
    PAST_CACHES = 4 // a sweep ends at so many times the last one
};

struct buffers {
    char *to, *from; // `from` is NULL for memset()
    size_t size;     // in use
};

struct mapped {
    void *start;
    size_t size;
};

static void unmap(struct mapped *mapped)
{
    if (mapped->start != MAP_FAILED)
        munmap(mapped->start, mapped->size);
}

// The bytes of data that each level holds, from 1 on.
static void read_caches(int cpu, u64 *sizes)
{
    for (int index = 0;; index++) {
        autofree char *cache =
            xasprintf("%s/devices/system/cpu/cpu%d/cache/index%d", sysfs_root(), cpu, index);
        u64 level = read_number(0, "%s/level", cache), size;
        autofree char *type = read_text("%s/type", cache), *text = read_text("%s/size", cache);
        if (!level)
            return;
        if (level <= LEVELS_MAX && type && !streq(type, "Instruction") && text &&
            parse_size(text, &size))
            sizes[level] = size;
    }
}

static int level_holding(const u64 *caches, u64 bytes)
{
    for (int level = 1; level <= LEVELS_MAX; level++)
        if (bytes <= caches[level])
            return level;
    return caches[1] ? 0 : -1;
}

// The calls go through pointers that the compiler cannot see through.
static struct error *run(void *context, u64 loops, double *cost)
{
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    void *(*volatile fill)(void *, int, size_t) = memset;
    const struct buffers buffers = *(struct buffers *)context;
    u64 start = own_time();
    for (u64 i = 0; i < loops; i++) {
        if (buffers.from)
            copy(buffers.to, buffers.from, buffers.size);
        else
            fill(buffers.to, (int)(i | 1), buffers.size); // some CPUs have a short cut for zeros
    }
    *cost = (double)MAX(own_time() - start, 1) / (double)loops;
    return NULL;
}

static u64 loops_for_a_run(struct buffers *buffers)
{
    u64 loops = 1;
    for (double cost;
         succeeded(run(buffers, loops, &cost)) && cost * (double)loops < (double)RUN_LENGTH / 2;)
        loops *= 2;
    return loops;
}

static u64 last_of_sweep(const u64 *caches, u64 most)
{
    u64 last = SWEEP_LAST_MIN;
    for (int level = 1; level <= LEVELS_MAX; level++)
        while (last < PAST_CACHES * caches[level])
            last *= 2;
    return MIN(last, MIN(most / 2, SWEEP_LAST_MAX));
}

static struct error *measure(const struct bench_request *request, bench_results *results,
                             bool copies)
{
    u64 count = copies ? 2 : 1, caches[LEVELS_MAX + 1] = {0};
    u64 most = (u64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2 / count;
    if (request->size > most)
        return error_remedy(error_new("that would take more than half of this machine's memory"),
                            "Give -s at most %" PRIu64 "MB.", most / MIB);
    read_caches(*request->cpus.items, caches);
    u64 last = request->size ?: last_of_sweep(caches, most), room = ALIGN_UP(last, HUGE_PAGE);

    // Pinned first, so that the pages are near. Huge ones fall on the caches the same way each
    // time.
    run_on_cpus(request->cpus.items, 1);
    scoped(unmap) struct mapped mapped = {.size = count * room + HUGE_PAGE};
    mapped.start =
        mmap(NULL, mapped.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped.start == MAP_FAILED)
        return error_remedy(error_errno(errno, "cannot allocate %zu MB", mapped.size / MIB),
                            "Give -s a smaller size.");
    char *start = (char *)mapped.start + -(uintptr_t)mapped.start % HUGE_PAGE;
    madvise(start, count * room, MADV_HUGEPAGE);
    memset(start, 1, count * room);

    struct buffers buffers = {start, copies ? start + room : NULL};
    for (buffers.size = request->size ?: SWEEP_FIRST; buffers.size <= last; buffers.size *= 2) {
        struct bench_result *result = result_add(
            results, request, 1, xasprintf("%s() of the C library", copies ? "memcpy" : "memset"));
        result->bytes = buffers.size;
        result->cache_level = level_holding(caches, count * buffers.size);
        result->operations = request->loops ?: loops_for_a_run(&buffers);
        TRY(result_measure(result, request, run, &buffers, result->operations));
    }
    return NULL;
}

struct error *bench_memcpy(const struct bench_request *request, bench_results *results)
{
    return measure(request, results, true);
}

struct error *bench_memset(const struct bench_request *request, bench_results *results)
{
    return measure(request, results, false);
}
