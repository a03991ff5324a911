// Names for the kernel and its modules from kallsyms: the running kernel's if the recording was
// made on it, or a saved copy.
#pragma once

#include "symbols/image.h"

// What stands for all of a kernel whose addresses we may not see.
#define HIDDEN_KERNEL_NAME "[kernel, names hidden]"

// Starts reading kallsyms on another thread, since the kernel takes tens of milliseconds to list
// it. That is left out if the kernel can be asked about each address.
void kernel_prefetch_symbols(struct images *images);
// Whether naming an address now would mean waiting for that thread.
static inline bool kernel_symbols_pending(const struct images *images)
{
    return images->kallsyms.loading && !images->kallsyms.ended;
}

// Closes the descriptors by which the kernel is asked about a recording. Its answers stay.
void kernel_stop_asking(struct images *images);
void kernel_release_symbols(struct images *images);

// The kallsyms file to trust, or NULL.
char *kernel_list_path(const struct images *images);
// Whether there is nothing but files to name it from. Only then is a download of that size made.
bool kernel_needs_files(const struct image *image);

// The kernel's variable at an address, "name" or "name+0x10", for the caller to free; or NULL.
// Recordings do not store these. `variables` starts zeroed, and is loaded when first needed.
char *kernel_name_variable(struct images *images, struct kallsyms *variables, u64 address);

MUST_CHECK bool kernel_find_function(struct image *image, u64 address, struct symbol *function);

// Where the running kernel has the code that was recorded at an address, if it has it at all.
MUST_CHECK bool kernel_running_address(struct image *image, u64 recorded, u64 *now);
// The function at an address as kallsyms has it, not as it was recorded; or NULL.
const struct symbol *kernel_listed_function(struct images *images, u64 address);
