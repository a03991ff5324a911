// The types of system calls' arguments, as data: how wide each is, what its values are called, and
// how the memory it points to is laid out.
#pragma once

#include "base/base.h"

enum abi {
    ABI_X86_64,
    ABI_AARCH64,
    ABI_I386,
    ABI_ARM,
    ABI_COUNT
};

enum {
    ON_X86 = 1 << ABI_X86_64 | 1 << ABI_I386,
    ON_ARM = 1 << ABI_AARCH64 | 1 << ABI_ARM,
    ON_I386 = 1 << ABI_I386,
    ON_ARM32 = 1 << ABI_ARM,
    ON_NARROW = ON_I386 | ON_ARM32,
};

static inline unsigned abi_word_size(enum abi abi)
{
    return 1 << abi & ON_NARROW ? 4 : 8;
}

// clang-format off
enum type_id {
    TYPE_NONE,
    // Numbers
    TYPE_INT, TYPE_UINT, TYPE_LONG, TYPE_SIZE, TYPE_I64, TYPE_U64, TYPE_HEX, TYPE_HEX32, TYPE_HEX64,
    TYPE_POINTER, TYPE_MODE, TYPE_FILE_MODE, TYPE_FILE_MODE16, TYPE_FD, TYPE_DIRFD, TYPE_SIGNAL,
    TYPE_SIGNAL_BITS, TYPE_STATUS_WORD, TYPE_HANDLER, TYPE_LIMIT, TYPE_NANOSECONDS,
    // Flags and other named values
    TYPE_OPEN_FLAGS, TYPE_FD_FLAGS, TYPE_FD_CLOEXEC, TYPE_AT_FLAGS, TYPE_UNLINK_FLAGS, TYPE_ACCESS,
    TYPE_ACCESS_FLAGS, TYPE_STATX_MASK, TYPE_RENAME_FLAGS, TYPE_WHENCE, TYPE_FCNTL, TYPE_FLOCK,
    TYPE_LOCK_TYPE, TYPE_IOCTL, TYPE_FADVICE, TYPE_FALLOCATE, TYPE_SYNC_FLAGS, TYPE_SPLICE_FLAGS,
    TYPE_RW_FLAGS, TYPE_XATTR_FLAGS, TYPE_MOUNT_FLAGS, TYPE_UMOUNT_FLAGS, TYPE_INOTIFY_MASK,
    TYPE_MEMFD_FLAGS, TYPE_EVENTFD_FLAGS, TYPE_CLOSE_RANGE_FLAGS, TYPE_RESOLVE_FLAGS,
    TYPE_POLL_EVENTS, TYPE_EPOLL_EVENTS, TYPE_EPOLL_OP, TYPE_PROT, TYPE_MAP_FLAGS,
    TYPE_MREMAP_FLAGS, TYPE_MSYNC_FLAGS, TYPE_MLOCK_FLAGS, TYPE_MADVICE, TYPE_FAMILY,
    TYPE_SOCKET_TYPE, TYPE_SOCKET_FLAGS, TYPE_IP_PROTOCOL, TYPE_LEVEL, TYPE_SO_OPTION,
    TYPE_IP_OPTION, TYPE_IPV6_OPTION, TYPE_TCP_OPTION, TYPE_MSG_FLAGS, TYPE_SHUTDOWN,
    TYPE_SOCKETCALL, TYPE_CLONE_FLAGS, TYPE_WAIT_FLAGS, TYPE_ID_TYPE, TYPE_SIGNAL_HOW,
    TYPE_ACTION_FLAGS, TYPE_FUTEX_OP, TYPE_CLOCK, TYPE_TIMER_FLAGS, TYPE_ITIMER, TYPE_RESOURCE,
    TYPE_RUSAGE_WHO, TYPE_PRIORITY_WHICH, TYPE_POLICY, TYPE_PRCTL, TYPE_ARCH_PRCTL, TYPE_PTRACE,
    TYPE_RANDOM_FLAGS, TYPE_IPC_FLAGS, TYPE_IPC_COMMAND, TYPE_SECCOMP, TYPE_BPF, TYPE_PERF_FLAGS,
    // Those that another argument decides
    TYPE_CREATE_MODE, TYPE_FCNTL_ARGUMENT, TYPE_PROTOCOL, TYPE_OPTION, TYPE_FUTEX_TIMEOUT,
    TYPE_FUTEX_TIMEOUT64, TYPE_FCNTL_RESULT,
    // Pointers that are followed
    TYPE_STRING, TYPE_BUFFER, TYPE_TEXT, TYPE_STRINGS, TYPE_SOCKADDR, TYPE_IOVEC, TYPE_MSGHDR,
    TYPE_INT_AT, TYPE_OFFSET_AT, TYPE_FD_PAIR, TYPE_STATUS, TYPE_SIGSET, TYPE_SIGACTION,
    TYPE_SIGINFO, TYPE_TIMESPEC, TYPE_TIMESPEC64, TYPE_TIMEVAL, TYPE_TIMESPECS, TYPE_TIMESPECS64,
    TYPE_TIMEVALS, TYPE_ITIMERSPEC, TYPE_ITIMERSPEC64, TYPE_ITIMERVAL, TYPE_STAT, TYPE_STAT64,
    TYPE_STATX, TYPE_RLIMIT, TYPE_RLIMIT64, TYPE_LOCK, TYPE_POLLFDS, TYPE_EPOLL_EVENT,
    TYPE_EPOLL_EVENTS_AT, TYPE_OPEN_HOW, TYPE_CLONE_ARGS,
    TYPE_COUNT
};
// clang-format on

enum form {
    FORM_ABSENT, // the call does not look at it
    FORM_SIGNED,
    FORM_UNSIGNED,
    FORM_HEX,
    FORM_OCTAL,
    FORM_FLAGS,
    FORM_DESCRIPTOR,
    FORM_SIGNAL_SET,
    FORM_WAIT_STATUS,
    FORM_CHOICE,

    // Pointers. Where a length or a count is needed it is the next argument, or for what the
    // kernel fills in, the result.
    FORM_STRING,
    FORM_STRINGS,
    FORM_BUFFER,
    FORM_TEXT,           // a buffer that is shown whole
    FORM_SOCKET_ADDRESS, // when filled in, the next argument points to its length
    FORM_VECTOR,
    FORM_MESSAGE,
    FORM_STRUCT,
    FORM_TUPLE, // the same, with fields that have no names
    FORM_ARRAY, // of structs
};

// A name for a value, or among flags for some bits.
struct constant {
    const char *name; // NULL ends a table
    u64 value;
    u64 mask; // for flags, the field that `value` lies in; 0 if that is `value` itself
    u8 abis;  // 0 for all
};

struct field {
    enum type_id type; // TYPE_NONE ends a table. A struct lies within this one.
    const char *name;
    u8 offset[ABI_COUNT];
};

// The first one that fits is taken, and a mask of 0 fits anything.
struct alternative {
    enum type_id type;
    u32 mask, value;
};

struct type {
    enum form form;
    u8 size[ABI_COUNT];           // of a number or a struct; 0 for a struct that we do not know
    const struct constant *names; // or NULL
    const struct field *fields;
    bool partial; // the struct has more fields than these
    const struct alternative *alternatives;
    u8 chosen_by; // the argument this far before it; the result counts as the seventh
};

extern const struct type syscall_types[TYPE_COUNT];

static inline bool type_is_followed(const struct type *type)
{
    return type->form >= FORM_STRING;
}

// The name of exactly this value, or NULL.
const char *constant_name(const struct constant *names, u64 value);
