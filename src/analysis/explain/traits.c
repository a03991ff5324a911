#include "analysis/explain/traits.h"

#include "analysis/library_call.h"
#include "arch/syscalls/choice.h"
#include "stream/lock_functions.h"

#include <ctype.h>

enum {
    USER_FRAMES_MAX = 64, // that are looked at
    LOCKERS_MAX = 6,      // of the program's own frames, those that may be its locking code
};

// Lists of words, each between two spaces.
struct trait_words {
    enum trait trait;
    const char *words;
};

// How the names start, after any underscores.
static const struct trait_words kernel_functions[] = {
    {TRAIT_FAULT, " asm_exc_page_fault exc_page_fault handle_mm_fault do_mem_abort el0_da el0_ia "},
    {TRAIT_DISK, " io_schedule folio_wait wait_on_page jbd2_log_wait balance_dirty_pages xlog_wait "
                 "submit_bio_wait wait_on_buffer vfs_fsync "},
    {TRAIT_SOCKET, " sock_read_iter sock_write_iter sock_recvmsg sock_sendmsg sock_def_ sk_wait "
                   "sk_stream_ unix_stream_ unix_dgram_ unix_release tcp_ udp_ rpc_wait "},
    {TRAIT_PIPE, " pipe_ anon_pipe_ fifo_ "},
    {TRAIT_TERMINAL, " tty_read tty_write n_tty_ "},
    {TRAIT_CHILD, " do_exit do_wait kernel_clone schedule_tail "},
};

// Whole names.
static const struct trait_words system_calls[] = {
    {TRAIT_MAPPING, " mmap mmap2 munmap mremap madvise brk "},
    {TRAIT_DISK, " fsync fdatasync sync syncfs msync sync_file_range io_getevents "},
    {TRAIT_SOCKET, " accept accept4 connect recv recvfrom recvmsg recvmmsg send sendto sendmsg "
                   "sendmmsg "},
    {TRAIT_CHILD, " fork vfork clone clone3 execve execveat exit exit_group wait4 waitid "},
    {TRAIT_SLEEP, " nanosleep clock_nanosleep "},
    {TRAIT_LOCK, " flock "},
};

// Parts of the names of library functions.
static const struct trait_words library_functions[] = {
    {TRAIT_ALLOCATOR, " malloc calloc realloc memalign cfree libc_free int_free "},
    {TRAIT_CHILD, " pthread_join pthread_clockjoin Thread.join Thread::join "},
    {TRAIT_CONDITION, " cond_wait cond_timedwait cond_clockwait condition_variable Condvar "
                      "Condition Event.wait Object.wait barrier_wait Barrier "},
};

// ---- Names

enum word_match {
    MATCH_WHOLE,
    MATCH_START,
    MATCH_PART,
};

static bool matches(const char *name, const char *words, enum word_match match)
{
    size_t length = strlen(name);
    for (const char *word = words + 1; *word;) {
        size_t size = strcspn(word, " ");
        if (match == MATCH_PART
                ? memmem(name, length, word, size) != NULL
                : !strncmp(name, word, size) && (match == MATCH_START || !name[size]))
            return true;
        word += size + 1;
    }
    return false;
}

#define TRAITS_BY(table, name, match) traits_by(table, ARRAY_SIZE(table), name, match)

static unsigned traits_by(const struct trait_words *table, size_t count, const char *name,
                          enum word_match match)
{
    unsigned traits = 0;
    for (size_t i = 0; i < count; i++)
        traits |= matches(name, table[i].words, match) ? table[i].trait : 0;
    return traits;
}

// "write" for glibc's __GI___libc_write or write@@GLIBC_2.2.5; a template loses its arguments,
// but Java's Thread.<init> is none.
static const char *plain_name(struct trait_finder *finder, const char *name)
{
    name += strspn(name, "_");
    if (starts_with(name, "GI_"))
        name += 2 + strspn(name + 2, "_");
    name += starts_with(name, "libc_") ? 5 : starts_with(name, "IO_") ? 3 : 0;
    bool keeps_brackets = *name == '<' || strstr(name, ".<") || strstr(name, "operator");
    size_t size = keeps_brackets ? strlen(name) : strcspn(name, "@<");
    return interned(&finder->names, intern_bytes(&finder->names, name, size));
}

// "write" for the kernel's __x64_sys_write or __do_sys_write; or NULL.
static const char *syscall_entered_by(const char *name)
{
    const char *found = starts_with(name, "__") ? strstr(name + 2, "_sys_") : NULL;
    return found ? found + 5 : NULL;
}

// As in pthread_rwlock_rdlock, LWLockAcquire or Mutex::lock, but not in clock or block.
static bool names_a_lock(const char *name)
{
    for (const char *at = name; (at = strcasestr(at, "lock")); at++)
        if (!islower((u8)at[4]) && (*at == 'L' || at == name || !isalpha((u8)at[-1])))
            return true;
    return strstr(name, "rwlock");
}

static unsigned work_out_function(struct trait_finder *finder, const struct named_frame *named,
                                  const char *name)
{
    unsigned traits = function_waits_for_lock(name) ? TRAIT_LOCK | TRAIT_KNOWN_LOCK : 0;
    if (image_is_in_kernel(named->frame->image))
        return traits | TRAIT_KERNEL |
               TRAITS_BY(kernel_functions, name + strspn(name, "_"), MATCH_START);
    traits |=
        TRAITS_BY(library_functions, name, MATCH_PART) | (names_a_lock(name) ? TRAIT_LOCK : 0);
    if (!frame_is_in_library(named, name))
        return traits;
    bool wraps =
        *name && (strcasestr(name, "syscall") || syscall_word_is_known(plain_name(finder, name)));
    return traits | TRAIT_LIBRARY | (wraps ? TRAIT_WRAPPER : 0);
}

static unsigned function_traits(struct trait_finder *finder, const struct named_frame *named)
{
    function_id function = named->site->function;
    if (function == NO_ID)
        return work_out_function(finder, named, "");
    vec_extend(&finder->by_function, (size_t)function + 1, 0xff);
    u32 *known = &finder->by_function.items[function];
    if (*known == NO_ID)
        *known = work_out_function(finder, named, named_frame_function(named));
    return *known;
}

bool is_own_code(struct trait_finder *finder, const struct named_frame *named)
{
    return !(function_traits(finder, named) & (TRAIT_KERNEL | TRAIT_LIBRARY));
}

struct code_place code_place_of(const struct named_frame *named)
{
    return (struct code_place){named->site->function, named->site->line, named->site->file,
                               named->frame->image->name};
}

// ---- Stacks

struct user_frames {
    struct named_frame list[USER_FRAMES_MAX]; // innermost first
    size_t count;
};

// The innermost frame of Python, Java or JavaScript; or if there is none, the innermost of all.
static size_t find_language_frame(const struct user_frames *user)
{
    for (size_t at = 0; at < user->count; at++)
        if (user->list[at].frame->image->language)
            return at;
    return 0;
}

// Among a language's frames, no native one is the program's own.
static size_t find_own_frame(struct trait_finder *finder, const struct user_frames *user)
{
    size_t first = find_language_frame(user);
    enum language language = user->list[first].frame->image->language;
    for (size_t at = first; at < user->count; at++)
        if (user->list[at].frame->image->language == language &&
            is_own_code(finder, &user->list[at]))
            return at;
    return first;
}

static bool is_stub(const struct frame *frame)
{
    return frame->image->language && frame->offset & LANGUAGE_MACHINERY;
}

// The interpreter that runs a function is not something that the function called.
static const char *find_callee(struct trait_finder *finder, const struct user_frames *user,
                               size_t own)
{
    const struct image *runtime = NULL;
    if (own && user->list[own].frame->image->language &&
        !user->list[own - 1].frame->image->language)
        runtime = user->list[own - 1].frame->image;
    while (own &&
           (user->list[own - 1].frame->image == runtime || is_stub(user->list[own - 1].frame)))
        own--;
    const char *name = own ? named_frame_function(&user->list[own - 1]) : NULL;
    return name ? plain_name(finder, name) : NULL;
}

// Its take_gil() has no name where it is stripped, but CPython waits on no other condition.
static bool waits_for_gil(struct trait_finder *finder, const struct user_frames *user)
{
    size_t first = find_language_frame(user);
    return user->list[first].frame->image->language == LANGUAGE_PYTHON &&
           starts_with(find_callee(finder, user, first) ?: "", "pthread_cond_");
}

static void read_user_frames(struct trait_finder *finder, const struct user_frames *user,
                             struct stack_traits *found)
{
    size_t own = find_own_frame(finder, user);
    found->place = code_place_of(&user->list[own]);
    found->callee = find_callee(finder, user, own);
    found->traits |= waits_for_gil(finder, user) ? TRAIT_GIL : 0;
    if (!(found->traits & TRAIT_KERNEL))
        found->traits |= function_traits(finder, user->list) & TRAIT_WRAPPER;
    for (size_t at = 0; at < own; at++) {
        unsigned traits = function_traits(finder, &user->list[at]);
        if (traits & TRAIT_KNOWN_LOCK)
            found->traits &= ~TRAIT_CONDITION;
        found->traits |= traits & ~(TRAIT_WRAPPER | TRAIT_LIBRARY);
    }
    for (size_t at = own; at < own + LOCKERS_MAX && at + 1 < user->count; at++)
        if (function_traits(finder, &user->list[at]) & TRAIT_LOCK)
            found->locker = code_place_of(&user->list[at + 1]);

    // Samples at the way in and out of the kernel do not have the call's own function.
    const char *wrapper = named_frame_function(user->list);
    if (!found->syscall && !(found->traits & TRAIT_FAULT) &&
        function_traits(finder, user->list) & TRAIT_WRAPPER && !strcasestr(wrapper, "syscall"))
        found->syscall = plain_name(finder, wrapper);
}

static struct stack_traits read_stack(struct trait_finder *finder, stack_id stack)
{
    struct stack_traits found = {.place.function = NO_ID, .locker.function = NO_ID};
    struct user_frames user = {.count = 0};
    struct frame_walk walk = frame_walk_stack(finder->frames, finder->stacks, stack);
    while (user.count < USER_FRAMES_MAX && frame_walk_next(&walk)) {
        if (!image_is_in_kernel(walk.named.frame->image)) {
            user.list[user.count++] = walk.named;
            continue;
        }
        found.traits |= function_traits(finder, &walk.named);
        found.syscall =
            syscall_entered_by(named_frame_function(&walk.named) ?: "") ?: found.syscall;
        if (!found.place.binary)
            found.place = code_place_of(&walk.named);
    }
    if (user.count)
        read_user_frames(finder, &user, &found);
    if (found.syscall)
        found.traits |= TRAITS_BY(system_calls, found.syscall, MATCH_WHOLE);
    return found;
}

const struct stack_traits *traits_of(struct trait_finder *finder, stack_id stack)
{
    u32 id = map_intern(&finder->by_stack, stack, finder->found.count);
    if (id == finder->found.count)
        vec_push(&finder->found, read_stack(finder, stack));
    return &finder->found.items[id];
}

void trait_finder_deinit(struct trait_finder *finder)
{
    vec_free(&finder->found);
    map_deinit(&finder->by_stack);
    vec_free(&finder->by_function);
    interner_deinit(&finder->names);
}
