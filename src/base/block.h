// A reference-counted run of bytes. Records are not copied as they pass through the program, so
// code that keeps a pointer to one must hold its block. Only one thread at a time may use a block.
// A NULL block stands for memory that needs no holding, such as a mapped file.
#pragma once

#include "base/memory.h"

#include <assert.h>

struct block {
    size_t holders;
    size_t size, capacity;
    u8 data[];
};

static inline struct block *block_create(size_t capacity)
{
    struct block *block = xmalloc(sizeof *block + capacity);
    *block = (struct block){.holders = 1, .capacity = capacity};
    return block;
}

static inline struct block *block_hold(struct block *block)
{
    if (block)
        block->holders++;
    return block;
}

void block_release(struct block *block);

// The unread end of a stream of bytes, which is kept in one piece as the stream moves from block
// to block.
struct window {
    struct block *block;
    const u8 *at;
    size_t left;
};

// Makes room to append at least `more` bytes. Write at the result, up to window_room(), then call
// window_append().
u8 *window_reserve(struct window *window, size_t more);

static inline size_t window_room(const struct window *window)
{
    return window->block->capacity - window->block->size;
}

static inline void window_append(struct window *window, size_t size)
{
    assert(size <= window_room(window));
    window->block->size += size;
    window->left += size;
}

static inline const u8 *window_take(struct window *window, size_t size)
{
    window->at += size;
    window->left -= size;
    return window->at - size;
}
