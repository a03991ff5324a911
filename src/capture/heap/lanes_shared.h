// The memory through which the preloaded sampler reaches the recorder. It is two System V segments
// for all processes, so a program needs no descriptor, path or directory to use it, and a forked
// child has it already.
//
// That child may give up its privileges, and is then trusted by neither its parent nor the
// recorder. Programs attach the *bulletin* for reading only, which they cannot undo. Whatever is in
// the other segment may change to anything at any moment: no size, index, pointer or wait may
// depend on it unchecked.
//
// A *lane* is a ring of messages. A thread takes any lane that is free, writes its messages, moves
// the head and lets go. So no thread waits for another, and one that is killed in between leaves no
// half of a message behind.
#pragma once

#include "base/base.h"
#include "capture/heap/shared.h"
#include "capture/sampler/python/shared.h"

#define HEAP_VARIABLE "STETHOS_HEAP" // in the environment: "BULLETIN:NONCE", in decimal

enum {
    LANE_RING = 4 << 20,
    LANE_RESERVE = LANE_RING / 4, // for frees alone, since a lost one would look like a leak
    LANE_MESSAGE_MAX = 60 << 10,
    LANE_STACK_MAX = 1 << 20,
    FOREIGN_COPY = 64 << 10, // of a stack whose end is unknown, such as a coroutine's
    HEAP_PYTHONS = 16,
};

enum heap_hello {
    HELLO_BYPASSED = 1 << 0, // the program's malloc() is not the sampler's
    HELLO_PYMALLOC = 1 << 1, // it is a Python that carves small objects out of arenas
};

// Its parts follow it. All sizes are multiples of eight.
struct lane_message {
    u16 size;       // with the parts
    u8 lane;        // the recorder fills this in
    u8 cost;        // of making it, if an ordinary sample's is 1
    u32 stack_size; // so many bytes at the end of the lane's `stack` are the thread's
    i32 pid, tid;
    u64 time;
    struct heap_call call;
};

// `size` bytes follow it.
struct lane_part {
    u32 place; // an offset in the lane's `stack`, or one of the next two
    u32 size;
};

enum {
    PART_REGISTERS = LANE_STACK_MAX, // a `struct lane_registers`
    PART_PYTHON_NOTES,
};

// The registers that survive a call, in the order of their bits in sample_regs_user.
#ifdef __x86_64__
#define LANE_REGISTER_MASK UINT64_C(0xf001c2) // rbx, rbp, rsp, rip, r12 to r15
#else
#define LANE_REGISTER_MASK UINT64_C(0x1fff80000) // x19 to x30, sp, pc
#endif

struct lane_registers {
    u64 stack_start; // the address of the first byte that was copied
    u64 values[__builtin_popcountll(LANE_REGISTER_MASK)];
};

struct lane {
    _Alignas(64) u64 head;
    u64 base;  // where the ring starts. An empty one starts again, so little of it is ever touched
    i32 owner; // a thread, or 0
    u32 known; // bytes at the end of `stack` that the recorder has too
    _Alignas(64) u64 tail;

    // The bytes that each caller has added since the lane began to back up.
    _Alignas(64) bool is_backed_up;
    u32 backlog_by_caller[HEAP_CALLERS];

    // A message that starts near the end of the ring overhangs it.
    _Alignas(4096) u8 ring[LANE_RING + LANE_MESSAGE_MAX];
    // The last stack that was sent, with its outermost frame at the end. Only changes are sent.
    u8 stack[LANE_STACK_MAX];
    u8 foreign_stack[FOREIGN_COPY]; // on its way there
};

struct lanes_bulletin {
    u64 nonce;
    i32 segment_id;
    u32 lane_count;
    i32 recorder;
    bool is_closed;
    // The recorder's answers to a hello. A `minor` of 0 says that it cannot read that Python.
    struct {
        u64 key;
        struct python_target target;
    } pythons[HEAP_PYTHONS];

    struct heap_pace pace;
    _Alignas(64) u64 pulse; // moves whenever the recorder empties the lanes
};

struct lanes_segment {
    u64 stalled_at; // the pulse at which a thread gave up waiting for the next
    struct heap_losses losses;
    struct lane lanes[];
};
