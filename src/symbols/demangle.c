#include "symbols/demangle.h"

#include "base/buffer.h"

#define LIBIBERTY_H // keeps out its xmalloc() family, which is not ours and not needed here
#include <libiberty/demangle.h>
#include <setjmp.h>

// Back references let a short name expand without end, so the demangler is left in mid-flight at
// this length. Its callback forms keep their state on the stack.
enum {
    DEMANGLED_MOST = 64 * KIB
};

struct expansion {
    struct buffer text;
    jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
    struct expansion *expansion = context;
    put_bytes(&expansion->text, piece, size);
    if (expansion->text.size > DEMANGLED_MOST)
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

static char *demangle_with(const char *name, int options)
{
    if (!starts_with(name, "_Z") && !starts_with(name, "_R"))
        return NULL;
    const char *suffix = strchrnul(name, '@');
    autofree char *bare = xstrndup(name, suffix - name);
    struct expansion expansion = {0};
    if (!expand(&expansion, bare, options)) {
        buffer_free(&expansion.text);
        return NULL;
    }
    put_text(&expansion.text, suffix);
    return buffer_take(&expansion.text);
}

char *demangle(const char *name)
{
    return demangle_with(name, DMGL_NO_OPTS);
}

char *demangle_with_parameters(const char *name)
{
    return demangle_with(name, DMGL_PARAMS | DMGL_ANSI);
}

char *demangle_signature(const char *name)
{
    return demangle_with(name, DMGL_PARAMS | DMGL_RET_DROP);
}
