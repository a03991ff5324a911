// Tracepoint formats: what the bytes of a raw sample mean, and how the kernel would print them.
//
// A recorder loads formats from tracefs and stores them as perf.data's tracing data; a reader
// parses them back. Neither formats nor samples are trusted. Whatever takes a const pointer may be
// called from any thread.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"

enum trace_field_kind {
    TRACE_INTEGER,
    TRACE_STRING,
    TRACE_ARRAY, // of integers; anything else is an array of bytes
};

enum trace_field_place {
    TRACE_FIXED,    // `size` bytes at `offset`; the rest of the sample if `size` is 0
    TRACE_DATA_LOC, // those bytes hold a length, and an offset from the start of the sample
    TRACE_REL_LOC,  // the same, with an offset from their own end
};

struct trace_field {
    const char *name;
    const char *type; // "pid_t", "char[16]", "__data_loc char[]"
    enum trace_field_kind kind;
    enum trace_field_place place;
    u32 offset, size;
    u8 element_size; // 1, 2, 4 or 8
    bool is_signed, is_pointer;
    bool is_common; // one of those that start every tracepoint, such as common_pid
    bool swap;      // in the other byte order
};

struct tracepoint {
    u64 id;           // the `config` of its perf_event_attr
    const char *name; // "sched:sched_switch"
    const char *text; // its format file
    const struct trace_field *fields;
    size_t field_count;
    const struct print_format *print; // NULL if its print format needs the kernel to run it
    const struct tracepoints *set;
};

// Zero-initialise a set, and do not move it afterwards.
struct tracepoints {
    VEC(const struct tracepoint *) all;
    u8 long_size;  // of the kernel they came from
    u32 page_size; // of that kernel, in a set that was parsed
    bool swap;
    struct map by_id;
    VEC(const char *) strings; // the kernel's constant strings, which samples hold by address
    struct map string_at;
    struct arena arena;
};

void tracepoints_deinit(struct tracepoints *set);

// Adds the tracepoint "system:name" from the directory `tracefs`. `loaded` may be NULL.
MUST_CHECK struct error *tracepoints_load(struct tracepoints *set, const char *tracefs,
                                          const char *name, const struct tracepoint **loaded);
// Adds those of `ids` that the set lacks. This searches all of tracefs: use names where known.
MUST_CHECK struct error *tracepoints_load_ids(struct tracepoints *set, const char *tracefs,
                                              const u64 *ids, size_t count);
// Appends the tracing data for a set that was loaded from `tracefs`. The record that carries it in
// a pipe needs it padded to 8 bytes.
MUST_CHECK struct error *tracepoints_serialise(const struct tracepoints *set, const char *tracefs,
                                               struct buffer *out);
// Adds the formats in tracing data, which is copied. Those before any damage are kept.
MUST_CHECK struct error *tracepoints_parse(struct tracepoints *set, const void *data, size_t size);

// These return NULL if there is none.
const struct tracepoint *tracepoints_find(const struct tracepoints *set, u64 id);
const struct trace_field *tracepoint_field(const struct tracepoint *tracepoint, const char *name);

// A field's contents within a sample's raw data: empty and overrun if they are not all there. A
// string stops before its NUL, and may have none.
struct bytes trace_field_bytes(const struct trace_field *field, struct bytes raw);
// Takes the next integer from those contents, sign-extended if the field is signed.
u64 trace_field_next(const struct trace_field *field, struct bytes *contents);

// Names kernel functions. `find` returns NULL, or a name and the address at which it starts.
struct kernel_namer {
    const char *(*find)(void *context, u64 address, u64 *start);
    void *context;
};

// Appends a sample's text as `perf script` shows it: "family=AF_INET protocol=IPPROTO_TCP …".
// Strings are copied as they are, so escape the result before showing it. `namer` may be NULL.
void put_tracepoint(struct buffer *out, const struct tracepoint *tracepoint, struct bytes raw,
                    const struct kernel_namer *namer);
// Appends one field as `perf report --sort FIELD` shows it: as in that text, where the text has
// "FIELD=", and otherwise by its type.
void put_trace_field(struct buffer *out, const struct tracepoint *tracepoint,
                     const struct trace_field *field, struct bytes raw,
                     const struct kernel_namer *namer);
// The same, as `perf data convert` has it: by the conversion that prints just that field, if any.
void put_bare_trace_field(struct buffer *out, const struct tracepoint *tracepoint,
                          const struct trace_field *field, struct bytes raw,
                          const struct kernel_namer *namer);
