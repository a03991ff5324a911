#include "symbols/demangle.h"

#include "base/buffer.h"
#include "base/slice.h"

#include <ctype.h>

#define LIBIBERTY_H // keeps out its xmalloc() family, which is not ours and not needed here
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> // where Red Hat has it
#endif
#include <setjmp.h>

// ---- C++ and Rust

// Back references let a short name expand without end, so the demangler is left in mid-flight at
// this length. Its callback forms keep their state on the stack.
enum {
    DEMANGLED_MAX = 64 * KIB
};

struct expansion {
    struct buffer text;
    jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
    struct expansion *expansion = context;
    put_bytes(&expansion->text, piece, size);
    if (expansion->text.size > DEMANGLED_MAX)
        longjmp(expansion->too_long, 1);
}

static bool expand(struct expansion *expansion, const char *name, int options)
{
    if (setjmp(expansion->too_long))
        return false;
    // Rust first: its older names are also valid C++ names, but end in a hash.
    if (rust_demangle_callback(name, DMGL_NO_OPTS, append, expansion))
        return true;
    expansion->text.size = 0;
    return cplus_demangle_v3_callback(name, options, append, expansion);
}

static char *from_itanium(const char *name, int options)
{
    if (!is_cpp_or_rust(name) && !starts_with(name, "_GLOBAL_"))
        return NULL;
    struct expansion expansion = {0};
    if (expand(&expansion, name, options))
        return buffer_take(&expansion.text);
    buffer_free(&expansion.text);
    return NULL;
}

// ---- D

enum {
    D_NAME_MAX = 4 * KIB,
    D_GROWTH_MAX = MIB, // of all its strings together
};

static _Thread_local struct {
    size_t grown;
    jmp_buf too_long;
} d_expansion;

// libiberty leaves its allocator to the program. D's demangler has no callback form, so this is
// where it is stopped, at the cost of the strings that it holds.
void *xrealloc(void *old, size_t size);
void *xrealloc(void *old, size_t size)
{
    if ((d_expansion.grown += size) > D_GROWTH_MAX)
        longjmp(d_expansion.too_long, 1);
    return xreallocarray(old, size, 1);
}

static char *expand_d(const char *name)
{
    d_expansion.grown = 0;
    if (setjmp(d_expansion.too_long))
        return NULL;
    return dlang_demangle(name, DMGL_DLANG);
}

static char *from_d(const char *name, int options)
{
    if (!starts_with(name, "_D") || strlen(name) > D_NAME_MAX)
        return NULL;
    autofree char *bare = xstrndup(name, strcspn(name, ".")); // without a clone's number
    char *plain = expand_d(bare), *at = plain ? strrchr(plain, ')') : NULL;
    if (!at || options & DMGL_PARAMS || strchr(at, '.'))
        return plain;
    for (int depth = 1; depth && at > plain;) {
        at--;
        depth += (*at == ')') - (*at == '(');
    }
    if (at > plain && at[-1] != '!') // or else they are a template's
        *at = '\0';
    return plain;
}

// ---- OCaml

// "camlShapes__$2b$7c_271" is Shapes.+|_271.
static char *from_ocaml(const char *name, int options)
{
    if (!starts_with(name, "caml") || !isupper((u8)name[strlen("caml")]))
        return NULL;
    struct buffer plain = {0};
    for (name += strlen("caml"); *name;) {
        if (starts_with(name, "__")) {
            put_char(&plain, '.');
            name += 2;
        } else if (*name == '$' && isxdigit((u8)name[1]) && isxdigit((u8)name[2])) {
            put_char(&plain, (char)slice_hex((struct slice){name + 1, name + 3}));
            name += 3;
        } else {
            put_char(&plain, *name++);
        }
    }
    return buffer_take(&plain);
}

// ---- Fortran

#define FORTRAN_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

// "_QMgridSedgesFsweepPrelax": a module, a submodule, a host and a procedure.
static char *from_flang(const char *name)
{
    autobuffer struct buffer plain = {0};
    char kind = '\0';
    for (size_t size; *name && strchr("MSFP", *name); name += size) {
        kind = *name++;
        size = strspn(name, FORTRAN_LETTERS);
        put_text(&plain, plain.size && size ? "::" : "");
        put_bytes(&plain, name, size);
    }
    if (kind != 'P' || !plain.size || (*name && *name != '.'))
        return NULL;
    put_text(&plain, name);
    return buffer_take(&plain);
}

// GNU's "__grid_MOD_relax" and Intel's "grid_mp_relax_" are grid::relax, as in a debugger.
static char *from_fortran(const char *name, int options)
{
    if (starts_with(name, "_Q"))
        return from_flang(name + strlen("_Q"));
    const char *mark = starts_with(name, "__") ? strstr(name + 2, "_MOD_") : NULL;
    if (mark && islower((u8)name[2]) && name + strspn(name, FORTRAN_LETTERS ".") == mark + 1)
        return xasprintf("%.*s::%s", (int)(mark - name - 2), name + 2, mark + strlen("_MOD_"));
    mark = islower((u8)*name) && ends_with(name, "_") ? strstr(name, "_mp_") : NULL;
    if (!mark || name[strspn(name, FORTRAN_LETTERS)] || !islower((u8)mark[strlen("_mp_")]))
        return NULL;
    const char *procedure = mark + strlen("_mp_");
    return xasprintf("%.*s::%.*s", (int)(mark - name), name, (int)strlen(procedure) - 1, procedure);
}

// ---- Java

// Puts the type that `at` starts with, and returns what follows it; or NULL.
static const char *put_java_type(struct buffer *out, const char *at)
{
    static const char letters[] = "BCDFIJSZ";
    static const char *const names[] = {"byte", "char", "double", "float",
                                        "int",  "long", "short",  "boolean"};
    size_t dimensions = strspn(at, "[");
    at += dimensions;
    if (*at == 'L') {
        while (*++at && *at != ';')
            put_char(out, *at == '/' ? '.' : *at);
    } else if (*at && strchr(letters, *at)) {
        put_text(out, names[strchr(letters, *at) - letters]);
    } else {
        return NULL;
    }
    while (dimensions--)
        put_text(out, "[]");
    return *at ? at + 1 : NULL;
}

// "Ljava/lang/String;charAt(I)C", as agents write it into a jitdump.
static char *from_java(const char *name, int options)
{
    const char *method = *name == 'L' ? name + strcspn(name, "; (") : "";
    const char *at = *method == ';' ? strchr(method, '(') : NULL;
    if (!at)
        return NULL;
    autobuffer struct buffer plain = {0};
    put_java_type(&plain, name);
    put_format(&plain, ".%.*s", (int)(at - method), method + 1);
    for (const char *first = ++at; at && *at != ')'; at = put_java_type(&plain, at))
        put_text(&plain, at == first ? "" : ", ");
    put_char(&plain, ')');
    return at ? buffer_take(&plain) : NULL;
}

// ---- Ada

static char *from_ada(const char *name, int options)
{
    // libiberty leaves room for one stream attribute, such as "SO" for 'Output, and checks no more.
    if (strchr(name, 'S') != strrchr(name, 'S'))
        return NULL;
    autofree char *plain = ada_demangle(name, DMGL_GNAT);
    return *plain == '<' || streq(plain, name) ? NULL : take(plain); // "<name>" if it is not Ada's
}

// ---- Any of them

static char *from_any(const char *name, int options)
{
    return from_itanium(name, options) ?: from_d(name, options) ?: from_ocaml(name, options)
           ?: from_fortran(name, options) ?: from_java(name, options);
}

static char *demangle_with(char *(*from)(const char *, int), const char *name, int options)
{
    const char *version = strchr(name, '@');
    if (!version)
        return from(name, options);
    autofree char *bare = xstrndup(name, version - name), *plain = from(bare, options);
    return plain ? xasprintf("%s%s", plain, version) : NULL;
}

char *demangle(const char *name)
{
    return demangle_with(from_any, name, DMGL_NO_OPTS);
}

char *demangle_symbol(const struct symbol *symbol)
{
    return demangle(symbol->name)
               ?: symbol->may_be_ada ? demangle_with(from_ada, symbol->name, DMGL_NO_OPTS)
                                     : NULL;
}

char *demangle_with_parameters(const char *name)
{
    return demangle_with(from_any, name, DMGL_PARAMS | DMGL_ANSI);
}

char *demangle_signature(const char *name)
{
    return demangle_with(from_itanium, name, DMGL_PARAMS | DMGL_RET_DROP);
}
