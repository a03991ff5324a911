// Names as their authors wrote them: C++, Rust, D, Ada, OCaml, Fortran's module procedures, and
// the JVM's signatures.
#pragma once

#include "symbols/symtab.h"

// Whether it is mangled as C++ and Rust do it.
static inline bool is_cpp_or_rust(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R");
}

// The name, for the caller to free; or NULL if it is not mangled. Only Java's keep their
// parameters. What follows an '@' is kept.
char *demangle(const char *name);
// The same, and also for Ada, whose names cannot be told from C's by their text.
char *demangle_symbol(const struct symbol *symbol);
// As demangle(), but a C++ or D name keeps its parameters, and so tells overloads apart.
char *demangle_with_parameters(const char *name);
// For C++ and Rust alone: that, without the type that a template returns, so that it starts with
// the name.
char *demangle_signature(const char *name);
