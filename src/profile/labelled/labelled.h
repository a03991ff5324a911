// Profiles that outlive their machine: stacks of names, summed over intervals of the wall clock and
// labelled with where they ran. The agent makes one every few seconds, stores and back ends keep
// them, and a query gives one back.
//
//     stream ─ collect.h ─┐                    ┌─ destination.h: a store, a back end
//                         ├─ labelled profile ─┼─ encoding.h: bytes
//     query.h ────────────┘                    └─ replay.h: a recording, for any command
//
// It refers to no file and no process. Everything in it is interned, and ids count from 0.
#pragma once

#include "perfdata/states.h"
#include "profile/profile.h"
#include "stream/summary.h"

enum {
    LABEL_KEY_MAX = 64,     // bytes
    LABEL_VALUE_MAX = 2048, // longer ones are cut
    LABELS_MAX = 24,        // in a set
};

struct profile_label {
    const char *key, *value;
};

// What kind of code a frame is in. Stores and back ends hold these numbers.
enum frame_origin {
    ORIGIN_NATIVE,
    ORIGIN_KERNEL,
    ORIGIN_JIT,
    ORIGIN_MARK,   // no code, but a remark such as "[truncated]"
    ORIGIN_PYTHON, // these are in the order of enum language
    ORIGIN_JAVA,
    ORIGIN_JAVASCRIPT,
    ORIGIN_COUNT,
};

// One call. The first four are ids of texts, which are empty if unknown.
struct labelled_frame {
    u32 function; // as people read it
    u32 file;
    u32 binary;   // its short name: "libc.so.6"
    u32 build_id; // in hex
    u32 line;     // or 0
    u16 origin;   // enum frame_origin
    u16 inlined;  // 1 if it was inlined into its caller
};

struct labelled_event {
    u32 name;     // a text: "cpu-clock", "offcpu-time"
    u16 state;    // enum thread_state; STATE_NONE unless waiting was recorded too
    u16 is_clock; // 1 if its periods are nanoseconds
};

// What a process did with one stack in one interval.
struct labelled_row {
    u32 interval, event, labels;
    u32 thread;     // a text: its name
    i32 pid;        // 0 if it is unknown, or several were added up
    stack_id stack; // of frames; never empty. A wait has no "[sleeping]" on top: its event says so
    struct weight weight;
};

// What is known to be missing.
struct labelled_losses {
    u64 samples;           // that the kernel could not deliver
    u64 profiles;          // earlier ones of the same sender that were dropped, for want of room
    struct weight dropped; // the sum of their rows
};

struct labelled_interval {
    u64 start, end; // in nanoseconds since 1970; `end` is not within it
    // Together these identify it, however often it is sent. Both are 0 in a sum of several.
    u64 sender;   // random, for each run of an agent
    u64 sequence; // from 1
    struct labelled_losses losses;
};

// Zero-initialise it.
struct labelled_profile {
    struct interner texts, frames, events, label_sets;
    struct stacks stacks;
    VEC(struct labelled_interval) intervals;
    VEC(struct labelled_row) rows; // in any order; several may differ only in their weights
    bool is_damaged; // in an answer: its source lacks profiles that it once had, and has warned
};

void labelled_deinit(struct labelled_profile *profile);

static inline u32 labelled_add_text(struct labelled_profile *profile, const char *text)
{
    return intern(&profile->texts, text);
}

static inline u32 labelled_add_frame(struct labelled_profile *profile, struct labelled_frame frame)
{
    return intern_bytes(&profile->frames, &frame, sizeof frame);
}

static inline u32 labelled_add_event(struct labelled_profile *profile, struct labelled_event event)
{
    return intern_bytes(&profile->events, &event, sizeof event);
}

// At most LABELS_MAX, in any order. Of two with one key the later counts, and one whose value is
// empty or NULL is left out.
u32 labelled_add_labels(struct labelled_profile *profile, const struct profile_label *labels,
                        size_t count);

static inline const char *labelled_text(const struct labelled_profile *profile, u32 id)
{
    return interned(&profile->texts, id);
}

static inline const struct labelled_frame *labelled_frame(const struct labelled_profile *profile,
                                                          u32 id)
{
    return (const struct labelled_frame *)interned(&profile->frames, id);
}

static inline const struct labelled_event *labelled_event(const struct labelled_profile *profile,
                                                          u32 id)
{
    return (const struct labelled_event *)interned(&profile->events, id);
}

// Lists a set, sorted by key, and returns how many it has.
size_t labelled_labels(const struct labelled_profile *profile, u32 set,
                       struct profile_label labels[LABELS_MAX]);
// The value of a label in a set, or "".
const char *labelled_value(const struct labelled_profile *profile, u32 set, const char *key);

// The sum of all rows, of whatever events.
struct weight labelled_total(const struct labelled_profile *profile);
void labelled_losses_add(struct labelled_losses *sum, struct labelled_losses more);

// Whether it could be a label's key: a letter, then letters, digits and underscores.
bool is_label_key(const char *text);

// ---- From one profile to another

// Copies rows with only what they refer to. Set the first two fields and zero the rest. `from` may
// grow in between.
struct labelled_copier {
    struct labelled_profile *to;
    const struct labelled_profile *from;

    u32_vec texts, frames, stacks, label_sets, pending;
};

// The row with the ids of `to`, but for its `interval`. It is not added.
struct labelled_row labelled_copy_row(struct labelled_copier *copier, struct labelled_row row);
void labelled_copier_deinit(struct labelled_copier *copier);

// Appends all intervals and rows of `from`.
void labelled_append(struct labelled_profile *to, const struct labelled_profile *from);
// Sorts the rows by their fields in turn, and adds up those that differ only in weight.
void labelled_compact(struct labelled_profile *profile);
