// What a walker has found out about processes and frames, in a form that another thread can own.
// A walk by this knowledge alone reads no file and takes no lock. It finds the same frames as
// walk_stack(), or gives up at the first that is new or not plain.
#pragma once

#include "unwind/walk.h"

struct known_mapping {
    process_addr start, end;
    u64 bias;
    u32 image;
};

struct known_space {
    i32 pid;
    const struct arch *arch;
    u64 abi, address_mask;
    u64 stamp; // of the space that it was taken from
    VEC(struct known_mapping) mappings;
};

struct known_frame {
    u64 place; // its image and offset
    frame_id id;
    u32 caller; // the index of the frame that last came after it, which mostly does again
    struct rule rule;
};

// Zero-initialise it.
struct known_code {
    u64 generation; // knowledge of another one replaces all of this
    VEC(struct known_space) spaces;
    VEC(struct known_frame) frames;
    struct map by_pid, by_place;
};

// What a walk found, besides its steps.
struct known_walk {
    u64 generation, stamp; // of what it went by
    u64 rules;             // see rules_digest()
    u64 last_sp;
};

// Forgets all but the generation.
void known_clear(struct known_code *known);
void known_deinit(struct known_code *known);

void known_add_space(struct known_code *known, i32 pid, const struct space *space,
                     const struct arch *arch, u64 abi);
// Does nothing if its rule is not plain, or has not been derived.
void known_add_frame(struct known_code *known, const struct rules *rules, frame_id id);
void known_add_all(struct known_code *known, const struct known_code *more);

// The process of a sample, or NULL.
const struct known_space *known_find_space(const struct known_code *known,
                                           const struct sample *sample);
// Replaces the steps with those of a whole stack, or returns false.
bool walk_known(struct known_code *known, const struct known_space *space,
                const struct sample *sample, const struct stack_parts *more, step_vec *steps,
                struct known_walk *result);

// Adds a step's rule to a digest, which starts at 0. Walks with one digest read the same words.
static inline u64 rules_digest(u64 digest, struct rule rule)
{
    u64 offsets = pair_key(rule.frame_size, rule.return_offset) ^ (u64)rule.fp_offset << 20;
    return (digest ^ offsets) * 0x9e3779b97f4a7c15 + rule.kind;
}
