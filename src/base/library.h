// A library that few commands need is opened by them, so that it does not slow the others' start.
//
//     #define SYMBOLS(each) each(foo_open) each(foo_close)
//     SYMBOLS(LIBRARY_IMPORT)
//     struct { SYMBOLS(LIBRARY_MEMBER) } foo;
//     …
//     if (LIBRARY_LOAD(&foo, "libfoo.so.1", SYMBOLS))
//         foo.foo_open();
//
// The portable binary has the libraries linked in, and finds them through weak references.
#pragma once

#include "base/base.h"

// NULL if the library or the symbol is missing. The library stays loaded.
void *library_symbol(const char *soname, const char *name);
// Whether this is the portable binary, which can open none.
bool libraries_are_linked_in(void);

#define LIBRARY_IMPORT(name) extern __typeof__(name) name __attribute__((weak));
#define LIBRARY_MEMBER(name) __typeof__(name) *(name);
#define LIBRARY_LOOK_UP(name) &&(members->name = (void *)&(name) ?: library_symbol(file, #name))

#define LIBRARY_LOAD(table, soname, symbols) \
    ({                                       \
        __auto_type members = (table);       \
        const char *file = (soname);         \
        (true symbols(LIBRARY_LOOK_UP));     \
    })
