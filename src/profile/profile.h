// The sums of a stream's samples: how much weight fell on each distinct stack, in each context. Its
// size grows with the number of distinct stacks, not of samples.
#pragma once

#include "perfdata/states.h"
#include "profile/access.h"
#include "profile/stacks.h"
#include "stream/filter.h"
#include "stream/forget.h"
#include "stream/recording.h"

enum {
    CONTEXT_FIELDS_MAX = 8
};

// What is known about a sample besides its stack. Only what was asked for is kept; the rest is 0.
struct context {
    const char *comm;
    const char *const *last_comm;           // with the tid: the thread's name at its last sample
    struct image *program;                  // that its process runs, or NULL
    const char *fields[CONTEXT_FIELDS_MAX]; // as text; NULL if its event has no such field
    const struct access *access;
    u32 event;
    i32 pid, tid, cpu;
    frame_id from, to; // the frames at the ends of a branch
    u16 cycles, parallelism;
    u8 prediction; // enum prediction
    bool in_transaction, aborted;
    u8 state; // enum thread_state. Contexts are compared as bytes, so there is no padding
};

enum prediction {
    PREDICTION_UNKNOWN,
    PREDICTED,
    MISPREDICTED
};

enum context_part {
    CONTEXT_COMM = 1 << 0,
    CONTEXT_PID = 1 << 1,
    CONTEXT_TID = 1 << 2,
    CONTEXT_CPU = 1 << 3,
    CONTEXT_BRANCH = 1 << 4, // each branch of a sample counts once, instead of the sample
    CONTEXT_PROGRAM = 1 << 5,
    CONTEXT_ACCESS = 1 << 6, // a sample weighs what its access to memory cost
    CONTEXT_PARALLELISM = 1 << 7,
};

struct weight {
    u64 samples, period;
};

static inline void weight_add(struct weight *sum, struct weight more)
{
    sum->samples += more.samples;
    sum->period += more.period;
}

struct tally {
    u32 context;
    frame_id frame; // of the sampled instruction, which need not be the top of the stack
    stack_id stack; // of frames; EMPTY_STACK if stacks were not asked for
    struct weight weight;
};

typedef VEC(struct tally) tally_vec;

// A sink that is given each selected sample by itself, once the builder has found its tally.
struct tally_sink {
    struct sink sink;
    u32 tally;
    const u32_vec *new_tallies; // in a part, while it is joined: what its tallies have become
};

// Facts about a sample that are kept as text, like fields. No field can have these names.
#define FACT_CMDLINE "@cmdline"
#define FACT_CGROUP "@cgroup"
#define FACT_CGROUP_PATH "@cgroup-path" // with nothing after it; empty if unknown
#define FACT_PROCESS "@process"         // the name of its main thread
#define FACT_LABEL "@="                 // and then the key of a label; empty if it has none
#define FACT_HOST "@host"
#define FACT_TIME "@time"
#define FACT_PARENT "@parent"

struct profile_request {
    unsigned parts;        // enum context_part
    unsigned access_parts; // enum access_part
    unsigned operations;   // PERF_MEM_OP_ bits: other accesses are passed over. 0 for all
    // Tracepoint fields, as FIELD or EVENT.FIELD, or "trace" for a sample's whole text.
    const char *fields[CONTEXT_FIELDS_MAX]; // or one of the FACT_ names
    u64 time_quantum;                       // for FACT_TIME; 0 for the usual
    bool nanoseconds;                       // and whether that has nine decimals in any case
    bool stacks;
    u64 max_stack; // 0 for no limit
    const struct filter *filter;
    const int_vec *parallelisms;           // with that part, the only ones to select; or NULL
    struct tally_sink *then;               // or NULL; not for branches
    struct branch_history *branch_history; // set by branch_history_init(); or NULL
    struct sink *beside;                   // more sinks for the same run, or NULL
};

struct event_total {
    struct weight all, selected; // see filter_covers() and filter_selects()
    double latency;              // of all, with CONTEXT_PARALLELISM: see profile/parallelism.h
};

// Zero-initialise it.
struct profile {
    struct stream *stream;
    struct recording *recording; // of that; NULL for a live one
    const struct header *header;
    struct frames *frames;  // resolved
    struct handover *names; // owned; has the frames once the stream has forgotten them, or NULL
    struct stacks stacks;
    struct interner contexts, texts, accesses;
    struct arena last_comms;
    tally_vec tallies;
    VEC(struct event_total) totals; // for each event
    frame_id truncated;             // the frame at the root of every stack that was cut short
    frame_id marks[STATE_COUNT];    // of state_mark(), or NO_ID
};

// For a caller that fills in the tallies itself.
void profile_init(struct profile *profile, struct stream *stream);
// Runs the stream, which must outlive the profile.
MUST_CHECK struct error *profile_load(struct profile *profile, struct stream *stream,
                                      const struct profile_request *request);
void profile_deinit(struct profile *profile);

// Makes the name, the fields and the access of another profile's context this one's own.
void profile_adopt_context(struct profile *profile, struct context *context);

static inline const struct context *profile_context(const struct profile *profile, u32 id)
{
    return (const struct context *)interned(&profile->contexts, id);
}

static inline const struct access *profile_intern_access(struct profile *profile,
                                                         const struct access *access)
{
    u32 id = intern_bytes(&profile->accesses, access, sizeof *access);
    return (const struct access *)interned(&profile->accesses, id);
}
