#include "base/block.h"

void block_release(struct block *block)
{
    if (block && --block->holders == 0)
        free(block);
}

u8 *window_reserve(struct window *window, size_t more)
{
    if (!window->block || window_room(window) < more) {
        struct block *block = block_create(MAX(2 * window->left + more, MIB));
        if (window->left)
            memcpy(block->data, window->at, window->left);
        block->size = window->left;
        block_release(window->block);
        window->block = block;
        window->at = block->data;
    }
    return window->block->data + window->block->size;
}
