// To add a version, compile tests/workloads/python_layout.c with its headers and run it.
#include "runtimes/python/layouts.h"

#include <stdio.h>

#define STRINGS_AND_BYTES \
    .object_type = 8, .bytes_size = 16, .bytes_data = 32, .string_length = 16, .string_state = 32

#define FRAME_OBJECTS                                                                           \
    STRINGS_AND_BYTES, .string_data = 48, .runtime_interpreters = 32, .interpreter_threads = 8, \
                       .thread_next = 8, .thread_id = 176, .thread_frame = 24,                  \
                       .frame_previous = 24, .frame_code = 32, .code_first_line = 40,           \
                       .code_file = 104, .code_name = 112, .code_lines = 120

enum {
    MINOR_FIRST = 8,
    MINOR_PUBLISHING = 13,
    MINOR_LAST_FREE_THREADED = 14, // no later one has been tested
};

// From 3.13 on, `_PyRuntime` starts with a table of the offsets, and these are places in that.
// clang-format off
static const struct python_layout layouts[] = {
    [8] = {FRAME_OBJECTS, .frame_position = 104},
    [9] = {FRAME_OBJECTS, .frame_position = 104},
    [10] = {FRAME_OBJECTS, .frame_position = 96},
    [11] = {
        STRINGS_AND_BYTES, .string_data = 48, .runtime_interpreters = 40, .interpreter_threads = 16,
        .thread_next = 8, .thread_id = 152, .thread_native_id = 160, .thread_frame = 56,
        .call_frame = 8, .call_previous = 16,
        .frame_previous = 48, .frame_code = 32, .frame_position = 56, .frame_entry = 68,
        .code_name = 128, .code_file = 112, .code_first_line = 72, .code_lines = 136,
        .code_bytecode = 184,
    },
    [12] = {
        STRINGS_AND_BYTES, .string_data = 40, .runtime_interpreters = 40, .interpreter_threads = 72,
        .thread_next = 8, .thread_id = 136, .thread_native_id = 144, .thread_frame = 56,
        .call_frame = 0, .call_previous = 8,
        .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_entry = 70,
        .code_name = 128, .code_file = 112, .code_first_line = 68, .code_lines = 136,
        .code_bytecode = 192,
    },
    [13] = {
        .runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72,
        .thread_next = 168, .thread_id = 192, .thread_native_id = 200, .thread_frame = 184,
        .frame_previous = 232, .frame_code = 240, .frame_position = 248, .frame_entry = 264,
        .code_name = 296, .code_file = 280, .code_first_line = 312, .code_lines = 304,
        .code_bytecode = 344,
        .object_type = 360, .bytes_size = 520, .bytes_data = 528,
        .string_length = 552, .string_state = 544, .string_data = 560,
    },
    [14] = {
        .runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72,
        .thread_next = 192, .thread_id = 216, .thread_native_id = 224, .thread_frame = 208,
        .frame_previous = 256, .frame_code = 264, .frame_position = 272, .frame_entry = 288,
        .code_name = 336, .code_file = 320, .code_first_line = 352, .code_lines = 344,
        .code_bytecode = 384, .frame_copy = 304, .code_copies = 392,
        .object_type = 408, .bytes_size = 600, .bytes_data = 608,
        .string_length = 632, .string_state = 624, .string_data = 640,
    },
    [15] = {
        .runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72,
        .thread_next = 192, .thread_id = 240, .thread_native_id = 248, .thread_frame = 208,
        .frame_previous = 320, .frame_code = 328, .frame_position = 336, .frame_entry = 352,
        .code_name = 400, .code_file = 384, .code_first_line = 416, .code_lines = 408,
        .code_bytecode = 448, .frame_copy = 368, .code_copies = 456,
        .object_type = 472, .bytes_size = 696, .bytes_data = 704,
        .string_length = 728, .string_state = 720, .string_data = 736,
    },
};
// clang-format on

// ---- Layouts

// Replaces each place in the published table with the offset that is there.
static bool look_up_offsets(struct python_layout *layout, struct bytes table)
{
    u16 fields[sizeof *layout / sizeof(u16)];
    memcpy(fields, layout, sizeof fields);
    for (u16 *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        struct bytes place = bytes_range(table, *field, sizeof(u64));
        u64 offset = *field ? get_u64(&place) : 0;
        if (place.overrun || offset > UINT16_MAX)
            return false;
        *field = offset;
    }
    memcpy(layout, fields, sizeof fields);
    return true;
}

// A scan reads the start of an object in one piece, and takes its fields from that.
static bool suits_scans(const struct python_layout *layout)
{
    return layout->frame_entry < PYTHON_OBJECT_MAX && layout->code_bytecode <= PYTHON_OBJECT_MAX &&
           MAX(MAX(layout->frame_previous, layout->frame_code),
               MAX(layout->frame_position, layout->frame_copy)) < layout->frame_entry &&
           MAX(layout->code_lines, layout->code_copies) < layout->code_bytecode &&
           layout->string_length < layout->string_state && layout->string_state <= 56;
}

enum python_verdict python_choose_layout(u32 version, struct bytes runtime,
                                         struct python_build *build)
{
    enum {
        RELEASE_CANDIDATE = 0xc // layouts change until then
    };
    u32 major = version >> 24, minor = version >> 16 & 0xff, level = version >> 4 & 0xf;
    struct bytes head = runtime;
    const char *cookie = get_bytes(&head, 8);
    bool publishes = cookie && memcmp(cookie, "xdebugpy", 8) == 0 && get_u64(&head) == version;
    bool is_free_threaded = publishes && get_u64(&head);
    if (level) // or else only the minor version is known
        snprintf(build->version, sizeof build->version, "%u.%u.%u%s%s", major, minor,
                 version >> 8 & 0xff, is_free_threaded ? "t" : "",
                 level < RELEASE_CANDIDATE ? " (prerelease)" : "");
    else
        snprintf(build->version, sizeof build->version, "%u.%u", major, minor);
    if (major != 3 || minor < MINOR_FIRST || minor >= ARRAY_SIZE(layouts) ||
        (level && level < RELEASE_CANDIDATE) ||
        (is_free_threaded && minor > MINOR_LAST_FREE_THREADED))
        return PYTHON_UNKNOWN;

    struct python_target *target = &build->target;
    target->layout = layouts[minor];
    target->minor = minor;
    target->string_kind_bit = is_free_threaded && minor >= 14 ? 8 : 2;
    return minor < MINOR_PUBLISHING || (publishes && look_up_offsets(&target->layout, runtime) &&
                                        suits_scans(&target->layout))
               ? PYTHON_READABLE
               : PYTHON_UNKNOWN;
}

// ---- Files

// As in PY_VERSION_HEX. Before 3.11 no symbol holds it, but each version brought new functions.
static u32 version_of(const struct binary *binary)
{
    static const struct {
        const char *function;
        u32 version;
    } novelties[] = {
        {"PyIter_Send", 0x030a0000},
        {"PyCMethod_New", 0x03090000},
        {"PyCode_NewWithPosOnlyArgs", 0x03080000},
        {"PyContext_New", 0x03070000},
        {"_PyEval_EvalFrameDefault", 0x03060000},
        {"PyCoro_New", 0x03050000},
        {"PyString_FromString", 0x02070000},
    };
    u64 address = binary_symbol_address(binary, "Py_Version");
    struct bytes value = binary_bytes_at(binary, address);
    if (address)
        return get_u32(&value);
    for (size_t i = 0; i < ARRAY_SIZE(novelties); i++)
        if (binary_symbol_address(binary, novelties[i].function))
            return novelties[i].version;
    return 0x03000000;
}

enum python_verdict python_recognise(const struct binary *binary, struct python_build *build)
{
    *build = (struct python_build){0};
    // A program that is linked to the library may have copies of its data, but not of its code.
    if (!binary_symbol_address(binary, "PyEval_EvalCode"))
        return PYTHON_ABSENT;
    GElf_Sym loop = binary_symbol(binary, "_PyEval_EvalFrameDefault");
    build->loop_start = loop.st_value;
    build->loop_size = loop.st_size;
    build->target.runtime = binary_symbol_address(binary, "_PyRuntime");
    build->target.code_type = binary_symbol_address(binary, "PyCode_Type");
    enum python_verdict verdict = python_choose_layout(
        version_of(binary), binary_bytes_at(binary, build->target.runtime), build);
    // Py_TRACE_REFS, which brings this function, made every object longer until 3.13.
    bool has_long_objects = build->target.minor < MINOR_PUBLISHING &&
                            binary_symbol_address(binary, "_Py_PrintReferences");
    return build->target.runtime && build->target.code_type && !has_long_objects ? verdict
                                                                                 : PYTHON_UNKNOWN;
}
