// Prints, from the headers of one CPython, what src/runtimes/python/layouts.c should say of it.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#include <internal/pycore_pystate.h>
#if MINOR >= 9
#include <internal/pycore_interp.h>
#endif
#if MINOR >= 11
#include <internal/pycore_frame.h>
#endif
#if MINOR >= 14
#include <internal/pycore_debug_offsets.h>
#include <internal/pycore_interpframe_structs.h>
#endif

#define SAY(name, value) printf(".%s = %zu,\n", #name, (size_t)(value))
#define FIELD(name, type, field) SAY(name, offsetof(type, field))
#define PUBLISHED(name, field) FIELD(name, _Py_DebugOffsets, field)

int main(void)
{
#if MINOR >= 13
    PUBLISHED(runtime_interpreters, runtime_state.interpreters_head);
    PUBLISHED(interpreter_next, interpreter_state.next);
    PUBLISHED(interpreter_threads, interpreter_state.threads_head);
    PUBLISHED(thread_next, thread_state.next);
    PUBLISHED(thread_id, thread_state.thread_id);
    PUBLISHED(thread_native_id, thread_state.native_thread_id);
    PUBLISHED(thread_frame, thread_state.current_frame);
    PUBLISHED(frame_previous, interpreter_frame.previous);
    PUBLISHED(frame_code, interpreter_frame.executable);
    PUBLISHED(frame_position, interpreter_frame.instr_ptr);
    PUBLISHED(frame_entry, interpreter_frame.owner);
#if MINOR >= 14
    PUBLISHED(frame_copy, interpreter_frame.tlbc_index);
    PUBLISHED(code_copies, code_object.co_tlbc);
#endif
    PUBLISHED(object_type, pyobject.ob_type);
    PUBLISHED(code_name, code_object.qualname);
    PUBLISHED(code_file, code_object.filename);
    PUBLISHED(code_lines, code_object.linetable);
    PUBLISHED(code_first_line, code_object.firstlineno);
    PUBLISHED(code_bytecode, code_object.co_code_adaptive);
    PUBLISHED(bytes_size, bytes_object.ob_size);
    PUBLISHED(bytes_data, bytes_object.ob_sval);
    PUBLISHED(string_length, unicode_object.length);
    PUBLISHED(string_state, unicode_object.state);
    PUBLISHED(string_data, unicode_object.asciiobject_size);
#else
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_id, PyThreadState, thread_id);
    FIELD(object_type, PyObject, ob_type);
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(bytes_size, PyVarObject, ob_size);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(string_length, PyASCIIObject, length);
    FIELD(string_state, PyASCIIObject, state);
    SAY(string_data, sizeof(PyASCIIObject));
#if MINOR >= 10
    FIELD(code_lines, PyCodeObject, co_linetable);
#else
    FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if MINOR >= 11
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(thread_native_id, PyThreadState, native_thread_id);
    FIELD(thread_frame, PyThreadState, cframe);
    FIELD(call_frame, _PyCFrame, current_frame);
    FIELD(call_previous, _PyCFrame, previous);
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_position, _PyInterpreterFrame, prev_instr);
#if MINOR == 11
    FIELD(frame_entry, _PyInterpreterFrame, is_entry);
#else
    FIELD(frame_entry, _PyInterpreterFrame, owner);
#endif
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
#else
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_position, PyFrameObject, f_lasti);
    FIELD(code_name, PyCodeObject, co_name);
#endif
#endif

    // These follow from the version and the kind of build.
    PyASCIIObject string = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    SAY(string_kind_bit, __builtin_ctz(state));
    SAY(string_state_bits, state >> __builtin_ctz(state));
    SAY(string_wide_extra, sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject));
#if MINOR >= 12
    _Static_assert(offsetof(PyCodeObject, co_linetable) - offsetof(PyCodeObject, co_version) <= 56,
                   "a code object's identity covers its serial number");
#endif
#if MINOR >= 14
    SAY(entry_owner, FRAME_OWNED_BY_INTERPRETER);
#elif MINOR >= 12
    SAY(entry_owner, FRAME_OWNED_BY_CSTACK);
#endif
}
