// What our samples of raw_syscalls hold beyond the tracepoint's own fields, where other readers do
// not look: clips of the caller's memory, and the names of its descriptors.
//
// Each sample is complete in itself, so no loss can make a later one wrong. BPF programs include
// this file.
#pragma once

#include <linux/types.h>

// The tracepoints' fields, as a 64-bit kernel lays them out.
struct syscall_fields {
    __u16 type; // the tracepoint's id
    __u8 flags, preempt_count;
    __s32 thread;
    __s64 number;
    __u64 values[6]; // the arguments; or at the exit, only the result
};

enum {
    ENTRY_FIELDS_SIZE = 64,
    EXIT_FIELDS_SIZE = 24,
    CLIPS_MAGIC = 0x70696c63, // "clip"
    CLIP_MAX = 4096,          // bytes
    STRINGS_MAX = 64,         // of an argv
    ELEMENTS_MAX = 16,        // of any other array
};

enum clips_flag {
    CLIPS_NARROW = 1 << 0,    // a 32-bit call
    CLIPS_TENTATIVE = 1 << 1, // a search for the command along PATH, which counts if it succeeds
    CLIPS_ORPHAN = 1 << 2,    // an exit whose entry was not reported
};

// Follows the fields.
struct clips_head {
    __u32 magic;
    __u16 size; // of the clips that follow
    __u16 flags;
};

enum clip_kind {
    CLIP_MEMORY,  // `key` is its address. A string that lacks its NUL was cut.
    CLIP_PATH,    // `key` is a descriptor. The components, last first, each with its NUL.
    CLIP_PSEUDO,  // likewise, a file that is in no directory: a struct pseudo_clip and its name
    CLIP_SOCKET,  // likewise: a struct socket_clip, and the address of a Unix socket
    CLIP_ARGV,    // empty: `key` is the address of argv in the program that has just started
    CLIP_ENTERED, // empty: `key` is the time of an entry that has no sample of its own
    CLIP_NAMED,   // `key` is a descriptor. Its name as /proc gives it, without a NUL.
};

enum clip_flag {
    CLIP_DELETED = 1 << 0,
    CLIP_CUT = 1 << 1, // a path whose first components are missing
};

// `size` bytes follow, and then the next one. Readers skip kinds that they do not know.
struct clip {
    __u64 key;
    __u16 size;
    __u8 kind, flags;
} __attribute__((packed));

struct pseudo_clip {
    __u64 file_system; // its magic number
    __u64 inode;
} __attribute__((packed));

struct socket_clip {
    __u64 inode, peer_inode;
    __u16 family, type, protocol;
    __u16 port, peer_port; // the second in the network's byte order
    __u8 address[16], peer_address[16];
} __attribute__((packed));
