// The kernel's own list of its functions and those of its modules.
#pragma once

#include "base/buffer.h"
#include "symbols/symtab.h"

struct kallsyms {
    struct symtab table; // by address
    u64 text, stext;     // the symbols by which recordings say where the kernel was
    u64 core_end;        // of the kernel proper, without modules and BPF programs
    bool hidden;         // kptr_restrict made every address zero
    bool is_utf16;       // or something else that is not plain text
    bool of_data;        // set it before loading, for variables instead of functions
    struct buffer contents;
};

// Returns 0 or an errno.
MUST_CHECK int kallsyms_load(struct kallsyms *kallsyms, const char *path);
// The two halves of that. After the first, the table has every alias, in no order.
MUST_CHECK int kallsyms_list(struct kallsyms *kallsyms, const char *path);
void kallsyms_infer_sizes(struct symtab *table);
// "[ext4]" for a module's symbol in the running kernel's list, or NULL.
const char *kallsyms_module(const struct symbol *symbol);
void kallsyms_deinit(struct kallsyms *kallsyms);
