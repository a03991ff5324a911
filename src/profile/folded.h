// Stacks of names with weights: what folded text says and a flame graph shows. Zero-initialise it.
#pragma once

#include "profile/profile.h"

enum code_kind {
    CODE_USER,
    CODE_INLINED,
    CODE_KERNEL,
    CODE_JIT,
    CODE_TASK,
    CODE_UNKNOWN,
    CODE_SLEEPING, // these two are no code, but marks on top of a stack that waits
    CODE_RUNNABLE,
};

enum code_kind code_kind_of(const struct profile *profile, const struct frame *frame, bool inlined);

struct folded_node {
    struct weight self;
    u8 kind; // enum code_kind, as first seen
};

struct folded {
    struct interner names;
    struct stacks stacks;          // of names
    VEC(struct folded_node) nodes; // one for each node of `stacks`
    char *event;                   // or NULL
    bool in_nanoseconds;           // the periods are
};

u32 folded_push(struct folded *folded, u32 stack, u32 name, enum code_kind kind);

// Folds the samples of one event, each under the name of its thread: the event called `wanted`, or
// else the first that has any. The profile must have stacks and comms.
MUST_CHECK struct error *folded_from_profile(struct folded *folded, const struct profile *profile,
                                             const char *wanted);
void folded_deinit(struct folded *folded);

// Each node's weight together with that of all it calls. For the caller to free.
struct weight *folded_totals(const struct folded *folded);

// The nodes in depth-first order, callees sorted by name.
void folded_order(const struct folded *folded, u32_vec *order);

static inline const char *folded_name(const struct folded *folded, u32 node)
{
    return interned(&folded->names, folded->stacks.nodes.items[node].top);
}
