// Uses BPF to learn two things about waiting threads that their own events do not report. One is
// when and by whom a thread is woken, which happens in the waker's context. The other is the stack
// of a thread that was already waiting when the recording began, as in a program that hangs.
#pragma once

#include "base/buffer.h"
#include "capture/bpf_object.h"
#include "capture/counters.h"
#include "capture/sampler/sampler.h"
#include "capture/sleepers_shared.h"

typedef VEC(struct sleeper) sleeper_vec;

MUST_CHECK struct error *sleepers_load(struct bpf *bpf, struct notes *notes);
// Each wake-up of one of the target's threads becomes a sample of `event`, a bpf-output event that
// is open on every CPU. Its raw data is a `struct wakeup`. If the sampler copies the event's
// stacks, it is asked for those of the target's wakers.
MUST_CHECK struct error *sleepers_watch(struct bpf *bpf, const struct counters *counters, u32 event,
                                        const struct sampler *sampler);
// Adds the watched threads, without disturbing them. The registers and stack of a thread that is
// running are out of date.
MUST_CHECK struct error *sleepers_list(const struct bpf *bpf, sleeper_vec *sleepers);
// Reads up to `size` bytes at an address of a thread into `bytes`: as many as are readable.
void sleeper_read(const struct sleeper *sleeper, u64 address, size_t size, struct buffer *bytes);
