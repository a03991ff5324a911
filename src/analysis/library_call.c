#include "analysis/library_call.h"

// Each list has the starts of names, and ends with NULL.
static const char *const system_libraries[] = {
    "libc.so", "libc-", "libpthread", "libstdc++", "libc++", "ld-musl", NULL,
};

// As in a static program, after any underscores.
static const char *const c_functions[] = {
    "pthread_",      "lll_",     "futex_",        "new_sem_",  "sem_wait",
    "sem_timedwait", "sem_post", "do_futex_wait", "timedwait", NULL,
};

static const char *const language_functions[] = {
    // C++
    "std::", "__gthread_", "__glibcxx_", "__gnu_cxx::", "__libcpp_",
    // Rust, besides std
    "core::ptr::", "core::mem::", "core::sync::", "alloc::sync::", "parking_lot",
    "lock_api::", "crossbeam_",
    // Go
    "runtime.futex", "runtime.note", "runtime.lock2", "runtime.lockWithRank", "runtime.unlock",
    "runtime.sema", "runtime.mPark", "runtime.(*rwmutex)", "sync.", "internal/sync.", NULL};

// These call the program, whose function may be inlined into them without a trace.
static const char *const launchers[] = {
    "std::rt::",
    "std::sys::backtrace::",
    "std::sys_common::backtrace::",
    "std::thread::_State_impl",
    "std::_Function_handler",
    "std::__invoke",
    "core::ops::function::",
    NULL,
};

// The rest of the libraries, which are not for locking or waiting.
static const char *const other_libraries[] = {
    "ld-",         "libm.",       "libm-",  "libgcc_s", "libgomp", "libjemalloc",
    "libtcmalloc", "libmimalloc", "librt.", "libdl.",   "[vdso]",  NULL,
};

static const char *const other_functions[] = {
    // glibc
    "__", "_int_", "_IO_", "_dl_",
    // Go
    "runtime.", "runtime/", "syscall.", "internal/", "os.", "io.", "net.", "time.", NULL};

static const char *const java_packages[] = {"java.", "jdk.", "sun.", NULL};

static bool starts_with_any(const char *name, const char *const *starts)
{
    while (*starts && !starts_with(name, *starts))
        starts++;
    return *starts;
}

// "__GI___lll_lock_wait" is "lll_lock_wait".
static const char *without_prefix(const char *name)
{
    name += starts_with(name, "__GI_") ? strlen("__GI_") : 0;
    return name + strspn(name, "_");
}

bool function_starts_thread(const char *name)
{
    const char *bare = without_prefix(name);
    return streq(name, "_start") || starts_with(name, "__libc_start_") ||
           streq(bare, "start_thread") || streq(bare, "clone") || streq(bare, "clone3");
}

enum frame_owner {
    OWNER_PROGRAM,
    OWNER_HEADER,   // of the C++ library; such a name may lack its scope
    OWNER_LANGUAGE, // its standard library, or a well-known one for locks
    OWNER_SYSTEM,
};

static enum frame_owner owner_of(const struct named_frame *named, const char *name)
{
    if (starts_with_any(named->frame->image->name, system_libraries) || streq(name, "syscall") ||
        starts_with_any(without_prefix(name), c_functions))
        return OWNER_SYSTEM;
    name += *name == '<'; // Rust's "<std::sync::Mutex<T>>::lock"
    if (starts_with_any(name, launchers))
        return OWNER_PROGRAM;
    if (starts_with_any(name, language_functions) || streq(name, "runtime.lock"))
        return OWNER_LANGUAGE;
    return strstr(named->site->file ?: "", "/include/c++/") ? OWNER_HEADER : OWNER_PROGRAM;
}

bool frame_is_in_library(const struct named_frame *named, const char *name)
{
    static const char *const parts_of_paths[] = {"/usr/include/", "/rustc/", "/sysdeps/",
                                                 "node:", "<frozen"};
    static const char *const linked_statically[] = {"usleep", "sleep",   "nanosleep", "malloc",
                                                    "calloc", "realloc", "free"};
    const struct image *image = named->frame->image;
    const char *file = image->language ? image->key.path : named->site->file ?: "";
    if (image->language && named->frame->offset & (LANGUAGE_LABEL | LANGUAGE_MACHINERY))
        return true; // as "[garbage collector]" and a JVM's stubs are
    if (image->language == LANGUAGE_PYTHON && strstr(file, "/lib/python3"))
        return !strstr(file, "-packages/");
    if (image->language == LANGUAGE_JAVA)
        return starts_with_any(name, java_packages);
    for (size_t i = 0; i < ARRAY_SIZE(parts_of_paths); i++)
        if (strstr(file, parts_of_paths[i]))
            return true;
    if (image->language)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(linked_statically); i++)
        if (streq(name, linked_statically[i]))
            return true;
    return owner_of(named, name) != OWNER_PROGRAM ||
           starts_with_any(image->name, other_libraries) || starts_with_any(name, other_functions);
}

static char *name_of(const struct named_frame *named)
{
    struct buffer name = {0};
    const char *function = named_frame_function(named);
    if (function)
        put_text(&name, function);
    else
        put_unknown_function(&name, named->frame->image->name);
    return buffer_take(&name);
}

// The outermost function of the C library says most, unless it only makes the system call.
void library_call_init(struct library_call *call, struct frames *frames,
                       const struct stacks *stacks, stack_id stack)
{
    *call = (struct library_call){0};
    const char *outermost[OWNER_SYSTEM + 1] = {0};
    struct frame_walk walk = frame_walk_stack(frames, stacks, stack);
    while (frame_walk_next(&walk)) {
        if (image_is_in_kernel(walk.named.frame->image))
            continue;
        autofree char *name = name_of(&walk.named);
        enum frame_owner owner =
            call->in_library == call->names.count ? owner_of(&walk.named, name) : OWNER_PROGRAM;
        if (owner == OWNER_SYSTEM && walk.named.inline_depth)
            continue;
        if (!outermost[owner] || !function_starts_thread(name))
            outermost[owner] = name;
        call->in_library += owner != OWNER_PROGRAM;
        vec_push(&call->names, take(name));
    }
    const char *system = outermost[OWNER_SYSTEM], *language = outermost[OWNER_LANGUAGE];
    if (language && (!system || streq(system, "syscall") || strstr(system, "futex")))
        call->called = xstrdup(language);
    else if (system)
        call->called = xstrndup(without_prefix(system), strcspn(without_prefix(system), "@"));
}

void library_call_deinit(struct library_call *call)
{
    string_vec_free(&call->names);
    free(take(call->called));
}
