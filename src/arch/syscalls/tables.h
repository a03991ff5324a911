// What the tables of this folder share.
#pragma once

#include "arch/syscalls/syscalls.h"

// Signatures. Each table ends with one that has no name.
extern const struct signature file_signatures[], other_signatures[], variant_signatures[];

// Each ABI's names, by number.
typedef const char *const syscall_names[SYSCALL_NUMBERS];
extern syscall_names x86_64_names, i386_names, aarch64_names, arm_names;

// The entries of syscall_types that are named values.
extern const struct constant open_flags[], fd_flags[], fd_cloexec[], at_flags[], unlink_flags[],
    access_modes[], access_flags[], statx_masks[], rename_flags[], whences[], fcntl_commands[],
    flock_flags[], lock_types[], ioctl_requests[], file_advice[], fallocate_flags[], sync_flags[],
    splice_flags[], rw_flags[], xattr_flags[], mount_flags[], umount_flags[], inotify_masks[],
    memfd_flags[], eventfd_flags[], close_range_flags[], resolve_flags[], poll_events[],
    epoll_events[], epoll_operations[], file_kinds[], working_directory[];
extern const struct constant protections[], map_flags[], mremap_flags[], msync_flags[],
    mlock_flags[], memory_advice[], families[], socket_types[], socket_flags[], ip_protocols[],
    socket_levels[], so_options[], ip_options[], ipv6_options[], tcp_options[], message_flags[],
    shutdown_ways[], socket_calls[], clone_flags[], wait_flags[], id_types[], signals[],
    signal_ways[], action_flags[], handlers[], futex_operations[], clocks[], timer_flags[],
    interval_timers[], resources[], limits[], usage_subjects[], priority_subjects[], policies[],
    prctl_options[], arch_prctl_options[], ptrace_requests[], random_flags[], ipc_flags[],
    ipc_commands[], seccomp_operations[], bpf_commands[], perf_flags[], null_pointer[],
    special_times[];

// clang-format off
// A constant that every ABI agrees on, from this machine's headers; and one within a field.
#define K(constant) {#constant, (u64)(constant)}
#define IN_FIELD(mask, constant) {#constant, constant, mask}

#define IN(type, name) {TYPE_##type, #name, DIRECTION_IN}
#define OUT(type, name) {TYPE_##type, #name, DIRECTION_OUT}
#define FOUND(type, name) {TYPE_##type, #name, DIRECTION_FOUND}
#define BOTH(type, name) {TYPE_##type, #name, DIRECTION_BOTH}
#define CALL(name, classes, result, ...) {#name, classes, TYPE_##result, {__VA_ARGS__}}
#define VARIANT(abis, name, classes, result, ...) \
    {#name, classes, TYPE_##result, {__VA_ARGS__}, abis}
// clang-format on
