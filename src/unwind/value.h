// What a register or a word of the stack holds after some instructions have been run on paper, in
// terms of the registers before them.
#pragma once

#include "unwind/machine.h"

enum {
    VALUE_LOADS_MAX = 2,
    // Besides DWARF's registers, a value may start from:
    BASE_CFA = DWARF_REGISTER_COUNT, // the caller's stack pointer
    BASE_ZERO,
    BASE_OPAQUE, // and up: a stack pointer that was aligned or moved by alloca()
    BASE_UNKNOWN = UINT8_MAX,
};

// base + offsets[0]; and then, `loads` times, what is stored there plus the next offset.
struct value {
    u8 base, loads;
    i32 offsets[VALUE_LOADS_MAX + 1];
};

static const struct value unknown_value = {BASE_UNKNOWN};

// An unknown value is the same as no other.
static inline bool same_value(struct value a, struct value b)
{
    return a.base == b.base && a.loads == b.loads && a.base != BASE_UNKNOWN &&
           memcmp(a.offsets, b.offsets, sizeof a.offsets) == 0;
}

static inline struct value plus(struct value value, i64 offset)
{
    value.offsets[value.loads] = (i32)((u32)value.offsets[value.loads] + (u32)offset);
    return value;
}

static inline struct value stored_at(struct value address)
{
    return address.base == BASE_UNKNOWN || address.loads++ == VALUE_LOADS_MAX ? unknown_value
                                                                              : address;
}

// False if the machine lacks what it takes. `cfa` is for a value that starts from that.
static inline bool value_work_out(struct machine *machine, const struct value *value, u64 cfa,
                                  u64 *result)
{
    *result = cfa;
    if (value->base > BASE_CFA ||
        (value->base < BASE_CFA && !machine_get(machine, value->base, result)))
        return false;
    *result += value->offsets[0];
    for (size_t i = 1; i <= value->loads; i++) {
        if (!machine_load(machine, *result, result))
            return false;
        *result += value->offsets[i];
    }
    return true;
}
