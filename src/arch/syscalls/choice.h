// Which system calls the user wants: names, globs and classes, any of them after a "!".
#pragma once

#include "arch/syscalls/syscalls.h"
#include "base/error.h"
#include "base/vec.h"

// Zero-initialise it. With no words it takes every call, and so it does with only exclusions.
struct syscall_words {
    string_vec wanted, unwanted;
};

void syscall_words_free(struct syscall_words *words);

// Whether a word names at least one call of some machine.
bool syscall_word_is_known(const char *word);
// The error for a word that names no call. It suggests the nearest names.
MAKES_ERROR struct error *syscall_word_unknown(const char *word);

// The words applied to one machine's tables.
struct syscall_choice {
    struct syscalls syscalls;
    bool wanted[2][SYSCALL_NUMBERS + 1]; // by narrowness and syscall_slot()
};

// A word that names nothing on this machine is an error.
MUST_CHECK struct error *syscall_choose(struct syscall_choice *choice, const char *machine,
                                        const struct syscall_words *words);
