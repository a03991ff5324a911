// The stream's side of runtimes/reader.h: finds the runtimes in a live session's processes, and has
// their readers add to its walks.
//
//     runtimes_begin_walk(process, walker, sample, copy, thread_name);
//     enum walk_end end = walk_stack(walker, arch, space, sample, steps);
//     end = runtimes_end_walk(process, walker, steps, end);
#pragma once

#include "runtimes/reader.h"
#include "symbols/language_table.h"
#include "unwind/walk.h"

struct target;

enum {
    READERS_MAX = 8
};

// Fill in the first part and zero the rest. It must outlast its processes.
struct runtimes {
    const struct runtime_reader *const *readers; // NULL ends them
    struct language_table *table;
    struct frames *frames;
    struct images *images;
    struct sampler *sampler; // or NULL
    const struct rings *rings;
    const struct counters *counters;
    u64 round; // see struct runtime_walk

    void *shared[READERS_MAX];
    u64 lag_max, lag_wanted_at; // see runtimes_lag_max()
    struct walk_guide guide;
    struct runtime_walk walk;
    u32_vec step_by_native;
    size_t first_step;
    step_vec natives;
};

void runtimes_deinit(struct runtimes *runtimes);

// Whether a file of this base name is one of the reader's.
bool reader_owns_file(const struct runtime_reader *reader, const char *name);
// How many nanoseconds a round may take, for the readers that have had work of late; 0 if any.
u64 runtimes_lag_max(struct runtimes *runtimes);

// Call it before the events start. See `expect` in struct runtime_reader.
void runtimes_expect(const struct runtimes *runtimes, const struct target *target,
                     char *const *command);

// ---- What becomes of a process. `slot` is where it keeps its runtime, which is NULL at first.

// Call it after `mapping`, which is a file's, has entered `space`.
void runtimes_see_mapping(struct runtimes *runtimes, struct runtime_process **slot, i32 pid,
                          struct space *space, const struct mapping *mapping);
// Looks for a runtime in a program whose name does not give it away. This opens the file.
void runtimes_see_program(struct runtimes *runtimes, struct runtime_process **slot, i32 pid,
                          struct space *space, struct image *program);
// The runtime of a child that was forked.
struct runtime_process *runtimes_fork(const struct runtime_process *parent, i32 pid,
                                      struct space *space);
// Ends it, at an exit or an exec, and empties the slot.
void runtimes_drop(struct runtime_process **slot);

// Starts a process that is not found by its mappings, as tests and fuzzers need. `process` has the
// reader, the memory and what else that reader looks at.
struct runtime_process *runtimes_adopt(struct runtimes *runtimes,
                                       const struct runtime_process *process);

// ---- Walks

// False if its reader is not attached, and has no part in this walk.
bool runtimes_begin_walk(struct runtime_process *process, struct walker *walker,
                         const struct sample *sample, const struct stack_copy *copy,
                         const char *thread_name);
// Puts the language's frames among the steps of that walk, and returns how it has really ended.
enum walk_end runtimes_end_walk(struct runtime_process *process, struct walker *walker,
                                step_vec *steps, enum walk_end end);
