#include "symbols/stable_name.h"

#include "base/slice.h"
#include "symbols/demangle.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

enum {
    RUST_HASH_DIGITS = 16,
    CRATE_HASH_DIGITS_MIN = 12, // it is printed without its leading zeros
    OCAML_STAMP_DIGITS_MIN = 2,
};

// ---- At the end of a name

// Each follows a dot, and may be followed by numbers. They are from GCC, LLVM, BOLT and Go.
static const char *const clone_words[] = {
    "cold", "isra",   "constprop", "part",        "lto_priv", "localalias", "clone",
    "llvm", "__uniq", "__part",    "specialized", "argelim",  "argprom",    "cfi",
    "warm", "org",    "abi0",      "abiinternal", NULL};

// .NET's tiers.
static const char *const tiers[] = {
    "[QuickJitted]",       "[Optimized]",        "[OptimizedTier1]",
    "[OptimizedTier1OSR]", "[InstrumentedTier]", "[InstrumentedTierOptimized]",
    "[MinOptJitted]",      "[PreJIT]",           NULL};

static bool cut_text(struct slice *name, const char *suffix)
{
    bool found = slice_size(*name) > strlen(suffix) && slice_ends(*name, suffix);
    name->end -= found ? strlen(suffix) : 0;
    return found;
}

// Cuts `lead` and the run of at least `count_min` `digits` that follows it.
static bool cut_number(struct slice *name, const char *lead, const char *digits, size_t count_min)
{
    struct slice rest = *name;
    while (rest.at < rest.end && strchr(digits, rest.end[-1]))
        rest.end--;
    if ((size_t)(name->end - rest.end) < count_min || !cut_text(&rest, lead))
        return false;
    *name = rest;
    return true;
}

static bool cut_clone(struct slice *name)
{
    struct slice bare = *name;
    while (cut_number(&bare, ".", DIGITS, 1))
        continue;
    for (const char *const *word = clone_words; *word; word++) {
        struct slice rest = bare;
        if (cut_text(&rest, *word) && cut_text(&rest, ".")) {
            *name = rest;
            return true;
        }
    }
    // A number alone marks a namesake in C. After another dot it is one of Go's closures.
    if (bare.end == name->end || memchr(bare.at, '.', slice_size(bare)))
        return false;
    *name = bare;
    return true;
}

static bool cut_tier(struct slice *name)
{
    for (const char *const *tier = tiers; slice_ends(*name, "]") && *tier; tier++)
        if (cut_text(name, *tier))
            return true;
    return false;
}

static void cut_version(struct slice *name)
{
    const char *mark = memchr(name->at, '@', slice_size(*name));
    if (!mark || mark == name->at || memchr(name->at, ' ', slice_size(*name)))
        return;
    if (mark[1] == '@' || (isupper((u8)mark[1]) && strpbrk(mark, DIGITS)))
        name->end = mark;
}

// OCaml and Julia number every function in the order in which they meet them.
static void cut_stamp(struct slice *name)
{
    size_t module = strcspn(name->at, ". :/(");
    if (isupper((u8)*name->at) && module < slice_size(*name) && name->at[module] == '.')
        cut_number(name, "_", DIGITS, OCAML_STAMP_DIGITS_MIN);
    else if (slice_starts(*name, "julia_") || slice_starts(*name, "jfptr_") ||
             slice_starts(*name, "japi1_"))
        cut_number(name, "_", DIGITS, 1);
}

static struct slice without_suffixes(struct slice name)
{
    cut_version(&name);
    while (cut_clone(&name) || cut_tier(&name) ||
           cut_number(&name, "::h", HEX_DIGITS, RUST_HASH_DIGITS) ||
           cut_number(&name, "__anon_", DIGITS, 1))
        continue;
    cut_stamp(&name);
    return name;
}

// ---- Within it

// V8 starts with the kind of code, and then a mark for the compiler that made it.
static void put_script_kind(struct buffer *out, struct slice *name)
{
    static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "InterpretedFunction:"};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (!slice_starts(*name, kinds[i]) || name->at[strlen(kinds[i])] == ':')
            continue;
        put_text(out, "JS:");
        name->at += strlen(kinds[i]);
        while (name->at < name->end && strchr("*~^+'", *name->at))
            name->at++;
        return;
    }
}

// What follows the bracket that closes the first one of `text`, or its end.
static const char *after_brackets(struct slice text)
{
    for (size_t depth = 0; text.at < text.end; text.at++) {
        depth += *text.at == '[';
        if (*text.at == ']' && --depth == 0)
            return text.at + 1;
    }
    return text.end;
}

static bool is_crate_hash(const char *at)
{
    size_t digits = *at == '[' ? strspn(at + 1, HEX_DIGITS) : 0;
    return digits >= CRATE_HASH_DIGITS_MIN && starts_with(at + 1 + digits, "]::");
}

// Puts the stable form of what the name starts with, and returns the rest.
static const char *put_piece(struct buffer *out, struct slice name)
{
    if (slice_starts(name, "[abi:") || slice_starts(name, " [clone .") || is_crate_hash(name.at))
        return after_brackets(name);
    if (slice_starts(name, "[go.shape.")) {
        put_text(out, "[...]");
        return after_brackets(name);
    }
    // The JVM names a hidden class after its address, and some versions count lambdas.
    if (slice_starts(name, "$$Lambda$")) {
        put_text(out, "$$Lambda");
        name.at += strlen("$$Lambda$");
        return name.at + strspn(name.at, DIGITS);
    }
    if (slice_starts(name, "/0x0000") || slice_starts(name, ".0x0000"))
        return name.at + strlen("/0x") + strspn(name.at + strlen("/0x"), HEX_DIGITS);
    put_char(out, *name.at);
    return name.at + 1;
}

void put_stable_name(struct buffer *out, const char *name)
{
    size_t size = strlen(name), note = strlen("_[k]");
    bool has_note = size > note && starts_with(name + size - note, "_[") && name[size - 1] == ']';
    size -= has_note ? note : 0;
    autofree char *bare = xstrndup(name, size), *plain = demangle(bare);
    struct slice rest = without_suffixes(slice_of(plain ?: bare));
    put_script_kind(out, &rest);
    while (rest.at < rest.end)
        rest.at = put_piece(out, rest);
    put_text(out, name + size);
}
