// Allocation that cannot fail, and arenas for things that die together.
//
// Running out of memory ends the program with a message. That is the one exception to the rule
// that nothing below views/ prints or exits, so never pass these a size that came from a file
// without checking it first.
#pragma once

#include "base/base.h"

#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size);
NEVER_NULL void *xmemdup(const void *data, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF(1, 2) char *xasprintf(const char *format, ...);
_Noreturn void out_of_memory(void);

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

// `autofree char *path = xasprintf(...);` frees the pointer at the end of its scope.
#define autofree scoped(free_indirect)

// Moves a pointer out of a variable, leaving NULL for its cleanup to find.
#define take(variable)                   \
    ({                                   \
        __auto_type taken_ = (variable); \
        (variable) = NULL;               \
        taken_;                          \
    })

// A bump allocator. Zero-initialise it; what it hands out stays put until arena_deinit().
struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
};

NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
// Copies `size` bytes and adds a NUL.
NEVER_NULL void *arena_copy(struct arena *arena, const void *data, size_t size);
NEVER_NULL char *arena_strdup(struct arena *arena, const char *text);
NEVER_NULL PRINTF(2, 3) char *arena_format(struct arena *arena, const char *format, ...);
void arena_deinit(struct arena *arena);
