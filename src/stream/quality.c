#include "stream/quality.h"

// The stored order. New ones go at the end, and read as zero from older recordings.
#define FIELD(name) offsetof(struct recorder_facts, name)
static const size_t stored_fields[] = {
    FIELD(samples),
    FIELD(running),
    FIELD(scheduled),
    FIELD(hidden),
    FIELD(stack_limit),
    FIELD(ring_size),
    FIELD(walk_ends[WALK_WHOLE]),
    FIELD(walk_ends[WALK_COPY_ENDED]),
    FIELD(walk_ends[WALK_NO_RULE]),
    FIELD(walk_ends[WALK_BAD_FRAME]),
    FIELD(walk_ends[WALK_TOO_DEEP]),
    FIELD(copier),
    FIELD(skipped),
    FIELD(waited),
    FIELD(waited_stackless),
    FIELD(wait_flaws),
};

void put_recorder_facts(struct buffer *out, const struct recorder_facts *facts)
{
    for (size_t i = 0; i < ARRAY_SIZE(stored_fields); i++)
        put_varint(out, load_u64((const char *)facts + stored_fields[i]));
}

struct recorder_facts get_recorder_facts(struct bytes bytes)
{
    struct recorder_facts facts = {0};
    for (size_t i = 0; i < ARRAY_SIZE(stored_fields); i++) {
        u64 value = get_varint(&bytes);
        memcpy((char *)&facts + stored_fields[i], &value, sizeof value);
    }
    return facts;
}
