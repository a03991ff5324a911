// Scans the frames of one CPython thread, which is not running meanwhile, and makes notes of them.
// BPF does that at a sample and runtimes/python/ does it from outside, both with this code.
//
// The notes hold the names too, the first times that a code object is seen: by the time they are
// read, the object may have been freed or the process may have ended.
//
//     python_scan_begin(scan, …);
//     while (python_scan_step(scan))
//         …if `size` has reached PYTHON_NOTES_FULL, take the notes away and zero it…
//
// The includer defines PYTHON_FUNCTION and the two functions that are declared below. All state is
// in the structure and indices are masked, because that is what the verifier can follow quickly.
// Kernels allow eight nested calls, and the older ones 512 bytes of stack at 32 or more for each.
#pragma once

#include "capture/sampler/shared.h"

#include <stdbool.h>

enum python_phase {
    PYTHON_SEEKING,
    PYTHON_WALKING,
};

struct python_scan {
    struct piece_head head; // for BPF, to send the notes with
    __u8 notes[PYTHON_NOTES_FULL + PYTHON_STEP_MAX];
    __u64 size;

    struct python_target target;
    __u64 process;                   // any number that tells it from others
    __u64 descriptor;                // an address in the C library's structure for the thread, or 0
    __u64 thread;                    // its id
    __u64 interpreter, thread_state; // the next to try
    __u64 call, frame;
    __u64 checkpoint; // a frame that was passed, and that only a loop would lead to again
    __u64 phase, count;
    __u64 has_entered;            // the latest frame was called from C
    __u64 code, identity, copies; // of the latest code object
    __u64 bare_identity; // without its strings, which BPF cannot read if they are not in memory
    __u64 string, string_size, string_width; // where its characters are, in bytes
    __u8 frame_bytes[PYTHON_OBJECT_MAX], code_bytes[PYTHON_OBJECT_MAX];
    __u8 string_bytes[PYTHON_OBJECT_MAX];
    void *source; // the includer's
};

static inline bool python_fetch(struct python_scan *scan, void *to, __u32 size, __u64 address);
static inline struct python_memo *python_memo(struct python_scan *scan);

#define PYTHON_INLINE static inline __attribute__((always_inline))

// Keeps the compiler from dropping a bound that it can prove and the verifier cannot.
PYTHON_INLINE __u64 python_at_most(__u64 value, __u64 bound)
{
    __asm__ volatile("" : "+r"(value));
    value = value < bound ? value : bound;
    __asm__ volatile("" : "+r"(value));
    return value;
}

// 0 if it cannot be read.
PYTHON_INLINE __u64 python_word(struct python_scan *scan, __u64 address)
{
    __u64 word;
    return python_fetch(scan, &word, sizeof word, address) ? word : 0;
}

typedef __u64 __attribute__((may_alias)) python_alias;

// The field is in the low bits, and what follows it in its word is above.
PYTHON_INLINE __u64 python_field(const __u8 *object, __u16 offset)
{
    return *(const python_alias *)(object + (offset & (PYTHON_OBJECT_MAX - 8))) >> offset % 8 * 8;
}

// ---- Notes

PYTHON_INLINE struct python_note *python_next_note(struct python_scan *scan)
{
    return (void *)(scan->notes +
                    python_at_most(scan->size, sizeof scan->notes - sizeof(struct python_note)));
}

PYTHON_FUNCTION int python_note(struct python_scan *scan, __u16 kind, __u64 address, __s32 value)
{
    if (!scan)
        return false;
    *python_next_note(scan) = (struct python_note){address, scan->identity, value, kind, 0};
    scan->size += sizeof(struct python_note);
    return true;
}

PYTHON_INLINE bool python_finish(struct python_scan *scan, enum python_end end)
{
    python_note(scan, PYTHON_END, 0, end);
    return false;
}

PYTHON_FUNCTION int python_note_bytes(struct python_scan *scan, __u16 kind, __u64 address,
                                      __u64 size, __u16 width)
{
    if (!scan)
        return false;
    size = python_at_most(size, PYTHON_LINES_MAX);
    __u64 room = sizeof scan->notes - sizeof(struct python_note) - PYTHON_LINES_MAX;
    struct python_note *note = (void *)(scan->notes + python_at_most(scan->size, room));
    *note = (struct python_note){address, scan->identity, (__s32)size, kind, width};
    scan->size += sizeof *note + (size + 7) / 8 * 8;
    return python_fetch(scan, note + 1, size, address);
}

// ---- Code objects

// Makes one of the latest code object's strings the string in hand.
PYTHON_FUNCTION int python_find_string(struct python_scan *scan, __u16 field)
{
    enum {
        WIDTH = 7,
        COMPACT = 8,
        ASCII = 16,
    };
    if (!scan)
        return false;
    const struct python_layout *layout = &scan->target.layout;
    __u64 address = python_field(scan->code_bytes, field);
    if (!python_fetch(scan, scan->string_bytes,
                      python_at_most(layout->string_state + 4, PYTHON_OBJECT_MAX), address))
        return false;
    __u64 length = python_field(scan->string_bytes, layout->string_length);
    __u64 state =
        python_field(scan->string_bytes, layout->string_state) >> scan->target.string_kind_bit;
    __u64 width = state & WIDTH;
    scan->string_width = width;
    scan->string_size = length * width;
    scan->string = address + layout->string_data;
    if ((state & (COMPACT | ASCII)) != (COMPACT | ASCII))
        scan->string += scan->target.minor < 12 ? 24 : 16;
    if (!(state & COMPACT))
        scan->string = python_word(scan, scan->string);
    return length < 1 << 24 && (width == 1 || width == 2 || width == 4);
}

PYTHON_INLINE bool python_note_string(struct python_scan *scan, __u16 kind, __u16 field)
{
    return python_find_string(scan, field) &&
           python_note_bytes(scan, kind, scan->string,
                             python_at_most(scan->string_size, PYTHON_NAME_MAX),
                             scan->string_width);
}

// Adds its end, where generated names differ, to the identity.
PYTHON_FUNCTION int python_mix_string(struct python_scan *scan, __u16 field)
{
    __u64 tail[3] = {0};
    if (!scan || !python_find_string(scan, field))
        return false;
    __u64 size = python_at_most(scan->string_size, sizeof tail);
    if (!python_fetch(scan, tail, size, scan->string + scan->string_size - size))
        return false;
    __u64 identity = python_mix(scan->identity, scan->string_size);
    scan->identity = python_mix(python_mix(python_mix(identity, tail[0]), tail[1]), tail[2]);
    return true;
}

// A program that embeds the interpreter may have a copy of the type, which shares its name.
PYTHON_INLINE bool python_is_code_type(struct python_scan *scan, __u64 type)
{
    if (type == scan->target.code_type)
        return true;
    __u64 name_at =
        scan->target.layout.bytes_size + 8; // after the header that it shares with bytes
    __u64 name = python_word(scan, type + name_at);
    if (!name || name != python_word(scan, scan->target.code_type + name_at))
        return false;
    scan->target.code_type = type;
    return true;
}

// Makes it the latest code object. False if that is not what lies there.
PYTHON_FUNCTION int python_identify(struct python_scan *scan, __u64 code)
{
    if (!scan)
        return false;
    const struct python_layout *layout = &scan->target.layout;
    __u64 size = python_at_most(layout->code_bytecode ?: layout->code_lines + 8, PYTHON_OBJECT_MAX);
    if (!python_fetch(scan, scan->code_bytes, size, code) ||
        !python_is_code_type(scan, python_field(scan->code_bytes, layout->object_type)))
        return false;
    __u64 identity = python_mix(code, python_field(scan->code_bytes, layout->code_first_line));
    const python_alias *fields =
        (void *)(scan->code_bytes +
                 python_at_most((layout->code_lines & ~7) - 7 * 8, PYTHON_OBJECT_MAX - 8 * 8));
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        identity = python_mix(identity, fields[i]);
    scan->code = code;
    scan->identity = scan->bare_identity = identity;
    // Freed code is often followed by other code with all the same addresses. From 3.12 on, a
    // serial number among those fields tells them apart.
    if (scan->target.minor < 12 &&
        !(python_mix_string(scan, layout->code_name) && python_mix_string(scan, layout->code_file)))
        scan->identity = scan->bare_identity;
    scan->copies = layout->code_copies ? python_field(scan->code_bytes, layout->code_copies) : 0;
    return true;
}

// Of the latest code object. If it fails, it leaves no notes.
PYTHON_FUNCTION int python_describe(struct python_scan *scan)
{
    if (!scan)
        return false;
    const struct python_layout *layout = &scan->target.layout;
    __u64 before = scan->size, lines = python_field(scan->code_bytes, layout->code_lines);
    if (python_note_string(scan, PYTHON_NAME, layout->code_name) &&
        python_note_string(scan, PYTHON_FILE, layout->code_file) &&
        python_note_bytes(scan, PYTHON_LINES, lines + layout->bytes_data,
                          python_word(scan, lines + layout->bytes_size), 1))
        return python_note(scan, PYTHON_CODE, scan->code,
                           (__s32)python_field(scan->code_bytes, layout->code_first_line));
    scan->size = before;
    return false;
}

// More than once, because some samples are dropped on their way.
PYTHON_INLINE void python_describe_if_new(struct python_scan *scan)
{
    enum {
        TIMES = 3
    };
    struct python_memo *memo = python_memo(scan);
    if (!memo)
        return;
    __u64 mark = python_mix(scan->identity, scan->process);
    __u64 *slot = &memo->described[mark % PYTHON_DESCRIBED_SLOTS];
    __u64 times = (*slot ^ mark) <= TIMES ? *slot ^ mark : 0;
    if (times < TIMES && python_describe(scan))
        *slot = mark ^ (times + 1);
}

// ---- Frames

enum {
    PYTHON_OWNED_BY_C = 3, // and the owners above that
    PYTHON_TAG_BITS = 3,   // of a reference in a frame
};

// Of the frame in hand, in bytes. It is negative for one that has not started.
PYTHON_FUNCTION __s32 python_position(struct python_scan *scan)
{
    if (!scan)
        return 0;
    const struct python_layout *layout = &scan->target.layout;
    __u64 position = python_field(scan->frame_bytes, layout->frame_position);
    if (scan->target.minor <= 10)
        return (__s32)(scan->target.minor == 10 ? position * 2 : position);
    __u32 copy = layout->frame_copy ? python_field(scan->frame_bytes, layout->frame_copy) : 0;
    position -= copy ? python_word(scan, scan->copies + 8 + 8ULL * copy)
                     : scan->code + layout->code_bytecode;
    return position < 1 << 30 ? (__s32)position : -1;
}

// In 3.11 each call from C has a record on the stack, which also says where the frames go on.
PYTHON_INLINE bool python_leave_call(struct python_scan *scan)
{
    const struct python_layout *layout = &scan->target.layout;
    python_note(scan, PYTHON_ENTRY, scan->call, 0);
    scan->call = python_word(scan, scan->call + layout->call_previous);
    return !scan->frame || python_word(scan, scan->call + layout->call_frame) == scan->frame;
}

PYTHON_FUNCTION int python_take_frame(struct python_scan *scan)
{
    if (!scan)
        return false;
    const struct python_layout *layout = &scan->target.layout;
    __u64 frame = scan->frame, minor = scan->target.minor;
    if (!frame)
        return python_finish(scan, minor <= 10 || scan->has_entered ? PYTHON_WHOLE : PYTHON_TORN);
    if (frame == scan->checkpoint)
        return python_finish(scan, PYTHON_TORN);
    if (++scan->count > PYTHON_FRAMES_MAX)
        return python_finish(scan, PYTHON_TOO_DEEP);
    if (!(scan->count & (scan->count - 1)))
        scan->checkpoint = frame;

    __u64 size = layout->frame_entry ? layout->frame_entry + 1 : layout->frame_position + 4;
    if (!python_fetch(scan, scan->frame_bytes, python_at_most(size, PYTHON_OBJECT_MAX), frame))
        return python_finish(scan, PYTHON_UNREADABLE);
    __u8 entry = python_field(scan->frame_bytes, layout->frame_entry);
    scan->frame = python_field(scan->frame_bytes, layout->frame_previous);
    scan->has_entered = minor == 11 ? entry : minor > 11 && entry >= PYTHON_OWNED_BY_C;
    if (minor > 11 && scan->has_entered)
        return python_note(scan, PYTHON_ENTRY, frame, 0);

    __u64 code = python_field(scan->frame_bytes, layout->frame_code) & ~(__u64)PYTHON_TAG_BITS;
    if (!code || (code != scan->code && !python_identify(scan, code)))
        return python_finish(scan, PYTHON_TORN);
    python_describe_if_new(scan);
    python_note(scan, PYTHON_FRAME, code, python_position(scan));
    return !scan->has_entered || python_leave_call(scan) || python_finish(scan, PYTHON_TORN);
}

// ---- Finding the thread

// Starts the walk if that is the thread's state and has frames. A thread has a state in each
// interpreter that it has entered, and one that was freed may still look like its own.
PYTHON_FUNCTION int python_try_thread(struct python_scan *scan, __u64 state)
{
    enum {
        DESCRIPTOR_MAX = 4096 // bytes from where a `pthread_t` points; stacks lie between them
    };
    if (!scan || !state)
        return false;
    const struct python_layout *layout = &scan->target.layout;
    if (scan->descriptor
            ? scan->descriptor - python_word(scan, state + layout->thread_id) >= DESCRIPTOR_MAX
            : !layout->thread_native_id ||
                  python_word(scan, state + layout->thread_native_id) != scan->thread)
        return false;
    scan->call = scan->frame = python_word(scan, state + layout->thread_frame);
    if (layout->call_previous)
        scan->frame = python_word(scan, scan->call + layout->call_frame);
    // From 3.12 on, the outermost frame is never one of Python's.
    if (!scan->frame ||
        (scan->target.minor > 11 && !python_word(scan, scan->frame + layout->frame_previous)))
        return false;
    scan->phase = PYTHON_WALKING;
    scan->count = 0;
    return true;
}

PYTHON_FUNCTION int python_seek_thread(struct python_scan *scan)
{
    struct python_memo *memo = python_memo(scan);
    if (!scan || !memo)
        return false;
    const struct python_layout *layout = &scan->target.layout;
    __u64 *known = &memo->threads[scan->thread % PYTHON_THREAD_SLOTS], state = scan->thread_state;
    if (scan->count++ == 0) {
        if (!python_try_thread(scan, *known))
            scan->interpreter =
                python_word(scan, scan->target.runtime + layout->runtime_interpreters);
    } else if (scan->count > PYTHON_THREADS_MAX) {
        return python_finish(scan, PYTHON_TORN);
    } else if (python_try_thread(scan, state)) {
        *known = state;
    } else if (state) {
        scan->thread_state = python_word(scan, state + layout->thread_next);
    } else if (scan->interpreter) {
        scan->thread_state = python_word(scan, scan->interpreter + layout->interpreter_threads);
        scan->interpreter = python_word(scan, scan->interpreter + layout->interpreter_next);
    } else {
        return python_finish(scan, PYTHON_WHOLE); // it runs no Python code
    }
    return true;
}

// Call it once `target` is set.
PYTHON_INLINE void python_scan_begin(struct python_scan *scan, __u64 process, __u64 thread,
                                     __u64 descriptor)
{
    scan->process = process;
    scan->thread = thread;
    scan->descriptor = descriptor;
    scan->phase = PYTHON_SEEKING;
    scan->size = scan->count = scan->interpreter = scan->thread_state = 0;
    scan->checkpoint = scan->has_entered = scan->code = scan->identity = 0;
}

// False once the notes have their end, which takes at most PYTHON_STEPS_MAX steps.
PYTHON_INLINE bool python_scan_step(struct python_scan *scan)
{
    return scan->phase == PYTHON_SEEKING ? python_seek_thread(scan) : python_take_frame(scan);
}

#define PYTHON_STEPS_MAX (PYTHON_THREADS_MAX + PYTHON_FRAMES_MAX + 2)
