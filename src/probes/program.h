// What probes go into: the kernel, one of its modules, or a program or library.
//
// Every address in probes/ is a link address, or for code known only from kallsyms, the address
// that is listed there.
#pragma once

#include "base/error.h"
#include "symbols/dwarf/open.h"
#include "symbols/image.h"

#include <sys/utsname.h>

// With none of the first two, it is the kernel.
struct program_request {
    const char *executable; // a path, or the name of a command or a library
    const char *module;     // a name or a path
    const char *vmlinux, *symfs;
    const char *sources; // where its source files are now
    int namespace_of;    // a process, in whose root `executable` lies
};

enum program_kind {
    PROGRAM_USER,
    PROGRAM_KERNEL,
    PROGRAM_MODULE
};

struct program {
    enum program_kind kind;
    const char *name; // an absolute path, a module's name, or "the kernel"
    struct program_request request;
    struct notes *notes;
    const struct arch *arch;
    struct binary *binary;   // NULL for a kernel or module that is known only from kallsyms
    struct symtab functions; // under all their names, in no order
    u64 text;                // of the kernel: the address of _text
    bool is_stale;           // another build of it is running
    struct arena arena;      // for strings that last as long as it does

    // Once program_dwarf() has been called.
    struct debug_sections sections;
    VEC(Dwarf_Die) units;

    // The rest is private.
    struct utsname system;
    struct images images;
    struct image *image;
    struct kallsyms kallsyms;
    struct symtab by_address;
    bool sought_dwarf, sought_frames, sought_btf;
    Dwarf *dwarf, *shared, *frames;
    Dwarf_CFI *unwinding;
    struct buffer symbol_list;
    struct btf *btf, *base_btf;
};

// Zero-initialise it, do not move it afterwards, and close it whether or not this works.
MUST_CHECK struct error *program_open(struct program *program,
                                      const struct program_request *request, struct notes *notes);
void program_close(struct program *program);

// Each of these is NULL if there is none.
Dwarf *program_dwarf(struct program *program);
const struct btf *program_btf(struct program *program);
const struct symbol *program_function_at(struct program *program, u64 address);
// The unwind rules at an address, for the caller to free.
Dwarf_Frame *program_frame_at(struct program *program, u64 address);

// The error for something that cannot be done without DWARF: "lines need …".
MAKES_ERROR struct error *program_lacks_dwarf(const struct program *program, const char *things);
// The text of /proc/kallsyms, which also has data; empty if it cannot be read.
const char *program_symbol_list(struct program *program);
// For the kernel: adds the loaded modules that have a function of that name.
void program_modules_with(struct program *program, const char *function, string_vec *modules);
MUST_CHECK bool program_file_offset(const struct program *program, u64 address, u64 *offset);

// A symbol as requests name it and -F shows it: demangled, and without the compiler's ".isra.0".
// NULL for what is no function's entry, such as a cold part. The caller frees it.
char *function_name(const char *symbol);
// Whether a request for `wanted` means this symbol. "ns::f" means all its overloads.
bool function_is_named(const char *symbol, const char *wanted, bool as_glob);
