#include "symbols/elf/unpack.h"

#include "base/unpacker.h"

bool unpack(struct bytes packed, struct buffer *plain)
{
    scoped(unpacker_destroy) struct unpacker *unpacker = unpacker_create(packed);
    for (struct bytes rest = packed; unpacker;) {
        size_t left = rest.left, size = plain->size;
        enum unpacked result = unpacker_step(unpacker, &rest, plain);
        if (result != UNPACKED_PART)
            return result == UNPACKED_WHOLE;
        if ((rest.left == left && plain->size == size) || plain->size >= UNPACKED_MAX ||
            is_bomb(packed.left - rest.left, plain->size))
            break;
    }
    return false;
}
