// Finds the functions that the sampler stands in for, and the recorder. This happens at the first
// allocation, which may come before any constructor.
#pragma once

#include "capture/heap/preload_sampling.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/shm.h>
#include <unistd.h>

// ---- The functions behind ours

// Each takes at most three words, so one type serves them all.
typedef void *allocator_function(uintptr_t, uintptr_t, uintptr_t);

// C++'s operator new and its kin: the name, whether it is aligned, and whether it may throw.
#define EACH_NEW(X)                                    \
    X(_Znwm, false, true)                              \
    X(_Znam, false, true)                              \
    X(_ZnwmRKSt9nothrow_t, false, false)               \
    X(_ZnamRKSt9nothrow_t, false, false)               \
    X(_ZnwmSt11align_val_t, true, true)                \
    X(_ZnamSt11align_val_t, true, true)                \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, true, false) \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, true, false)

#define EACH_DELETE(X)                     \
    X(_ZdlPv)                              \
    X(_ZdaPv)                              \
    X(_ZdlPvm)                             \
    X(_ZdaPvm)                             \
    X(_ZdlPvRKSt9nothrow_t)                \
    X(_ZdaPvRKSt9nothrow_t)                \
    X(_ZdlPvSt11align_val_t)               \
    X(_ZdaPvSt11align_val_t)               \
    X(_ZdlPvmSt11align_val_t)              \
    X(_ZdaPvmSt11align_val_t)              \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define EACH_OF_JEMALLOC(X) X(mallocx) X(rallocx) X(nallocx) X(dallocx) X(sdallocx)

// The first four come first because a search that fails calls them.
#define EACH_OF_C(X)  \
    X(malloc)         \
    X(calloc)         \
    X(realloc)        \
    X(free)           \
    X(memalign)       \
    X(aligned_alloc)  \
    X(posix_memalign) \
    X(valloc)         \
    X(pvalloc)        \
    X(mmap)           \
    X(munmap)         \
    X(mremap)

#define EACH_FUNCTION(X) EACH_OF_C(X) EACH_OF_JEMALLOC(X) EACH_NEW(X) EACH_DELETE(X)

// These show which libraries there are. Asking dlsym() for what is not would allocate a message.
extern char mallctl[] __attribute__((weak)), tc_malloc[] __attribute__((weak)),
    mi_malloc[] __attribute__((weak)), __gxx_personality_v0[] __attribute__((weak));

#define DECLARE(name, ...) allocator_function *name;
static struct {
    EACH_FUNCTION(DECLARE)
} next;

static bool is_resolved;

// The code of the allocators, whose own mappings hold blocks that are counted already.
static struct code_range {
    u64 start, size;
} allocators[4];

static int widen_to_segment(struct dl_phdr_info *object, size_t size, void *context)
{
    struct code_range *range = context;
    for (const Elf64_Phdr *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        u64 start = object->dlpi_addr + at->p_vaddr;
        if (at->p_type == PT_LOAD && range->start - start < at->p_memsz) {
            *range = (struct code_range){start, at->p_memsz};
            return true;
        }
    }
    return false;
}

static struct code_range code_around(const void *function)
{
    struct code_range range = {(u64)function};
    if (function)
        dl_iterate_phdr(widen_to_segment, &range);
    return range;
}

static bool is_allocator(const void *code)
{
    for (size_t i = 0; i < ARRAY_SIZE(allocators); i++)
        if ((u64)code - allocators[i].start < allocators[i].size)
            return true;
    return false;
}

// Threads that come here together all find the same.
static __attribute__((noinline, cold)) void resolve(void)
{
    if (self.is_starting)
        return;
    self.is_starting = true;
    int before = errno;
#define FIND(name, ...) next.name = dlsym(RTLD_NEXT, #name);
    EACH_OF_C(FIND)
    if (mallctl) {
        EACH_OF_JEMALLOC(FIND)
    }
    if (__gxx_personality_v0 || mi_malloc) {
        EACH_NEW(FIND)
        EACH_DELETE(FIND)
    }
    const void *marks[ARRAY_SIZE(allocators)] = {next.malloc, mallctl, tc_malloc, mi_malloc};
    for (size_t i = 0; i < ARRAY_SIZE(allocators); i++)
        allocators[i] = code_around(marks[i]);
    while (dlerror()) // the program is not to see our failures
        continue;
    trusts_clock = code_around(clock_gettime).start == code_around(getauxval).start;
    errno = before;
    self.is_starting = false;
    STORE(is_resolved, true);
}

static inline void need_functions(void)
{
    if (unlikely(!LOAD(is_resolved)))
        resolve();
}

// ---- The recorder

static enum {
    UNSTARTED,
    STARTING,
    STARTED,
} stage;

// A program may have a getenv() of its own, which is not ready yet.
static const char *find_variable(const char *prefix)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (starts_with(*entry, prefix))
            return *entry + strlen(prefix);
    return NULL;
}

static u64 scan_decimal(const char **text)
{
    u64 value = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        value = value * 10 + (**text - '0');
    return value;
}

// Sets `segment` too. The nonce shows that the bulletin's number has not gone to another since the
// recorder ended.
static const struct lanes_bulletin *attach_segments(void)
{
    const char *text = find_variable(HEAP_VARIABLE "=");
    u64 id = text ? scan_decimal(&text) : 0;
    long address = text && *text++ == ':' ? KERNEL(SYS_shmat, id, 0, SHM_RDONLY) : -1;
    if (address < 0)
        return NULL;
    const struct lanes_bulletin *found = (void *)address;
    if (found->nonce != scan_decimal(&text) ||
        (address = KERNEL(SYS_shmat, found->segment_id)) < 0) {
        KERNEL(SYS_shmdt, found);
        return NULL;
    }
    segment = (void *)address;
    KERNEL(SYS_madvise, segment, sizeof *segment + found->lane_count * sizeof(struct lane),
           MADV_DONTDUMP);
    return found;
}

// Whether a call of the program's malloc() fails to reach ours. It may be a wrapper that does.
static bool is_malloc_bypassed(void)
{
    u64 before = self.slow_calls;
    self.left = self.interval = 0;
    self.is_starting = true;
    free(malloc(1));
    self.is_starting = false;
    return self.slow_calls == before;
}

static void say_hello(void)
{
    u64 key = python_key();
    bool is_bypassed = is_malloc_bypassed();
    bool has_arenas = key && !find_variable("PYTHONMALLOC=malloc");
    report(HEAP_HELLO, (const void *)key,
           (is_bypassed ? HELLO_BYPASSED : 0) | (has_arenas ? HELLO_PYMALLOC : 0));
    if (key)
        learn_python(key);
}

static __attribute__((noinline, cold)) void start(void)
{
    need_functions();
    if (!LOAD(is_resolved) || !environ || !SWAP(stage, UNSTARTED, STARTING))
        return;
    const struct lanes_bulletin *found = attach_segments();
    if (found && (own_pid = uninherited_memory(SMALLEST_PAGE))) {
        first_thread = pthread_self();
        first_stack_top = getauxval(AT_RANDOM); // those bytes lie just above the first frame
        held_mask = found->pace.interval ? ARRAY_SIZE(held_filter) - 1 : 0;
        held_filter[0] = takes_all();
        STORE(bulletin, found);
    }
    STORE(stage, STARTED);
}

// The child gets points of its own. It also learns its id now, before a vfork() could mislead it.
static void after_fork(void)
{
    *own_pid = 0;
    self.left = self.interval = 0;
    identify_thread();
}

// It is what pthread_atfork() calls in glibc, which has that function only in a static library.
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                      void *library) __attribute__((weak));

static __attribute__((constructor)) void construct(void)
{
    start();
    if (!is_recording())
        return;
    if (__register_atfork)
        __register_atfork(NULL, NULL, after_fork, NULL);
    say_hello();
}
