// Recordings as OProfile sees them: sample counts by application, image, symbol and address, in a
// column for each event and, if they were kept apart, each thread and CPU.
//
// Several recordings may go into one set of samples, so it holds names and not frames.
#pragma once

#include "analysis/oprofile/spec.h"
#include "profile/profile.h"

enum {
    OP_COLUMNS_MAX = 4096,
    OP_ALL = -1, // for a task or a CPU that a column does not tell apart
};

// operf stores its command line with these words spelt out, for the reports to find.
#define OP_SEPARATE_THREAD "--separate-thread"
#define OP_SEPARATE_CPU "--separate-cpu"
#define OP_VMLINUX "--vmlinux="

#define OP_NO_MASK "0x00"

enum op_merge {
    MERGE_LIBRARIES = 1 << 0, // each image is an application of its own
    MERGE_CPUS = 1 << 1,
    MERGE_THREADS = 1 << 2,
    MERGE_PROCESSES = 1 << 3,
    MERGE_MASKS = 1 << 4,
};

enum op_demangling {
    DEMANGLE_NORMAL, // with parameters
    DEMANGLE_SMART,  // without
    DEMANGLE_NONE,
};

struct op_request {
    string_vec symbols, symbols_out; // globs
    unsigned merge;                  // enum op_merge
    enum op_demangling demangling;
    bool own_code_only; // nothing of libraries or the kernel
    bool lines, arcs;
};

struct op_event {
    const char *name, *mask;
    const char *description;
    u64 count;  // between samples; 0 if it was sampled at a frequency
    u64 period; // of all its samples
    u64 samples;
};

struct op_column {
    i32 tgid, tid, cpu;
    u32 event;
};

// Texts are ids in the set of samples; 0 is "".
struct op_place {
    u32 application, image; // paths
    u32 symbol;             // an index
    u64 address;
    u32 file, line;
};

struct op_symbol {
    const char *name;
    u32 image;
    u32 file, line; // where it starts
    u64 address, size;
    struct frames *frames; // of the first recording that had it, while that is open
    u32 function;          // there; NO_ID for the rest of an image, which has no symbols
};

struct op_count {
    struct op_place place;
    u32 column;
    u64 samples;
};

typedef VEC(struct op_count) op_count_vec;

// Fill in the first two fields and zero the rest.
struct op_samples {
    const struct op_request *request;
    const struct op_spec *spec;

    const char *processor, *machine;
    double megahertz; // 0 if unknown
    VEC(struct op_event) events;
    VEC(struct op_column) columns; // in order, once finished
    u64_vec totals;                // for each column
    VEC(struct op_symbol) symbols;
    op_count_vec counts;
    // The samples whose stacks had a call. `symbol` is the one end, and `address` the other's
    // index.
    op_count_vec callers, callees;
    VEC(struct image *) image_of_file; // by text, while its recording is open
    struct interner texts;

    struct interner column_keys, symbol_keys; // private
};

// Reads a recording to its end.
MUST_CHECK struct error *op_samples_add(struct op_samples *op_samples, struct recording *recording);
// Orders the columns and totals them. Nothing can be added afterwards.
MUST_CHECK struct error *op_samples_finish(struct op_samples *op_samples);
void op_samples_deinit(struct op_samples *op_samples);

static inline const char *op_samples_text(const struct op_samples *op_samples, u32 id)
{
    return interned(&op_samples->texts, id);
}

// For samples.c, from origin.c: how a recording was made.
struct op_origin {
    bool by_thread, by_cpu;
};

struct op_origin op_samples_read_origin(struct op_samples *op_samples, struct recording *recording);
// The index of an event, or NO_ID if the specification leaves it out.
u32 op_samples_intern_event(struct op_samples *op_samples, const char *name,
                            const struct perf_event_attr *attr);
