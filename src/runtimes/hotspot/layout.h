// Where a HotSpot VM keeps things, according to the tables that it exports for debuggers.
#pragma once

#include "runtimes/memory.h"

// HS_TYPE_FIELD is a field's offset, HS_TYPE_BYTES a type's size, and HS_THE_NAME the address of a
// static variable. layout.c has the VM's names for them, and the versions that have each.
enum hotspot_key {
    HS_THE_MAJOR_VERSION,
    HS_THE_RELEASE,
    HS_THE_INTERPRETER,
    HS_THE_CALL_STUB_RETURN,
    HS_THE_CODE_HEAPS,
    HS_THE_CODE_LOW,
    HS_THE_CODE_HIGH,
    HS_THE_COUNTERS_START,
    HS_THE_COUNTERS_TOP,

    HS_ARRAY_LENGTH,
    HS_ARRAY_DATA,
    HS_HEAP_MEMORY,
    HS_HEAP_SEGMENT_MAP,
    HS_HEAP_SEGMENT_SHIFT,
    HS_SPACE_LOW,
    HS_SPACE_LIMIT,
    HS_BLOCK_USED,
    HS_BLOCK_BYTES,

    HS_BLOB_NAME,
    HS_BLOB_SIZE,
    HS_BLOB_FRAME_WORDS,
    HS_BLOB_FRAME_COMPLETE,
    HS_BLOB_CODE_BEGIN,
    HS_BLOB_CODE_OFFSET,
    HS_BLOB_DATA_OFFSET,
    HS_BLOB_MUTABLE_DATA,
    HS_BLOB_RELOCATION_SIZE,

    HS_NMETHOD_BYTES,
    HS_NMETHOD_METHOD,
    HS_NMETHOD_COMPILE_ID,
    HS_NMETHOD_STUB_OFFSET,
    HS_NMETHOD_ORIGINAL_PC,
    HS_NMETHOD_PCS_OFFSET,
    HS_NMETHOD_METADATA_OFFSET,
    HS_NMETHOD_DEPENDENCIES_OFFSET,
    HS_NMETHOD_SCOPES_BEGIN,
    HS_NMETHOD_SCOPES_OFFSET,
    HS_NMETHOD_IMMUTABLE_DATA,
    HS_NMETHOD_DEOPT_BEGIN,
    HS_NMETHOD_DEOPT_MH_BEGIN,
    HS_NMETHOD_DEOPT_OFFSET,
    HS_NMETHOD_DEOPT_MH_OFFSET,
    HS_PC_BYTES,
    HS_PC_OFFSET,
    HS_PC_SCOPE,

    HS_METHOD_CONST,
    HS_CONST_BYTES,
    HS_CONST_POOL,
    HS_CONST_WORDS,
    HS_CONST_FLAGS,
    HS_CONST_CODE_SIZE,
    HS_CONST_NAME,
    HS_POOL_BYTES,
    HS_POOL_HOLDER,
    HS_POOL_LENGTH,
    HS_POOL_SOURCE_FILE,
    HS_CLASS_SOURCE_FILE,
    HS_CLASS_NAME,
    HS_SYMBOL_LENGTH,
    HS_SYMBOL_BODY,

    HS_QUEUE_BUFFER,
    HS_QUEUE_END,
    HS_CODELET_SIZE,
    HS_CODELET_DESCRIPTION,

    HS_COUNTERS_FIRST,
    HS_COUNTER_LENGTH,
    HS_COUNTER_NAME,
    HS_COUNTER_DATA,
    HS_KEY_COUNT,
};

enum {
    HOTSPOT_OLDEST = 11,
    HOTSPOT_NEWEST = 25,
    HOTSPOT_STRUCT_MAX = 512, // bytes of a structure that is read whole
};

// Zero-initialise it.
struct hotspot_layout {
    u32 major;
    u64 of[HS_KEY_COUNT];
    u8 width[HS_KEY_COUNT]; // in bytes, of a field; 0 for a key that this VM lacks
};

// Finds an exported variable of the VM, or returns 0.
typedef u64 hotspot_symbol_finder(void *context, const char *name);

// Takes what the tables say. They fill up while the VM's library is being initialised.
void hotspot_layout_read(struct hotspot_layout *layout, struct remote_memory *memory,
                         hotspot_symbol_finder *find, void *context);
// Whether the version is one whose frames we know, and the tables had all that it needs.
bool hotspot_layout_is_complete(const struct hotspot_layout *layout);

static inline bool hotspot_has(const struct hotspot_layout *layout, enum hotspot_key key)
{
    return layout->width[key];
}

// A field of a structure that has been copied; 0 if it lies beyond the copy.
u64 hotspot_field(const struct hotspot_layout *layout, struct bytes copy, enum hotspot_key key);
// A field of the structure at an address, or with address 0 a static variable.
u64 hotspot_fetch(const struct hotspot_layout *layout, struct remote_memory *memory, u64 address,
                  enum hotspot_key key);
