// What the scan of a CPython thread needs to know, and the notes that it makes. The scan itself is
// in scan.h, and runtimes/python/ reads the notes.
#pragma once

#include <linux/types.h>

enum {
    PYTHON_NOTES = 1,          // the `linked_from` of the pieces that carry notes
    PYTHON_TARGETS_MAX = 1024, // programs and families of forked processes
    PYTHON_FRAMES_MAX = 4096,
    PYTHON_THREADS_MAX = 8192,
    PYTHON_NAME_MAX = 1024,   // bytes
    PYTHON_LINES_MAX = 16384, // bytes of a line table that a note holds
    PYTHON_OBJECT_MAX = 256,  // bytes of a frame or a code object that hold all fields of interest
    PYTHON_NOTES_FULL = 8192, // bytes; a step may start below this
    PYTHON_STEP_MAX = 2 * PYTHON_NAME_MAX + PYTHON_LINES_MAX + 256, // what it then adds at most
    PYTHON_DESCRIBED_SLOTS = 8192,
    PYTHON_THREAD_SLOTS = 1024,
};

// Offsets in CPython's structures. A field that a version lacks is 0.
struct python_layout {
    __u16 runtime_interpreters;
    __u16 interpreter_next, interpreter_threads;
    __u16 thread_next, thread_id, thread_native_id;
    __u16 thread_frame;              // in 3.11 and 3.12 it leads to a call, and that to the frame
    __u16 call_frame, call_previous; // a `_PyCFrame`, which lies on the C stack
    __u16 frame_previous, frame_code, frame_position;
    __u16 frame_entry;             // 3.11: whether C code called it; later: its owner
    __u16 frame_copy, code_copies; // free-threaded builds copy the bytecode for each thread
    __u16 object_type;
    __u16 code_name, code_file, code_first_line, code_bytecode;
    __u16 code_lines; // the last of the fields that never change, which start with the first line
    __u16 bytes_size, bytes_data;
    __u16 string_length, string_state, string_data;
};

// One interpreter in memory.
struct python_target {
    __u64 runtime, code_type; // where `_PyRuntime` and `PyCode_Type` are
    struct python_layout layout;
    __u16 minor;
    __u16 string_kind_bit;
};

static inline void python_move(struct python_target *target, __u64 distance)
{
    target->runtime += distance;
    target->code_type += distance;
}

enum python_note_kind {
    // Before the first frame of a code object, its description. `value` bytes follow each note.
    PYTHON_NAME,  // `width` is that of a character
    PYTHON_FILE,  // likewise
    PYTHON_LINES, // `address` is that of the table, which may have more than PYTHON_LINES_MAX bytes
    PYTHON_CODE,  // `value` is the first line, and no bytes follow

    PYTHON_FRAME, // `address` is the code object's, and `value` the offset in its bytecode
    PYTHON_ENTRY, // the frames since the last entry run in the C frame that holds `address`
    PYTHON_END,   // `value` is an `enum python_end`
};

enum python_end {
    PYTHON_WHOLE,
    PYTHON_UNREADABLE,
    PYTHON_TORN,
    PYTHON_TOO_DEEP,
};

// Frames come innermost first. The bytes after a note are padded to a multiple of eight.
struct python_note {
    __u64 address;
    __u64 identity; // of a code object: another at the same address has another
    __s32 value;
    __u16 kind, width;
};

// What scans remember, only to save work.
struct python_memo {
    __u64 described[PYTHON_DESCRIBED_SLOTS]; // identities, each mixed with its process and a count
    __u64 threads[PYTHON_THREAD_SLOTS];      // the addresses of thread states
};

// For BPF, which knows a process by the kernel's record of its memory and not by its id, so that a
// child needs no introduction. The addresses of its targets count from `start_code`.
struct python_state {
    __u32 task_memory; // an offset in `task_struct`; 0 until there is a target
    __u32 task_robust_list, task_thread_pointer;
    __u32 memory_bounds; // the offset in `mm_struct` of what `struct memory_bounds` mirrors
    struct python_memo memo;
};

struct memory_bounds {
    __u64 start_code, end_code, start_data, end_data, start_brk, brk, start_stack;
};

static inline __u64 python_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

// The key of all processes that run one program, wherever it was loaded.
static inline __u64 python_program_key(const struct memory_bounds *bounds)
{
    return python_mix(python_mix(python_mix(1, bounds->end_code - bounds->start_code),
                                 bounds->start_data - bounds->start_code),
                      bounds->end_data - bounds->start_code);
}

// The key of one process and the children that it forks, for an interpreter that is a library.
static inline __u64 python_family_key(const struct memory_bounds *bounds)
{
    return python_mix(python_mix(python_program_key(bounds), bounds->start_code),
                      bounds->start_stack);
}
