// Asks the running kernel for the name of one address, through BPF and so only with privileges.
// That takes microseconds where listing kallsyms takes 50 ms, and it knows what was loaded since.
#pragma once

#include "base/interner.h"
#include "symbols/symtab.h"

// Zero-initialise one.
struct ksym_lookup {
    bool tried;
    struct bpf_object *object; // NULL if it cannot be loaded
};

MUST_CHECK bool ksym_lookup_open(struct ksym_lookup *ksym_lookup);
// The lookup must be open. The name is put in `names`.
MUST_CHECK bool ksym_lookup_find(struct ksym_lookup *ksym_lookup, u64 address,
                                 struct interner *names, struct symbol *function);
void ksym_lookup_deinit(struct ksym_lookup *ksym_lookup);
