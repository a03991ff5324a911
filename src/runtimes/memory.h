// The one way to read another process's memory, which is untrusted and changes while it is read.
//
// As with `struct bytes`, a read that fails yields zeros and sets `failed`, which stays set. So a
// reader follows several pointers in straight-line code and checks once, before it trusts them.
// Every read is paid for from a budget, so a loop of pointers ends by itself.
//
//     memory->failed = false;
//     u64 name = remote_u64(memory, remote_u64(memory, frame + CODE) + NAME);
//     if (memory->failed)
//         return runtime_cut(walk, CUT_UNREADABLE);
//
// Nothing is cached, and a read costs a system call: read whole structures, and keep the results.
#pragma once

#include "base/bytes.h"

// The budget for one call of a reader's `attach`, or for one sample.
enum {
    REMOTE_READS_MAX = 1 << 16,
    REMOTE_BYTES_MAX = 64 << 20,
};

struct remote_memory {
    // Copies up to `size` bytes, and returns how many there were before the first that is missing.
    size_t (*read)(struct remote_memory *memory, u64 address, void *to, size_t size);
    u64 reads_left, bytes_left;
    bool failed; // a reader may clear it
    int error;   // errno of the latest read that got nothing: ESRCH, EPERM or EFAULT

    i32 pid, tid;       // for remote_of_process(); `tid` is tried if the leader has exited
    u64 start;          // for remote_of_bytes()
    struct bytes bytes; // likewise
};

// A running process. It is never stopped or written to.
struct remote_memory remote_of_process(i32 pid);
// Made-up memory: these bytes at that address, and nothing else. They must outlive it.
struct remote_memory remote_of_bytes(u64 start, const void *data, size_t size);
// Renews the budget and clears `failed`. Readers leave that to their caller.
void remote_renew(struct remote_memory *memory);

// Reads all `size` bytes. Otherwise it zeroes them, sets `failed` and returns false.
bool remote_read(struct remote_memory *memory, u64 address, void *to, size_t size);
// Reads as many as there are, up to `size`, and returns how many. It leaves `failed` alone.
size_t remote_read_some(struct remote_memory *memory, u64 address, void *to, size_t size);
// Reads a string with its NUL, and fails if that does not fit in `size`, which is not 0.
bool remote_cstring(struct remote_memory *memory, u64 address, char *to, size_t size);

#define DEFINE_READER(bits)                                                         \
    static inline u##bits remote_u##bits(struct remote_memory *memory, u64 address) \
    {                                                                               \
        u##bits value;                                                              \
        remote_read(memory, address, &value, sizeof value);                         \
        return value;                                                               \
    }
DEFINE_READER(8)
DEFINE_READER(16)
DEFINE_READER(32)
DEFINE_READER(64)
#undef DEFINE_READER
