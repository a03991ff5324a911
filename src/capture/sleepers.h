// What only BPF can tell of waiting threads. A wake-up is the waker's doing, so events that follow
// a thread miss it. And no event says where a thread stopped before the recording began, though in
// a program that hangs that is all there is to see.
#pragma once

#include "base/buffer.h"
#include "capture/bpf_object.h"
#include "capture/counters.h"
#include "capture/sleepers_shared.h"

typedef VEC(struct sleeper) sleeper_vec;

MUST_CHECK struct error *sleepers_load(struct bpf *bpf, struct notes *notes);
// Each wake-up of one of the target's threads becomes a sample of `event`, a bpf-output event that
// is open on every CPU. Its raw data is the thread's id.
MUST_CHECK struct error *sleepers_watch(struct bpf *bpf, const struct counters *counters,
                                        u32 event);
// Adds the watched threads, without disturbing them. What it says of a running one is out of date.
MUST_CHECK struct error *sleepers_list(const struct bpf *bpf, sleeper_vec *sleepers);
// Makes `bytes` as many of the `size` at an address of a thread as can be read.
void sleeper_read(const struct sleeper *sleeper, u64 address, size_t size, struct buffer *bytes);
