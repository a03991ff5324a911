#include "symbols/elf/reach.h"

#include "arch/decoder.h"

// A jump that goes further is taken for a tail call.
enum {
    JUMP_MAX = 128,
    BRANCH_MAX = 4 * KIB,
};

u64 binary_code_reach(const struct binary *binary, u64 start, u64 size_max)
{
    struct bytes code = binary_bytes_at(binary, start);
    struct decoder *decoder;
    if (!binary->arch || !succeeded(decoder_create(binary->arch, false, &decoder)))
        return 1;
    u64 size = MIN(size_max, code.left), at = 0, furthest = 0;
    for (bool goes_on = true; at < size && (goes_on || at <= furthest);) {
        struct decoded step = decode(decoder, code.at + at, size - at, start + at);
        u64 target = step.target - start;
        u64 distance_max = step.flow == FLOW_BRANCH ? BRANCH_MAX
                           : step.flow == FLOW_JUMP ? JUMP_MAX
                                                    : 0;
        if (target < size && target - at <= distance_max)
            furthest = MAX(furthest, target);
        goes_on = step.flow != FLOW_JUMP && step.flow != FLOW_RETURN;
        at += step.size;
    }
    decoder_destroy(decoder);
    return MIN(at, size);
}
