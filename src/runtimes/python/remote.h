// Scans of a CPython process from outside, for when BPF has made no notes or has lost some.
#pragma once

#include "base/buffer.h"
#include "capture/sampler/python/shared.h"
#include "runtimes/memory.h"

struct python_remote {
    const struct python_target *target;
    struct remote_memory *memory;
    struct python_memo *memo; // threads may share it
    i32 pid;
};

// An address in the C library's structure for a thread, or 0 if the kernel knows of none.
u64 python_thread_descriptor(i32 tid);
// Appends the notes of a thread. They are only of one moment if it does not run meanwhile.
void python_scan_thread(const struct python_remote *remote, i32 tid, u64 descriptor,
                        struct buffer *notes);
// Appends the description of a frame's code object, if that is still there.
void python_describe_again(const struct python_remote *remote, const struct python_note *frame,
                           struct buffer *notes);
