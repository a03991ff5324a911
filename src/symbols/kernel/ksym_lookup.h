// Asks the running kernel for the name of one address, through BPF and so only with privileges.
// That takes microseconds where listing kallsyms takes 50 ms, and it knows what was loaded since.
#pragma once

#include "base/interner.h"
#include "symbols/symtab.h"

// Zero-initialise one.
struct ksym_lookup {
    bool tried;
    struct bpf_object *object; // NULL if it cannot be loaded
    bool finds_names;          // before Linux 6.2, that takes milliseconds and is not done

    u64 text_start, text_end, anchor; // for kernel.c, in a recording

    // For ksym_lookup_recall().
    VEC(struct symbol) answers;
    struct map by_address, by_start;
    struct interner names;
};

MUST_CHECK bool ksym_lookup_open(struct ksym_lookup *ksym_lookup);
// The lookup must be open for these. The name is put in `names`.
MUST_CHECK bool ksym_lookup_find(struct ksym_lookup *ksym_lookup, u64 address,
                                 struct interner *names, struct symbol *function);
// The same for code that stays as it is: each answer is kept, and lasts as long as the lookup.
MUST_CHECK bool ksym_lookup_recall(struct ksym_lookup *ksym_lookup, u64 address,
                                   struct symbol *function);
// The address of a symbol; 0 if there is none, or the kernel will not say.
u64 ksym_lookup_address(struct ksym_lookup *ksym_lookup, const char *name);
void ksym_lookup_deinit(struct ksym_lookup *ksym_lookup);
