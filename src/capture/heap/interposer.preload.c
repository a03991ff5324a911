// The sampler that `stethos heap` preloads into programs. It stands in for the allocator's
// functions, and passes each call on to whatever would have had it.
//
// It is built by itself, never with sanitizers, and asks for no version of any symbol, so that it
// loads beside any C library. It holds no lock or descriptor, starts no thread, handles no signal,
// and takes nothing from the allocator.

// glibc's headers promise that its functions never call back into this file. malloc() does.
#define __leaf__ __nothrow__

#include "capture/heap/preload_start.h"

#include <stdarg.h>

// Defines the function that programs know by `name`.
#define HOOK(type, name, parameters)                                                   \
    __attribute__((visibility("default"))) type hook_##name parameters __asm__(#name); \
    type hook_##name parameters

#define NEXT(...) NEXT_PADDED(__VA_ARGS__, 0, 0, 0)
#define NEXT_PADDED(name, a, b, c, ...) next.name((uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c))

#define CALLER __builtin_return_address(0)

// ---- Counting

// Returns the block.
static __attribute__((noinline)) void *count_slowly(void *block, size_t size, const void *caller)
{
    self.slow_calls++;
    if (unlikely(LOAD(stage) != STARTED))
        start();
    if (unlikely(LOAD(stage) != STARTED || self.is_starting))
        return block;
    if (is_recording())
        sample_block(block, size, caller);
    else
        self.left = UINT64_MAX;
    return block;
}

// One of an allocator's functions may call another, as operator new calls malloc(). The thread's
// counters have then moved, and the block is not counted again. Nothing needs undoing if it throws.
struct counters_mark {
    u64 left, slow_calls;
};

static inline struct counters_mark mark_counters(void)
{
    need_functions();
    return (struct counters_mark){self.left, self.slow_calls};
}

static inline void *count(struct counters_mark before, void *block, size_t size, const void *caller)
{
    if (self.left != before.left || self.slow_calls != before.slow_calls)
        return block;
    if (unlikely(size >= self.left))
        return count_slowly(block, size, caller);
    self.left -= size + 1;
    return block;
}

#define COUNTED(call, size)                            \
    ({                                                 \
        struct counters_mark before = mark_counters(); \
        count(before, call, size, CALLER);             \
    })

// For a call that gives `old` another size, or returns NULL and leaves it.
#define RESIZED(call, old, size)                                             \
    ({                                                                       \
        bool was_held = may_be_held(old) && release_block(old, HEAP_RESIZE); \
        void *block = COUNTED(call, size);                                   \
        if (unlikely(was_held && !block && (size)))                          \
            keep_block(old);                                                 \
        block;                                                               \
    })

// ---- C

// While they are being looked for, glibc before 2.34 asks for memory that it can do without.
static __attribute__((noinline)) void *malloc_slowly(size_t size, const void *caller)
{
    struct counters_mark before = mark_counters();
    return next.malloc ? count(before, NEXT(malloc, size), size, caller) : NULL;
}

// `left` is 0 until the functions have been found.
HOOK(void *, malloc, (size_t size))
{
    if (unlikely(size >= self.left))
        return malloc_slowly(size, CALLER);
    self.left -= size + 1;
    return ((void *(*)(size_t))(void *)next.malloc)(size);
}

static __attribute__((noinline)) void free_slowly(void *block)
{
    need_functions();
    if (may_be_held(block))
        release_block(block, HEAP_FREE);
    if (next.free)
        NEXT(free, block);
}

HOOK(void, free, (void *block))
{
    if (may_be_held(block) || unlikely(!next.free))
        free_slowly(block);
    else
        ((void (*)(void *))(void *)next.free)(block);
}

// C23's. The size is only a hint, and most allocators lack them.
HOOK(void, free_sized, (void *block, size_t size))
{
    free(block);
}

HOOK(void, free_aligned_sized, (void *block, size_t alignment, size_t size))
{
    free(block);
}

HOOK(void *, calloc, (size_t number, size_t size))
{
    return COUNTED(next.calloc ? NEXT(calloc, number, size) : NULL, number * size);
}

HOOK(void *, realloc, (void *old, size_t size))
{
    return RESIZED(NEXT(realloc, old, size), old, size);
}

// mimalloc's own would not pass through realloc().
HOOK(void *, reallocarray, (void *old, size_t number, size_t size))
{
    size_t total;
    if (!__builtin_mul_overflow(number, size, &total))
        return realloc(old, total);
    errno = ENOMEM;
    return NULL;
}

HOOK(void *, memalign, (size_t alignment, size_t size))
{
    return COUNTED(NEXT(memalign, alignment, size), size);
}

HOOK(void *, aligned_alloc, (size_t alignment, size_t size))
{
    return COUNTED(NEXT(aligned_alloc, alignment, size), size);
}

HOOK(int, posix_memalign, (void **block, size_t alignment, size_t size))
{
    struct counters_mark before = mark_counters();
    int failure = (int)(uintptr_t)NEXT(posix_memalign, block, alignment, size);
    count(before, failure ? NULL : *block, size, CALLER);
    return failure;
}

HOOK(void *, valloc, (size_t size))
{
    return COUNTED(NEXT(valloc, size), size);
}

HOOK(void *, pvalloc, (size_t size))
{
    return COUNTED(next.pvalloc ? NEXT(pvalloc, size) : valloc(size), size);
}

// ---- jemalloc
//
// A program may take the presence of these for that of jemalloc, so they work without it too.

static void *mallocx_by_hand(size_t size, int flags)
{
    enum {
        ALIGNMENT_BITS = 0x3f,
        ZEROED = 0x40,
    };
    void *block = NULL;
    if (posix_memalign(&block, MAX((size_t)1 << (flags & ALIGNMENT_BITS), sizeof block), size))
        return NULL;
    return flags & ZEROED ? memset(block, 0, size) : block;
}

// Only realloc() knows how much of the old block there is to copy.
static void *rallocx_by_hand(void *old, size_t size, int flags)
{
    void *aligned = mallocx_by_hand(size, flags), *resized = aligned ? realloc(old, size) : NULL;
    if (resized)
        memcpy(aligned, resized, size);
    free(resized ?: aligned);
    return resized ? aligned : NULL;
}

HOOK(size_t, nallocx, (size_t size, int flags))
{
    need_functions();
    return next.nallocx ? (size_t)NEXT(nallocx, size, flags) : size;
}

HOOK(void *, mallocx, (size_t size, int flags))
{
    return COUNTED(next.mallocx ? NEXT(mallocx, size, flags) : mallocx_by_hand(size, flags), size);
}

HOOK(void *, rallocx, (void *old, size_t size, int flags))
{
    need_functions();
    return RESIZED(next.rallocx ? NEXT(rallocx, old, size, flags)
                                : rallocx_by_hand(old, size, flags),
                   old, size);
}

// ---- C++
//
// jemalloc, tcmalloc and mimalloc have operators of their own, which do not call malloc().

// For a C program that has loaded C++ privately, where RTLD_NEXT does not look. The real operator
// is needed only when memory has run out, to call the handler or to throw.
static void *new_by_hand(const char *name, size_t alignment, bool throws, const uintptr_t *words)
{
    static const char *const libraries[] = {"libstdc++.so.6", "libc++.so.1"};
    size_t size = words[0] ?: 1;
    void *block = alignment ? aligned_alloc(alignment, ALIGN_UP(size, alignment)) : malloc(size);
    for (size_t i = 0; !block && i < ARRAY_SIZE(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        allocator_function *real = library ? dlsym(library, name) : NULL;
        if (real)
            return real(words[0], words[1], words[2]);
    }
    if (!block && throws)
        abort();
    return block;
}

#define DEFINE_NEW(name, is_aligned, throws)                                                \
    HOOK(void *, name, (size_t size, uintptr_t b, uintptr_t c))                             \
    {                                                                                       \
        return COUNTED(likely(next.name) ? NEXT(name, size, b, c)                           \
                                         : new_by_hand(#name, (is_aligned) ? b : 0, throws, \
                                                       (uintptr_t[]){size, b, c}),          \
                       size);                                                               \
    }
EACH_NEW(DEFINE_NEW)

static __attribute__((noinline)) void delete_slowly(allocator_function *const *real, void *block,
                                                    uintptr_t b, uintptr_t c)
{
    need_functions();
    if (!*real) {
        free(block);
        return;
    }
    const void *outer = self.freeing;
    if (may_be_held(block))
        release_block(block, HEAP_FREE);
    self.freeing = block;
    (*real)((uintptr_t)block, b, c);
    self.freeing = outer;
}

#define DEFINE_DELETE(name)                                   \
    HOOK(void, name, (void *block, uintptr_t b, uintptr_t c)) \
    {                                                         \
        if (may_be_held(block) || unlikely(!next.name))       \
            delete_slowly(&next.name, block, b, c);           \
        else                                                  \
            NEXT(name, block, b, c);                          \
    }
EACH_DELETE(DEFINE_DELETE)
DEFINE_DELETE(dallocx)
DEFINE_DELETE(sdallocx)

// ---- Mappings
//
// An allocator maps memory as it starts, when looking for functions would call it again. So until
// they have been found, these go to the kernel.

typedef void *mapping_function(void *, size_t, long, long, long, long);

static void *pass_on(void *function, long number, void *at, size_t size, long c, long d, long e,
                     long f)
{
    if (function)
        return ((mapping_function *)function)(at, size, c, d, e, f);
    long result = KERNEL(number, at, size, c, d, e, f);
    if (result >= 0)
        return (void *)result;
    errno = (int)-result;
    return MAP_FAILED;
}

static bool counts_mappings(const void *caller)
{
    return LOAD(stage) == STARTED && is_recording() && !is_allocator(caller);
}

// Address space that cannot be written is only reserved.
HOOK(void *, mmap, (void *at, size_t size, int protection, int flags, int fd, off_t offset))
{
    void *start = pass_on(next.mmap, SYS_mmap, at, size, protection, flags, fd, offset);
    if (start == MAP_FAILED || !counts_mappings(CALLER))
        return start;
    if (flags & MAP_FIXED) {
        COUNT(unmappings);
        report(HEAP_UNMAP, start, size);
    }
    if (flags & MAP_ANONYMOUS && protection & PROT_WRITE)
        report_with_stack(&(struct heap_call){(u64)start, size, .kind = HEAP_MAP});
    return start;
}

__attribute__((visibility("default"),
               alias("mmap"))) __typeof__(hook_mmap) hook_mmap64 __asm__("mmap64");

HOOK(int, munmap, (void *start, size_t size))
{
    bool counts = counts_mappings(CALLER) && report(HEAP_RESIZE_MAP, start, size);
    COUNT(unmappings);
    int result = (int)(long)pass_on(next.munmap, SYS_munmap, start, size, 0, 0, 0, 0);
    if (result != 0 && counts)
        report(HEAP_KEEP, start, size);
    return result;
}

HOOK(void *, mremap, (void *old, size_t old_size, size_t size, int flags, ...))
{
    va_list rest;
    va_start(rest, flags);
    long wanted = flags & ~MREMAP_MAYMOVE ? va_arg(rest, long) : 0;
    va_end(rest);
    bool counts = counts_mappings(CALLER) && report(HEAP_RESIZE_MAP, old, old_size);
    COUNT(unmappings);
    void *start = pass_on(next.mremap, SYS_mremap, old, old_size, (long)size, flags, wanted, 0);
    if (counts && start == MAP_FAILED)
        report(HEAP_KEEP, old, old_size);
    else if (counts)
        report_with_stack(&(struct heap_call){(u64)start, size, .kind = HEAP_REMAP});
    return start;
}
