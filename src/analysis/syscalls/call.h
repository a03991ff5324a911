// One system call, and what was copied for it (perfdata/clips.h).
#pragma once

#include "arch/syscalls/syscalls.h"
#include "base/buffer.h"
#include "base/bytes.h"
#include "perfdata/clips.h"

enum {
    RESULT = ARGUMENTS_MAX // its place among the values
};

enum call_end {
    ON_ENTRY,
    ON_EXIT
};

struct call {
    const struct signature *signature; // without a name if the number has none
    enum abi abi;
    bool narrow;
    bool has_arguments, has_entered, has_returned;
    i64 number;
    u64 values[ARGUMENTS_MAX + 1];
    u64 entered, returned;
    i32 pid, tid, cpu;
    const char *comm, *cgroup; // the latter may be NULL
    struct bytes clips[2];     // by enum call_end
};

static inline i64 call_result(const struct call *call)
{
    return (i64)call->values[RESULT];
}

static inline bool call_failed(const struct call *call)
{
    return call->has_returned && syscall_failed(call_result(call));
}

static inline bool call_is_timed(const struct call *call)
{
    return call->has_entered && call->has_returned;
}

// An argument's type or the result's, with any choice made.
enum type_id call_type(const struct call *call, size_t index);
// "openat", or "syscall_999".
void put_call_name(struct buffer *out, const struct signature *signature, i64 number);

struct clipping {
    struct clip head;
    struct bytes contents;
};

// Takes the next clip. False after the last.
static inline bool get_clip(struct bytes *clips, struct clipping *clip)
{
    if (!clips->left)
        return false;
    clip->head.key = get_u64(clips);
    clip->head.size = get_u16(clips);
    clip->head.kind = get_u8(clips);
    clip->head.flags = get_u8(clips);
    clip->contents = get_slice(clips, clip->head.size);
    return !clips->overrun;
}

// The key of the first clip of a kind, or 0.
u64 clips_key(struct bytes clips, enum clip_kind kind);
// At most `size` bytes of the caller's memory, as they were at one end of the call; overrun if none
// were copied. What could not be read at the entry is looked for at the exit.
struct bytes call_memory(const struct call *call, enum call_end end, u64 address, u64 size);
// What a descriptor named at one end of the call.
bool call_descriptor(const struct call *call, enum call_end end, i32 fd, struct clipping *name);
// As strace -yy has it: "/etc/passwd", "pipe:[12]", "TCP:[127.0.0.1:80->127.0.0.1:5000]". The bytes
// are not escaped.
void put_descriptor_name(struct buffer *out, const struct clipping *name);
