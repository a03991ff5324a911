// The running kernel: which build it is, where it and its modules lie, and its vdso.
#pragma once

#include "base/build_id.h"
#include "base/vec.h"

struct build_id host_kernel_build_id(void);

// The address of _text, or of _stext where there is none; 0 if it is hidden from us.
u64 host_kernel_start(const char **symbol);

struct module {
    char *name; // "[ext4]"
    u64 start, size;
};

typedef VEC(struct module) module_vec;

// Adds the loaded modules in order of address, unless their addresses are hidden.
void host_modules(module_vec *modules);
void module_vec_free(module_vec *modules);
// Where the module called "[NAME]" is loaded, or 0.
u64 host_module_address(const char *name);
struct build_id host_module_build_id(const char *name);
bool host_module_is_out_of_tree(const char *name);

// A copy of our own vdso, for the caller to free; or NULL.
void *host_vdso(size_t *size);
