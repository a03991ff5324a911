#include "base/library.h"

#include <dlfcn.h>
#include <link.h>

#pragma weak _DYNAMIC // a static program has none

bool libraries_are_linked_in(void)
{
    return !_DYNAMIC;
}

// A static program may call dlopen(), but only beside the very C library that it was built with.
void *library_symbol(const char *soname, const char *name)
{
    void *handle = libraries_are_linked_in() ? NULL : dlopen(soname, RTLD_LAZY);
    return handle ? dlsym(handle, name) : NULL;
}
