// Reads the objects of V8's heap that lead to a name: strings, scripts and functions.
//
// Every pointer may be stale, since the collector moves and frees objects. So an object is used
// only if its map has the expected type. As with the memory itself, a fault sets `memory->failed`
// and yields zeros, and the caller checks once.
#pragma once

#include "base/buffer.h"
#include "base/interner.h"
#include "runtimes/memory.h"
#include "runtimes/v8/layout.h"

struct v8_script {
    u64 address, id;
    const char *file;    // or NULL
    u32 first_line;      // 1, unless its maker gave another
    u32_vec line_starts; // after the first
    bool has_source;
};

// A SharedFunctionInfo: what all closures and compilations of a function have in common.
struct v8_function {
    const char *name;
    const struct v8_script *script;
    u32 start, first_line;
};

// All isolates of a process. Zero-initialise it, and set the first two.
struct v8_heap {
    const struct v8_layout *layout;
    struct remote_memory *memory;
    size_t footprint; // bytes that are held, roughly

    struct map types; // by the address of a map
    struct interner names;
    VEC(struct v8_script *) scripts;
    struct map script_at;
};

// Also ends the life of all names and scripts. The heap can be used again.
void v8_heap_forget(struct v8_heap *heap);

static inline bool v8_is_pointer(u64 word)
{
    return (word & 0xffff000000000007) == 1;
}

static inline bool v8_is_integer(u64 word)
{
    return (u32)word == 0;
}

static inline i32 v8_integer(u64 word)
{
    return (i32)(word >> 32);
}

static inline u64 v8_field_address(u64 object, i64 offset)
{
    return object - 1 + offset;
}

static inline u64 v8_field(struct v8_heap *heap, u64 object, i64 offset)
{
    return remote_u64(heap->memory, v8_field_address(object, offset));
}

// The same where it may well not be there. This yields 0, and never fails.
u64 v8_peek(struct v8_heap *heap, u64 object, i64 offset);

// Fails the memory unless the condition holds. Returns whether all is still well.
static inline bool v8_expect(struct v8_heap *heap, bool condition)
{
    return !(heap->memory->failed |= !condition);
}

// The instance type that a map describes, or that an object has; or -1. These never fail.
int v8_map_type(struct v8_heap *heap, u64 map);
int v8_type(struct v8_heap *heap, u64 object);

// An item of an array, made strong if it is a weak pointer.
u64 v8_item(struct v8_heap *heap, u64 array, u64 index);
// The contents of a ByteArray, or with `data` of a BytecodeArray. They lie in `storage`.
struct bytes v8_read_bytes(struct v8_heap *heap, u64 array, int data, struct buffer *storage);

// These three return 0 if there is no such thing, and never fail.
u64 v8_closure_shared(struct v8_heap *heap, u64 closure);
u64 v8_shared_script(struct v8_heap *heap, u64 shared);
u64 v8_shared_bytecode(struct v8_heap *heap, u64 shared);

MUST_CHECK bool v8_read_function(struct v8_heap *heap, u64 shared, struct v8_function *function);
// The line of a position in its source, or 0.
u32 v8_line_at(const struct v8_script *script, u32 position);
