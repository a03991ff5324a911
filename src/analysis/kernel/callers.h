// Who called an allocator or took a lock: the first function of a sample's kernel stack that is
// not itself part of that machinery. Each distinct stack is looked at once.
#pragma once

#include "stream/sink.h"

struct caller {
    const char *function; // interned; its address in hexadecimal if it has no name
    const char *place;    // interned: "function+0x1a"
    const u64 *stack;     // innermost first
    size_t depth;
};

// Fill in the first part and zero the rest.
struct callers {
    struct stream *stream;
    // How the names of the machinery's functions start, after any underscores. NULL-terminated.
    const char *const *machinery;
    u64 skipped; // frames, whatever they are called

    VEC(struct caller) list;
    struct interner chains, names;
    struct arena stacks;
};

// An index into `list`. The entry has only its stack until callers_name(), which may have to wait
// for the kernel's names.
u32 callers_find(struct callers *callers, const struct sample *sample);
const struct caller *callers_name(struct callers *callers, u32 id);
void callers_deinit(struct callers *callers);

// "function+0x1a", or "0xffffffff81001234", interned. `prefix` goes before the offset's digits.
const char *name_kernel_place(struct stream *stream, struct interner *names, u64 address,
                              const char *prefix);
