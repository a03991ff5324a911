// What lock_owners.bpf.c and its loader share.
#pragma once

#include <linux/types.h>

enum {
    OWNER_UNKNOWN = -1,
    OWNER_READERS = -2, // the kernel does not keep track of those
};

// Who had a lock when a task began to wait for it.
struct lock_owner {
    __u64 time, address;
    __u32 cpu;
    __s32 tid; // or one of the above
    char comm[16];
};
