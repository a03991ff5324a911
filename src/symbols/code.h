// The instructions of a function, from its binary or from the running kernel.
#pragma once

#include "base/error.h"
#include "symbols/image.h"

enum {
    FUNCTION_CODE_MAX = 16 * MIB
};

struct code {
    struct image *image;
    const struct arch *arch;
    struct bytes bytes;
    u64 address;        // of the first: its link address, or where the running kernel has it
    const char *origin; // the file that they were read from
    bool unlinked;      // a module's file, whose calls and references lead nowhere yet
    u8 *copy;           // private
};

// Zero-initialise `code`, and deinitialise it in any case.
MUST_CHECK struct error *code_read(struct code *code, struct image *image,
                                   const struct symbol *function);
void code_deinit(struct code *code);

// The function or variable at an address that the code mentions, or NULL.
const struct symbol *code_symbol_at(const struct code *code, u64 address);

// For a function's image: whether it is a label such as [not sampled], which stands for no code.
static inline bool image_is_label(const struct image *image)
{
    return image->key.kind == IMAGE_OTHER && image->level == '.';
}
