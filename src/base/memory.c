#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void out_of_memory(void)
{
    fputs("stethos: out of memory\n", stderr);
    _exit(1);
}

static void *checked(void *pointer)
{
    if (!pointer)
        out_of_memory();
    return pointer;
}

// Tables are probed at random, and with small pages most of that time goes to the TLB. The advice
// covers the whole allocation, since a mapping that it split could no longer grow in place.
static void *prefer_huge_pages(void *memory, size_t size)
{
    enum {
        PAGE = 4 * KIB
    };
    if (size >= 3 * MIB) {
        size_t before = (uintptr_t)memory % PAGE;
        madvise((char *)memory - before, before + malloc_usable_size(memory), MADV_HUGEPAGE);
    }
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return prefer_huge_pages(checked(reallocarray(old, MAX(count, 1), MAX(size, 1))), count * size);
}

void *xmemdup(const void *data, size_t size)
{
    void *copy = xmalloc(size);
    return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    char *text;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

struct arena_chunk {
    struct arena_chunk *previous;
    size_t size;
    char data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = ALIGN_UP(MAX(size, 1), sizeof(u64));
    if (size > arena->left) {
        // Chunks double, so that the many small arenas stay small and the few large ones cheap.
        size_t usual = arena->chunks ? MIN(2 * arena->chunks->size, MIB) : KIB;
        size_t room = MAX(size, usual);
        struct arena_chunk *chunk = xmalloc(sizeof *chunk + room);
        *chunk = (struct arena_chunk){.previous = arena->chunks, .size = room};
        *arena = (struct arena){.chunks = chunk, .next = chunk->data, .left = room};
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    char *text;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    autofree char *made = checked(length < 0 ? NULL : text);
    return arena_strdup(arena, made);
}

void arena_deinit(struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        free(chunk);
    }
    *arena = (struct arena){0};
}
