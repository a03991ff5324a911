// What all parts of the preloaded sampler use.
#pragma once

#include "capture/heap/lanes_shared.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define SWAP(place, expected, value) __sync_bool_compare_and_swap(&(place), expected, value)
#define COUNT(place) __atomic_fetch_add(&(place), 1, __ATOMIC_RELAXED)

enum {
    SMALLEST_PAGE = 4096
};

struct thread_sampler {
    u64 left;            // bytes before the next sample; 0 at first
    u64 slow_calls;      // that did not fit in `left`
    const void *freeing; // a block whose end has been reported, while the allocator takes it back
    u64 random;
    u32 interval; // the mean that `left` was drawn with; 0 if it has not been drawn
    u32 lane;     // that it used last
    i32 pid, tid;
    u64 waits_again_at;   // for a lane, after it has waited in vain
    u64 stack_low;        // its own stack is known to be readable from here up; 0 at first
    u64 stack_floor;      // and known not to reach below this
    u32 stack_checked_at; // the count of unmappings up to which `stack_low` holds
    struct lane_registers registers; // on their way into a letter
    bool is_starting;                // what it allocates is the sampler's doing
};

static __thread struct thread_sampler self __attribute__((tls_model("initial-exec")));

static const struct lanes_bulletin *bulletin; // NULL unless there is a recorder
static struct lanes_segment *segment;
static u32 unmappings;    // after one, what was found to be readable may not be
static i32 *own_pid;      // in a page that a fork leaves empty
static bool trusts_clock; // clock_gettime() is the C library's

// The C library's wrappers set errno, may cancel the thread, and may have been replaced.
static inline long call_kernel(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#endif
}

#define KERNEL(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(number, a, b, c, d, e, f, ...) \
    call_kernel(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

// NULL if there is none.
static void *own_memory(size_t size)
{
    long start = KERNEL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    return start < 0 ? NULL : (void *)start;
}

// The same, but a forked child finds it empty.
static void *uninherited_memory(size_t size)
{
    void *start = own_memory(size);
    if (start)
        KERNEL(SYS_madvise, start, size, MADV_WIPEONFORK);
    return start;
}

static u64 time_now(void)
{
    struct timespec now = {0};
    if (likely(trusts_clock))
        clock_gettime(CLOCK_MONOTONIC, &now);
    else
        KERNEL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (u64)now.tv_sec * 1000000000 + (u64)now.tv_nsec;
}

// The kernel reads a signal mask before it looks at what to do with it, which here is nonsense.
static bool is_readable(u64 address)
{
    enum {
        INVALID = -22 // and not EFAULT
    };
    return address >= SMALLEST_PAGE &&
           KERNEL(SYS_rt_sigprocmask, -1, address & -SMALLEST_PAGE, 0, sizeof(u64)) == INVALID;
}

// Call it before using the thread's ids or its random numbers.
static inline void identify_thread(void)
{
    if (likely(self.pid && self.pid == *own_pid))
        return;
    self.pid = *own_pid = *own_pid ?: (i32)KERNEL(SYS_getpid);
    self.tid = (i32)KERNEL(SYS_gettid);
    self.lane = self.tid % bulletin->lane_count;
    self.random = time_now() * 0x9e3779b97f4a7c15 + self.tid;
}
