// Where one build of V8 keeps what we read. Its `v8dbg_*` symbols tell most of that, and a table of
// the versions that we have checked tells the rest.
//
// Offsets are in bytes from the start of an object, whose pointers are tagged with a 1.
#pragma once

#include "symbols/elf/binary.h"

// What is the same in every version of the table.
enum {
    WEAK_TAG = 2,
    MAP_TYPE = 12,
    MAP_BACK_POINTER = 32,
    MAP_DESCRIPTORS = 40,
    DESCRIPTORS_COUNT = 8, // the same word has the collector's stamp
    ARRAY_LENGTH = 8,      // also of a BytecodeArray
    ARRAY_ITEMS = 16,
    LIST_LENGTH = 16, // of a WeakArrayList
    LIST_ITEMS = 24,

    STRING_LENGTH = 12,
    STRING_CHARACTERS = 16,
    STRING_INNER = 16, // the first part, the parent or the actual string
    STRING_SECOND = 24,
    STRING_SLICE_START = 24,
    STRING_EXTERNAL_DATA = 24,

    SCRIPT_SOURCE = 8,
    SCRIPT_NAME = 16,
    SCRIPT_FIRST_LINE = 24,
    SCRIPT_ID = 64,
    SCRIPT_FUNCTIONS = 88,
    SCRIPT_SOURCE_URL = 112,

    SHARED_DATA = 8, // of a SharedFunctionInfo: its bytecode, or what leads to that
    WRAPPER_CONTENTS = 8,
    DEBUG_INFO_SCRIPT = 24,
    FEEDBACK_SHARED = 24,

    SCOPE_FLAGS = 8,
    SCOPE_LOCAL_COUNT = 24,
    SCOPE_REST = 32,
    SCOPE_INLINE_LOCALS_MAX = 74,

    STREAM_CODE = 8,
    CODE_STREAM = 32,
    CODE_START = 40,
    CODE_KIND_MASK = 15,

    // From the frame pointer.
    FRAME_MARKER = -8, // a small even number, or in a JavaScript frame its context
    FRAME_FUNCTION = -16,
    FRAME_BYTECODE = -32,
    FRAME_BYTECODE_OFFSET = -40, // baseline frames have feedback there
    FRAME_FEEDBACK = -48,
};

struct v8_layout {
    int major, minor;

    int function_shared;
    int shared_scope, shared_script;
    int bytecode_positions, bytecode_data;
    int code_data;      // the DeoptimizationData, or the bytecode of baseline code
    int code_positions; // of baseline code, where each bytecode begins
    int code_flags, code_size;
    int deopt_literals, deopt_id, deopt_shared, deopt_inlinings; // indices

    bool scope_starts_with_positions; // and its flags are not a tagged integer
    bool positions_have_two_flags;

    int regexp_kind, baseline_kind; // higher kinds are optimised
    int entry_frame, construct_entry_frame, wasm_frame;
    int shared_type, script_type, scope_type, debug_info_type, descriptors_type, list_type;
    int table_type, bytecode_type, interpreter_data_type, code_type, stream_type;

    // The length of each bytecode, plain, wide and extra wide. The count is 0 if that is not known.
    u8 bytecode_sizes[3 * 256];
    u32 bytecode_count;

    u64 builtins_offset, builtins_size; // in the file
};

enum v8_build {
    V8_ABSENT,
    V8_UNKNOWN, // only `major` and `minor` are set
    V8_KNOWN,
};

enum v8_build v8_read_layout(struct binary *binary, struct v8_layout *layout);
