#include "perfdata/seal.h"

#include <libdeflate.h>

enum {
    SEAL_MARK = 0x5ea1
};

const struct seal_notice seal_notice = {{RECORD_EVENT_TYPE, 0, sizeof seal_notice}, 0, "sealed"};

// The size has a check of its own, so that a damaged one is not taken for a file that ends early.
static struct seal seal_with(u32 size, u32 crc)
{
    u16 misc = SEAL_MARK ^ size ^ size >> 16;
    return (struct seal){{RECORD_ID_INDEX, misc, sizeof(struct seal)}, 0, size, crc};
}

struct seal seal_of(const void *data, u32 size)
{
    return seal_with(size, libdeflate_crc32(0, data, size));
}

struct seal seal_of_head(const void *start, u32 size)
{
    const size_t rest = offsetof(struct sealed_header, tail);
    u32 crc = libdeflate_crc32(0, start, sizeof(struct file_header));
    return seal_with(size, libdeflate_crc32(crc, (const char *)start + rest, size - rest));
}

bool seal_at(struct bytes bytes, struct seal *seal)
{
    if (bytes.left < sizeof *seal)
        return false;
    memcpy(seal, bytes.at, sizeof *seal);
    return seal_equal(*seal, seal_with(seal->size, seal->crc));
}
