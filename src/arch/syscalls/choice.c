#include "arch/syscalls/choice.h"

#include "arch/syscalls/tables.h"
#include "base/suggest.h"

#include <fnmatch.h>

static const struct {
    const char *name;
    u32 bits;
} classes[] = {
    {"%file", CLASS_FILE},     {"%desc", CLASS_DESC},       {"%net", CLASS_NET},
    {"%network", CLASS_NET},   {"%process", CLASS_PROCESS}, {"%signal", CLASS_SIGNAL},
    {"%ipc", CLASS_IPC},       {"%memory", CLASS_MEMORY},   {"%creds", CLASS_CREDS},
    {"%clock", CLASS_CLOCK},   {"%stat", CLASS_STAT},       {"%%stat", CLASS_STAT},
    {"%statfs", CLASS_STATFS}, {"%%statfs", CLASS_STATFS},
};

static const struct signature *const lists[] = {file_signatures, other_signatures};

void syscall_words_free(struct syscall_words *words)
{
    string_vec_free(&words->wanted);
    string_vec_free(&words->unwanted);
}

// `signature` is NULL for a number without a name.
static bool matches(const char *word, const struct signature *signature)
{
    if (streq(word, "all") || streq(word, "*"))
        return true;
    if (!signature)
        return false;
    for (size_t i = 0; *word == '%' && i < ARRAY_SIZE(classes); i++)
        if (streq(word, classes[i].name))
            return signature->classes & classes[i].bits;
    return fnmatch(word, signature->name, 0) == 0;
}

static bool any_matches(const string_vec *words, const struct signature *signature)
{
    vec_each (word, words)
        if (matches(*word, signature))
            return true;
    return false;
}

bool syscall_word_is_known(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const struct signature *each = lists[i]; each->name; each++)
            if (matches(word, each))
                return true;
    return false;
}

struct error *syscall_word_unknown(const char *word)
{
    struct suggestions near = {.typed = word};
    for (size_t i = 0; i < ARRAY_SIZE(classes); i++)
        suggest(&near, classes[i].name);
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const struct signature *each = lists[i]; each->name; each++)
            suggest(&near, each->name);
    struct error *error = *word == '%' ? error_new("there is no class of system calls '%s'", word)
                                       : error_new("there is no system call or event '%s'", word);
    if (!near.nearest.count)
        error = error_remedy(error, "Give a name, a glob such as '*sync', a class such as %%file, "
                                    "or an event from 'stethos list'.");
    return error_suggest(error, &near, "");
}

static bool is_on_machine(const struct syscalls *syscalls, const char *word)
{
    for (int narrow = 0; narrow <= 1; narrow++)
        for (size_t number = 0; number < SYSCALL_NUMBERS; number++)
            if (matches(word, syscalls->tables[narrow].by_number[number]))
                return true;
    return false;
}

struct error *syscall_choose(struct syscall_choice *choice, const char *machine,
                             const struct syscall_words *words)
{
    syscalls_init(&choice->syscalls, machine);
    vec_each (word, &words->wanted)
        if (!is_on_machine(&choice->syscalls, *word))
            return error_remedy(error_new("%s has no system call '%s'", machine, *word),
                                "A class such as %%file, or a glob, suits every machine.");
    for (int narrow = 0; narrow <= 1; narrow++) {
        for (int slot = 0; slot <= SYSCALL_NUMBERS; slot++) {
            const struct signature *call = syscall_find(&choice->syscalls.tables[narrow], slot);
            choice->wanted[narrow][slot] =
                (!words->wanted.count || any_matches(&words->wanted, call)) &&
                !any_matches(&words->unwanted, call);
        }
    }
    return NULL;
}
