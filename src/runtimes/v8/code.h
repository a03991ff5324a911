// Bytecode and compiled code, and which function and line each part of it came from.
//
// Code is read once. It may later be moved, or freed and its place given to other code, so each
// piece keeps some *witnesses*: words of the heap that hold their values only while it stays. They
// are read again in each round of samples that uses it.
#pragma once

#include "runtimes/v8/owners.h"

enum v8_code_kind {
    V8_BYTECODE,
    V8_BASELINE,
    V8_OPTIMISED,
    V8_REGEXP,
    V8_STUB,
};

// A line of a function, from some offset in the code on.
struct v8_place {
    u32 offset, line;
    u32 function; // among those of the code
    u32 caller;   // among its `calls`, always an earlier one; or NO_ID if this is not inlined
    u32 frame;    // NO_ID until the reader has numbered it
};

typedef VEC(struct v8_place) v8_place_vec;

enum {
    V8_WITNESSES_MAX = 6
};

struct v8_code {
    enum v8_code_kind kind;
    u64 start, size; // for bytecode, the tagged pointer and the length
    u64 shared;      // of the outermost function

    // Of baseline code.
    u64 bytecode, table;
    u32 prologue; // its size

    VEC(struct v8_function) functions; // its own, and then those inlined
    v8_place_vec places, calls;

    u64 closure;           // the latest that was found to belong to it
    u64 known_since;       // for the caller; UINT64_MAX at first
    u64 checked_at, round; // when the witnesses last held
    struct v8_witness {
        u64 address, value;
    } witnesses[V8_WITNESSES_MAX];
    u32 witness_count;
};

struct v8_range {
    u64 start;
    struct v8_code *code;
};

// Zero-initialise it, and then the heap as that says.
struct v8_codes {
    struct v8_heap heap;
    // For the caller to set for each sample.
    u64 round, now, sample_time;
    u64 script_list; // of its isolate, or 0
    bool is_calm;    // which has had one full collection since, at most

    struct v8_owners owners;
    VEC(struct v8_range) compiled; // in order, and never overlapping
    VEC(struct v8_code *) bytecodes;
    struct map bytecode_at;
    struct map bare_pages; // in which, and before which, this round found no code
    u64 bare_round;
};

// Ends the life of all code. It can be used again.
void v8_codes_forget(struct v8_codes *codes);

// These return NULL if there is none. The result lasts until the next call. If it was read after
// the sample, it is what the sample ran only if there was no full collection in between.
struct v8_code *v8_compiled_at(struct v8_codes *codes, u64 address);
// `closure` and `feedback` are from a frame. They are ways to its function, and may be stale.
struct v8_code *v8_bytecode_at(struct v8_codes *codes, u64 bytecode, u64 closure,
                               const u64 feedback[2]);

// Baseline code has no function and no places until it is given those of its bytecode.
MUST_CHECK bool v8_complete_baseline(struct v8_codes *codes, struct v8_code *code,
                                     struct v8_code *source);

// For bytecode, baseline and optimised code. An offset beyond the end has a place with no line.
struct v8_place *v8_place_at(struct v8_code *code, u64 offset);
