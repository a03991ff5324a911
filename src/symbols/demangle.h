#pragma once

// A C++ or Rust name as its author wrote it, without parameters, for the caller to free; or
// NULL if it is not a mangled name. What follows an '@' is kept.
char *demangle(const char *name);
// The same, but a C++ name keeps its parameters, and so tells overloads apart.
char *demangle_with_parameters(const char *name);
// That, without the type that a template returns, so that it starts with the name.
char *demangle_signature(const char *name);
