// Stacks of names with weights: what folded text says and a flame graph shows. Zero-initialise it.
#pragma once

#include "base/slice.h"
#include "profile/profile.h"

#define FOLDED_WEIGHT_MAX UINT64_C(1000000000000000000) // of all stacks together
#define NO_TIME UINT64_MAX

enum code_kind {
    CODE_USER,
    CODE_INLINED,
    CODE_KERNEL,
    CODE_JIT,
    CODE_TASK,
    CODE_UNKNOWN,
    CODE_WAKER,
    CODE_PYTHON, // these are in the order of enum language
    CODE_JAVA,
    CODE_JAVASCRIPT,
    CODE_SLEEPING, // these two are no code, but marks on top of a stack that waits
    CODE_RUNNABLE,
};

static inline bool code_is_language(enum code_kind kind)
{
    return kind >= CODE_PYTHON && kind <= CODE_JAVASCRIPT;
}

enum code_kind code_kind_of(const struct profile *profile, const struct frame *frame, bool inlined);

struct folded_node {
    struct weight self;
    u64 base; // its own weight in the profile that this one is compared with
    u8 kind;  // enum code_kind, as first seen
};

struct folded_sample {
    u32 node;
    u64 time;
    struct weight weight;
};

// The marks and details to add to names.
struct folded_labels {
    bool pid, tid;    // "comm-PID", "comm-PID/TID"
    bool kernel, jit; // "name_[k]", "name_[j]"
    bool addresses;   // "[libc.so.6 <7a3b0>]"
    bool lines;       // "name:file.c:12"
};

struct folded {
    // Set these before it is filled.
    struct folded_labels labels;
    bool keeps_order;

    struct interner names;
    struct stacks stacks;              // of names
    VEC(struct folded_node) nodes;     // one for each node of `stacks`
    VEC(struct folded_sample) samples; // if it keeps their order
    struct weight whole;
    u64 whole_base;

    char *event;          // or NULL
    bool in_nanoseconds;  // the periods are
    bool had_nanoseconds; // before bare counts were added to them
    bool bare_counts;     // how many samples make up a period is not known
    bool has_base;
    u32 decimals; // periods and bases count tenths, hundredths and so on
};

void folded_deinit(struct folded *folded);

// ---- Names

// These add what `labels` asks for to the name in the buffer. An id that is not known is -1.
u32 folded_intern_call(struct folded *folded, struct buffer *name, enum code_kind kind);
u32 folded_intern_thread(struct folded *folded, struct buffer *name, i32 pid, i32 tid);

// What a mark such as "_[k]", or the name itself, says about it.
enum code_kind kind_of_name(struct slice name);
struct slice without_mark(struct slice name);
// "Ljava/io/File;::exists" is a method of java/io/File, and loses its L.
struct slice without_java_prefix(struct slice name, enum code_kind kind);

static inline const char *folded_name(const struct folded *folded, u32 node)
{
    return interned(&folded->names, folded->stacks.nodes.items[node].top);
}

// ---- Filling

u32 folded_push(struct folded *folded, stack_id stack, u32 name, enum code_kind kind);
void folded_add(struct folded *folded, struct folded_sample sample);
void folded_add_base(struct folded *folded, u32 node, u64 weight);

struct folded_call {
    u32 name;
    enum code_kind kind;
};

// The last stack that was pushed. The next mostly starts alike, and that part needs no looking up.
struct folded_path {
    VEC(struct stack_node) nodes; // `caller` holds each node's own id
};

// The node of `call` on the first `depth` calls of the path.
static inline u32 folded_extend_path(struct folded *folded, struct folded_path *path, size_t depth,
                                     struct folded_call call)
{
    if (depth >= path->nodes.count || path->nodes.items[depth].top != call.name) {
        u32 caller = depth ? path->nodes.items[depth - 1].caller : EMPTY_STACK;
        path->nodes.count = depth;
        vec_push(&path->nodes,
                 (struct stack_node){folded_push(folded, caller, call.name, call.kind), call.name});
    }
    return path->nodes.items[depth].caller;
}

// Folds the samples of one event, each under the name of its thread: the event called `wanted`, or
// else the first that has any. The profile must have comms.
MUST_CHECK struct error *folded_from_profile(struct folded *folded, const struct profile *profile,
                                             const char *wanted);
// To keep their order, load the profile with the sink of `{{.sink.records = keep_sample}, folded}`.
struct sample_keeper {
    struct tally_sink then;
    struct folded *folded;
};

struct error *keep_sample(struct sink *sink, const struct moment *moment, size_t count);

// "cycles" picks "cycles:u", but "sched" does not pick "sched:sched_switch".
bool event_is_called(const char *name, const char *wanted);
void warn_of_other_events(struct notes *notes, const char *shown, const char *others);

// ---- Weights

// The weight of a count of 1.
u64 folded_unit(const struct folded *folded);
// Raises `decimals`, as far as leaves room for a further `count`.
void folded_refine(struct folded *folded, u32 decimals, u64 count);
// A weight as the count that it stands for: "1234.5", or `grouped`, "1,234.5".
void put_folded_count(struct buffer *out, const struct folded *folded, u64 weight, bool grouped);
// Folded text does not say what it counts. False if its counts are too large to be of samples.
bool folded_may_count_samples(const struct folded *folded);
// Scales the baseline to the same total as the rest, and rounds each count down.
void folded_normalise_base(struct folded *folded);

// ---- Rearranging

struct refolding {
    bool reversed;  // leaves become roots
    bool strip_hex; // "0x7f3a" becomes "0x..."
    bool as_base;
};

// Adds the stacks of `from`, whose unit may change. Fails if the weights would be too great.
MUST_CHECK struct error *folded_merge(struct folded *to, struct folded *from, struct refolding how);

// The nodes in depth-first order, callees sorted by name.
void folded_order(const struct folded *folded, u32_vec *order);

// A node has two places in sorted text: where its own line is, and where those of its callees are.
#define PLACE_OF_CALLEES 1
// Each is twice a node, plus that bit. `labels` has the text of each name.
void folded_order_as_text(const struct folded *folded, char *const *labels, u32_vec *places);
