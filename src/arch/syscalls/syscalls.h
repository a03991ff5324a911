// The system calls of every ABI that we trace, as data: numbers, classes and arguments.
//
// A call is known by its *signature*, which all ABIs share unless they disagree about it. Each ABI
// gives the signatures its own numbers.
#pragma once

#include "arch/syscalls/types.h"

enum {
    ARGUMENTS_MAX = 6,
    SYSCALL_NUMBERS = 512, // every number that has a name is below this
};

enum syscall_class {
    CLASS_FILE = 1 << 0, // takes a path
    CLASS_DESC = 1 << 1, // takes or makes a descriptor
    CLASS_NET = 1 << 2,
    CLASS_PROCESS = 1 << 3,
    CLASS_SIGNAL = 1 << 4,
    CLASS_IPC = 1 << 5,
    CLASS_MEMORY = 1 << 6,
    CLASS_CREDS = 1 << 7,
    CLASS_CLOCK = 1 << 8,
    CLASS_STAT = 1 << 9,
    CLASS_STATFS = 1 << 10,

    // What a tracer must know about a call, which users do not choose by.
    CLASS_EXITS = 1 << 11,
    CLASS_EXECUTES = 1 << 12,
    CLASS_FORKS = 1 << 13,
    CLASS_CLOSES = 1 << 14,
    CLASS_DUPLICATES = 1 << 15,
    CLASS_RESTORES = 1 << 16,
};

// When the memory that an argument points to is worth reading.
enum direction {
    DIRECTION_IN,
    DIRECTION_OUT,   // after a success
    DIRECTION_FOUND, // after a result above zero
    DIRECTION_BOTH,
};

struct argument {
    enum type_id type;
    const char *name; // NULL after the last
    enum direction direction;
};

struct signature {
    const char *name;
    u32 classes;
    enum type_id result;
    struct argument arguments[ARGUMENTS_MAX];
    u8 abis; // a bit for each ABI that it is for; 0 for all that have none of their own
};

struct syscall_table {
    enum abi abi;
    const struct signature *by_number[SYSCALL_NUMBERS];
};

// The calls of one machine: of its 64-bit processes, and of its 32-bit ones.
struct syscalls {
    struct syscall_table tables[2];
};

// By uname's name for the machine. False if we have no tables for it, and all are then unknown.
bool syscalls_init(struct syscalls *syscalls, const char *machine);

// NULL for a number that has no name.
static inline const struct signature *syscall_find(const struct syscall_table *table, i64 number)
{
    return (u64)number < SYSCALL_NUMBERS ? table->by_number[number] : NULL;
}

// A call's index in a table by number. All numbers that are too large share one extra, last slot.
static inline size_t syscall_slot(i64 number)
{
    return MIN((u64)number, SYSCALL_NUMBERS);
}

// A return from a signal handler restores the registers, and its exit then has this number.
#define SYSCALL_FORGOTTEN (-1)

static inline bool syscall_forgets_number(const struct syscall_table *table, i64 number)
{
    const struct signature *call = syscall_find(table, number);
    return call && call->classes & CLASS_RESTORES;
}

// Whether a result is an errno, negated.
static inline bool syscall_failed(i64 result)
{
    return result < 0 && result >= -4095;
}

// "ENOENT" and its text, also for those that only a tracer sees; NULL if it has no name.
const char *errno_name(int number, const char **meaning);
