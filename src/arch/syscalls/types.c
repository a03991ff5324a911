#include "arch/syscalls/tables.h"

#include <linux/fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>

// clang-format off
// Sizes and offsets, in the order of enum abi.
#define SAME(bytes) {bytes, bytes, bytes, bytes}
#define BY_WIDTH(wide, narrow) {wide, wide, narrow, narrow}
#define WORDS(count) BY_WIDTH(8 * (count), 4 * (count))

#define FIELDS(...) .fields = (const struct field[]){__VA_ARGS__, {0}}
#define AT(type, name, ...) {TYPE_##type, #name, __VA_ARGS__}
#define PAIR(form, type, first, second, ...) \
    FORM_##form, FIELDS(AT(type, first, SAME(0)), AT(type, second, __VA_ARGS__))
#define ALONE(type) FORM_TUPLE, FIELDS(AT(type, value, SAME(0)))

#define NAMED(table) {FORM_SIGNED, SAME(4), table}
#define FLAGS(table) {FORM_FLAGS, SAME(4), table}
#define CHOICE(distance, ...) \
    {FORM_CHOICE, .chosen_by = distance, .alternatives = (const struct alternative[]){__VA_ARGS__}}
#define IF(value, type) {TYPE_##type, UINT32_MAX, value}
#define IF_FUTEX(value, type) {TYPE_##type, (u32)FUTEX_CMD_MASK, value}
#define OTHERWISE(type) {TYPE_##type}
#define FUTEX_TIMEOUT(type)                                                               \
    CHOICE(2, IF_FUTEX(FUTEX_WAIT, type), IF_FUTEX(FUTEX_WAIT_BITSET, type),              \
           IF_FUTEX(FUTEX_LOCK_PI, type), IF_FUTEX(FUTEX_LOCK_PI2, type),                 \
           IF_FUTEX(FUTEX_WAIT_REQUEUE_PI, type), IF_FUTEX(FUTEX_WAKE, NONE), OTHERWISE(HEX))

const struct type syscall_types[TYPE_COUNT] = {
    [TYPE_INT] = {FORM_SIGNED, SAME(4)},
    [TYPE_UINT] = {FORM_UNSIGNED, SAME(4)},
    [TYPE_LONG] = {FORM_SIGNED, WORDS(1)},
    [TYPE_SIZE] = {FORM_UNSIGNED, WORDS(1)},
    [TYPE_I64] = {FORM_SIGNED, SAME(8)},
    [TYPE_U64] = {FORM_UNSIGNED, SAME(8)},
    [TYPE_HEX] = {FORM_HEX, WORDS(1)},
    [TYPE_HEX32] = {FORM_HEX, SAME(4)},
    [TYPE_HEX64] = {FORM_HEX, SAME(8)},
    [TYPE_POINTER] = {FORM_HEX, WORDS(1), null_pointer},
    [TYPE_MODE] = {FORM_OCTAL, SAME(2)},
    [TYPE_FILE_MODE] = {FORM_OCTAL, SAME(4), file_kinds},
    [TYPE_FILE_MODE16] = {FORM_OCTAL, SAME(2), file_kinds},
    [TYPE_FD] = {FORM_DESCRIPTOR, SAME(4)},
    [TYPE_DIRFD] = {FORM_DESCRIPTOR, SAME(4), working_directory},
    [TYPE_SIGNAL] = NAMED(signals),
    [TYPE_SIGNAL_BITS] = {FORM_SIGNAL_SET, SAME(8), signals},
    [TYPE_STATUS_WORD] = {FORM_WAIT_STATUS, SAME(4)},
    [TYPE_HANDLER] = {FORM_HEX, WORDS(1), handlers},
    [TYPE_LIMIT] = {FORM_UNSIGNED, SAME(8), limits},
    [TYPE_NANOSECONDS] = {FORM_SIGNED, WORDS(1), special_times},

    [TYPE_OPEN_FLAGS] = FLAGS(open_flags),
    [TYPE_FD_FLAGS] = FLAGS(fd_flags),
    [TYPE_FD_CLOEXEC] = FLAGS(fd_cloexec),
    [TYPE_AT_FLAGS] = FLAGS(at_flags),
    [TYPE_UNLINK_FLAGS] = FLAGS(unlink_flags),
    [TYPE_ACCESS] = FLAGS(access_modes),
    [TYPE_ACCESS_FLAGS] = FLAGS(access_flags),
    [TYPE_STATX_MASK] = FLAGS(statx_masks),
    [TYPE_RENAME_FLAGS] = FLAGS(rename_flags),
    [TYPE_WHENCE] = NAMED(whences),
    [TYPE_FCNTL] = NAMED(fcntl_commands),
    [TYPE_FLOCK] = FLAGS(flock_flags),
    [TYPE_LOCK_TYPE] = {FORM_SIGNED, SAME(2), lock_types},
    [TYPE_IOCTL] = {FORM_HEX, SAME(4), ioctl_requests},
    [TYPE_FADVICE] = NAMED(file_advice),
    [TYPE_FALLOCATE] = FLAGS(fallocate_flags),
    [TYPE_SYNC_FLAGS] = FLAGS(sync_flags),
    [TYPE_SPLICE_FLAGS] = FLAGS(splice_flags),
    [TYPE_RW_FLAGS] = FLAGS(rw_flags),
    [TYPE_XATTR_FLAGS] = FLAGS(xattr_flags),
    [TYPE_MOUNT_FLAGS] = FLAGS(mount_flags),
    [TYPE_UMOUNT_FLAGS] = FLAGS(umount_flags),
    [TYPE_INOTIFY_MASK] = FLAGS(inotify_masks),
    [TYPE_MEMFD_FLAGS] = FLAGS(memfd_flags),
    [TYPE_EVENTFD_FLAGS] = FLAGS(eventfd_flags),
    [TYPE_CLOSE_RANGE_FLAGS] = FLAGS(close_range_flags),
    [TYPE_RESOLVE_FLAGS] = FLAGS(resolve_flags),
    [TYPE_POLL_EVENTS] = {FORM_FLAGS, SAME(2), poll_events},
    [TYPE_EPOLL_EVENTS] = FLAGS(epoll_events),
    [TYPE_EPOLL_OP] = NAMED(epoll_operations),
    [TYPE_PROT] = FLAGS(protections),
    [TYPE_MAP_FLAGS] = FLAGS(map_flags),
    [TYPE_MREMAP_FLAGS] = FLAGS(mremap_flags),
    [TYPE_MSYNC_FLAGS] = FLAGS(msync_flags),
    [TYPE_MLOCK_FLAGS] = FLAGS(mlock_flags),
    [TYPE_MADVICE] = NAMED(memory_advice),
    [TYPE_FAMILY] = NAMED(families),
    [TYPE_SOCKET_TYPE] = FLAGS(socket_types),
    [TYPE_SOCKET_FLAGS] = FLAGS(socket_flags),
    [TYPE_IP_PROTOCOL] = NAMED(ip_protocols),
    [TYPE_LEVEL] = NAMED(socket_levels),
    [TYPE_SO_OPTION] = NAMED(so_options),
    [TYPE_IP_OPTION] = NAMED(ip_options),
    [TYPE_IPV6_OPTION] = NAMED(ipv6_options),
    [TYPE_TCP_OPTION] = NAMED(tcp_options),
    [TYPE_MSG_FLAGS] = FLAGS(message_flags),
    [TYPE_SHUTDOWN] = NAMED(shutdown_ways),
    [TYPE_SOCKETCALL] = NAMED(socket_calls),
    [TYPE_CLONE_FLAGS] = {FORM_FLAGS, WORDS(1), clone_flags},
    [TYPE_WAIT_FLAGS] = FLAGS(wait_flags),
    [TYPE_ID_TYPE] = NAMED(id_types),
    [TYPE_SIGNAL_HOW] = NAMED(signal_ways),
    [TYPE_ACTION_FLAGS] = FLAGS(action_flags),
    [TYPE_FUTEX_OP] = FLAGS(futex_operations),
    [TYPE_CLOCK] = NAMED(clocks),
    [TYPE_TIMER_FLAGS] = FLAGS(timer_flags),
    [TYPE_ITIMER] = NAMED(interval_timers),
    [TYPE_RESOURCE] = NAMED(resources),
    [TYPE_RUSAGE_WHO] = NAMED(usage_subjects),
    [TYPE_PRIORITY_WHICH] = NAMED(priority_subjects),
    [TYPE_POLICY] = NAMED(policies),
    [TYPE_PRCTL] = NAMED(prctl_options),
    [TYPE_ARCH_PRCTL] = {FORM_HEX, SAME(4), arch_prctl_options},
    [TYPE_PTRACE] = NAMED(ptrace_requests),
    [TYPE_RANDOM_FLAGS] = FLAGS(random_flags),
    [TYPE_IPC_FLAGS] = {FORM_OCTAL, SAME(4), ipc_flags},
    [TYPE_IPC_COMMAND] = NAMED(ipc_commands),
    [TYPE_SECCOMP] = NAMED(seccomp_operations),
    [TYPE_BPF] = NAMED(bpf_commands),
    [TYPE_PERF_FLAGS] = FLAGS(perf_flags),

    [TYPE_CREATE_MODE] = CHOICE(1, {TYPE_NONE, O_CREAT | __O_TMPFILE, 0}, OTHERWISE(MODE)),
    [TYPE_FCNTL_ARGUMENT] =
        CHOICE(1, IF(F_GETFD, NONE), IF(F_GETFL, NONE), IF(F_GETPIPE_SZ, NONE),
               IF(F_SETFD, FD_CLOEXEC), IF(F_SETFL, OPEN_FLAGS), IF(F_DUPFD, INT),
               IF(F_DUPFD_CLOEXEC, INT), IF(F_SETPIPE_SZ, INT), IF(F_SETOWN, INT),
               IF(F_GETLK, LOCK), IF(F_SETLK, LOCK), IF(F_SETLKW, LOCK), OTHERWISE(HEX)),
    [TYPE_PROTOCOL] = CHOICE(2, IF(AF_INET, IP_PROTOCOL), IF(AF_INET6, IP_PROTOCOL), OTHERWISE(INT)),
    [TYPE_OPTION] =
        CHOICE(1, IF(SOL_SOCKET, SO_OPTION), IF(IPPROTO_IP, IP_OPTION),
               IF(IPPROTO_IPV6, IPV6_OPTION), IF(IPPROTO_TCP, TCP_OPTION), OTHERWISE(INT)),
    [TYPE_FUTEX_TIMEOUT] = FUTEX_TIMEOUT(TIMESPEC),
    [TYPE_FUTEX_TIMEOUT64] = FUTEX_TIMEOUT(TIMESPEC64),
    [TYPE_FCNTL_RESULT] = CHOICE(5, IF(F_DUPFD, FD), IF(F_DUPFD_CLOEXEC, FD), OTHERWISE(LONG)),

    [TYPE_STRING] = {FORM_STRING},
    [TYPE_BUFFER] = {FORM_BUFFER},
    [TYPE_TEXT] = {FORM_TEXT},
    [TYPE_STRINGS] = {FORM_STRINGS},
    [TYPE_SOCKADDR] = {FORM_SOCKET_ADDRESS},
    [TYPE_IOVEC] = {FORM_VECTOR},
    [TYPE_MSGHDR] = {FORM_MESSAGE},
    [TYPE_INT_AT] = {ALONE(INT), .size = SAME(4)},
    [TYPE_OFFSET_AT] = {ALONE(I64), .size = SAME(8)},
    [TYPE_STATUS] = {ALONE(STATUS_WORD), .size = SAME(4)},
    [TYPE_SIGSET] = {ALONE(SIGNAL_BITS), .size = SAME(8)},
    [TYPE_FD_PAIR] = {PAIR(TUPLE, FD, first, second, SAME(4)), .size = SAME(8)},
    [TYPE_SIGACTION] = {FORM_STRUCT, BY_WIDTH(32, 20),
        FIELDS(AT(HANDLER, sa_handler, SAME(0)), AT(SIGNAL_BITS, sa_mask, WORDS(3)),
               AT(ACTION_FLAGS, sa_flags, WORDS(1)))},
    [TYPE_SIGINFO] = {FORM_STRUCT, SAME(24), .partial = true,
        FIELDS(AT(SIGNAL, si_signo, SAME(0)), AT(INT, si_code, SAME(8)),
               AT(INT, si_pid, BY_WIDTH(16, 12)))},

    [TYPE_TIMESPEC] = {FORM_STRUCT, WORDS(2),
        FIELDS(AT(LONG, tv_sec, SAME(0)), AT(NANOSECONDS, tv_nsec, WORDS(1)))},
    [TYPE_TIMESPEC64] = {FORM_STRUCT, SAME(16),
        FIELDS(AT(I64, tv_sec, SAME(0)), AT(NANOSECONDS, tv_nsec, SAME(8)))},
    [TYPE_TIMEVAL] = {PAIR(STRUCT, LONG, tv_sec, tv_usec, WORDS(1)), .size = WORDS(2)},
    [TYPE_TIMESPECS] = {PAIR(TUPLE, TIMESPEC, access, change, WORDS(2)), .size = WORDS(4)},
    [TYPE_TIMESPECS64] = {PAIR(TUPLE, TIMESPEC64, access, change, SAME(16)), .size = SAME(32)},
    [TYPE_TIMEVALS] = {PAIR(TUPLE, TIMEVAL, access, change, WORDS(2)), .size = WORDS(4)},
    [TYPE_ITIMERSPEC] = {PAIR(STRUCT, TIMESPEC, it_interval, it_value, WORDS(2)), .size = WORDS(4)},
    [TYPE_ITIMERSPEC64] =
        {PAIR(STRUCT, TIMESPEC64, it_interval, it_value, SAME(16)), .size = SAME(32)},
    [TYPE_ITIMERVAL] = {PAIR(STRUCT, TIMEVAL, it_interval, it_value, WORDS(2)), .size = WORDS(4)},

    [TYPE_STAT] = {FORM_STRUCT, BY_WIDTH(56, 0), .partial = true,
        FIELDS(AT(FILE_MODE, st_mode, {24, 16}), AT(I64, st_size, SAME(48)))},
    [TYPE_STAT64] = {FORM_STRUCT, SAME(56), .partial = true,
        FIELDS(AT(FILE_MODE, st_mode, SAME(16)), AT(I64, st_size, {0, 0, 44, 48}))},
    [TYPE_STATX] = {FORM_STRUCT, SAME(48), .partial = true,
        FIELDS(AT(FILE_MODE16, stx_mode, SAME(28)), AT(U64, stx_size, SAME(40)))},
    [TYPE_RLIMIT] = {PAIR(STRUCT, SIZE, rlim_cur, rlim_max, WORDS(1)), .size = WORDS(2)},
    [TYPE_RLIMIT64] = {PAIR(STRUCT, LIMIT, rlim_cur, rlim_max, SAME(8)), .size = SAME(16)},
    [TYPE_LOCK] = {FORM_STRUCT, WORDS(3), .partial = true,
        FIELDS(AT(LOCK_TYPE, l_type, SAME(0)), AT(LONG, l_start, WORDS(1)),
               AT(LONG, l_len, WORDS(2)))},
    [TYPE_POLLFDS] = {FORM_ARRAY, SAME(8),
        FIELDS(AT(INT, fd, SAME(0)), AT(POLL_EVENTS, events, SAME(4)),
               AT(POLL_EVENTS, revents, SAME(6)))},
    [TYPE_EPOLL_EVENT] = {FORM_STRUCT, {12, 16, 12, 16},
        FIELDS(AT(EPOLL_EVENTS, events, SAME(0)), AT(HEX64, data, {4, 8, 4, 8}))},
    [TYPE_EPOLL_EVENTS_AT] = {FORM_ARRAY, {12, 16, 12, 16},
        FIELDS(AT(EPOLL_EVENTS, events, SAME(0)), AT(HEX64, data, {4, 8, 4, 8}))},
    [TYPE_OPEN_HOW] = {FORM_STRUCT, SAME(24),
        FIELDS(AT(OPEN_FLAGS, flags, SAME(0)), AT(MODE, mode, SAME(8)),
               AT(RESOLVE_FLAGS, resolve, SAME(16)))},
    [TYPE_CLONE_ARGS] = {FORM_STRUCT, SAME(56), .partial = true,
        FIELDS(AT(CLONE_FLAGS, flags, SAME(0)), AT(SIGNAL, exit_signal, SAME(32)),
               AT(HEX64, stack, SAME(40)), AT(U64, stack_size, SAME(48)))},
};
// clang-format on
