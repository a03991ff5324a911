#include "base/build_id.h"

#include <elf.h>

struct build_id build_id_of(const void *bytes, size_t size)
{
    struct build_id id = {.size = bytes ? MIN(size, BUILD_ID_MAX) : 0};
    if (id.size)
        memcpy(id.bytes, bytes, id.size);
    return id;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct build_id_text build_id_text(const struct build_id *id)
{
    struct build_id_text text = {0};
    for (size_t i = 0; i < id->size; i++) {
        text.hex[2 * i] = "0123456789abcdef"[id->bytes[i] >> 4];
        text.hex[2 * i + 1] = "0123456789abcdef"[id->bytes[i] & 15];
    }
    return text;
}

struct build_id build_id_from_notes(struct bytes notes)
{
    while (notes.left) {
        u64 name_size = get_u32(&notes), size = get_u32(&notes), type = get_u32(&notes);
        const char *name = get_bytes(&notes, ALIGN_UP(name_size, 4));
        const void *contents = get_bytes(&notes, ALIGN_UP(size, 4));
        if (!notes.overrun && type == NT_GNU_BUILD_ID && name_size == 4 &&
            memcmp(name, "GNU", 4) == 0)
            return build_id_of(contents, size);
    }
    return (struct build_id){0};
}
