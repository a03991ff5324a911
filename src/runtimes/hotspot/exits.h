// The way out of compiled code whose frame may not have its usual size: in a prologue, an epilogue,
// a barrier's slow path or a stub.
//
// HotSpot has no unwind tables. So the next instructions are run on paper, up to a point where the
// frame is known: a return, or a call that the compiler has described.
#pragma once

#include "runtimes/hotspot/blobs.h"
#include "unwind/value.h"

// How to work out the caller's registers.
struct way_out {
    struct value pc, sp, fp;
};

struct exit {
    struct way_out ways[2]; // the likelier first
    u8 count;
    bool follows_call;
    struct code_site *site; // that best describes the instruction, by where it leads; or NULL
};

struct exit_caller {
    u64 pc, sp, fp;
};

// It lasts until the next call.
const struct exit *blob_exit(struct hotspot *vm, struct blob *blob, u64 pc);

// For a whole frame of that size, one that the frame pointer describes, and none at all.
struct way_out way_by_size(const struct arch *arch, u64 size);
struct way_out way_by_frame_pointer(const struct arch *arch);
struct way_out way_without_frame(const struct arch *arch);

// The caller's frame pointer is 0 if it is not known, since most callers do without.
MUST_CHECK bool way_follow(struct machine *machine, const struct way_out *way,
                           struct exit_caller *caller);
