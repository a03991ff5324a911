#include "runtimes/v8/v8.h"

#include "base/clock.h"
#include "runtimes/v8/frames.h"

#include <stdio.h>

static enum attach_result attach(struct runtime_process *process)
{
    if (process->state)
        return ATTACHED; // it has its parent's layout
    struct v8_layout layout;
    enum v8_build build = v8_read_layout(process->binary, &layout);
    if (build == V8_ABSENT)
        return ATTACH_NOT_MINE; // such as the program that only loads libnode
    snprintf(process->version, sizeof process->version, "with V8 %d.%d", layout.major,
             layout.minor);
    if (build == V8_UNKNOWN)
        return ATTACH_UNSUPPORTED;
    process->state = v8_process_create(&layout, &process->memory);
    return ATTACHED;
}

static void inherit(struct runtime_process *child, const struct runtime_process *parent)
{
    const struct v8_process *v8 = parent->state;
    child->state = v8_process_create(&v8->layout, &child->memory);
}

static void detach(struct runtime_process *process)
{
    v8_process_destroy(take(process->state));
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

// Of V8, all is machinery but the collector, the compilers and the language's own library. The rest
// of node's file, which holds libuv, OpenSSL and zlib as well, does work for the program.
static bool is_machinery(const char *file, bool is_runtime_file, const char *function)
{
    static const char *const library[] = {
        "Array",
        "BigInt",
        "DataView",
        "Date",
        "Json",
        "MapPrototype",
        "Math",
        "NumberP",
        "Object",
        "PromiseAll",
        "PromisePrototype",
        "Reflect",
        "RegExpPrototype",
        "SetPrototype",
        "StringPrototype",
        "TypedArray",
        "WeakMapPrototype",
        NULL,
    };
    static const char *const shown[] = {
        "_ZN2v88internal4Heap14CollectGarbageE",
        "_ZN2v88internal8Compiler7CompileE",
        "_ZN2v88internal8Compiler16CompileOptimizedE",
        "_ZN2v88internal8Compiler18GetWrappedFunctionE",
        NULL,
    };
    static const char *const engine[] = {"_ZN2v8", "_ZNK2v8", "_ZZN2v8", "_ZN4heap4base", NULL};
    if (!is_runtime_file || !function)
        return is_runtime_file;
    if (starts_with(function, "Builtins_"))
        return !starts_with_any(function + strlen("Builtins_"), library) ||
               ends_with(function, "Handler");
    if (starts_with_any(function, engine))
        return !starts_with_any(function, shown) &&
               !(strstr(function, "Builtin_") && !strstr(function, "Builtin_Impl_") &&
                 !strstr(function, "HandleApi"));
    return false;
}

const struct runtime_reader v8_reader = {
    .name = "node",
    .language = LANGUAGE_JAVASCRIPT,
    .files = {"node", "nodejs", "libnode.so*"},
    .symbol = "v8dbg_SmiTag",
    .lag_max = 20 * MILLISECOND,
    .attach = attach,
    .fork = inherit,
    .detach = detach,
    .begin = v8_begin,
    .step = v8_step,
    .is_machinery = is_machinery,
};
