// Recordings as the tables that docs/sql.md describes. Zero-initialise it.
//
//     struct profile_request request = sql_tables_request(&tables);
//     TRY(profile_load(&tables.profile, stream, &request)); // and any merges
//     sql_tables_finish(&tables);
#pragma once

#include "analysis/sql/relation.h"
#include "profile/profile.h"

struct sql_sample {
    u64 time, period;
    u32 tally, task;
    i32 cpu;
    bool has_time;
};

// A thread, for as long as it has one name.
struct sql_task {
    const char *comm;
    u32 process;
    i32 tid;
};

struct sql_process {
    const char *recording, *host, *comm, *program, *cmdline, *cgroup;
    i32 pid;
    u64 first_time, last_time;
};

// What the samples of one tally have in common.
struct sql_tally {
    const char *event, *state, *function, *binary;
    u32 stack; // a row of `stacks`
};

struct sql_frame {
    u32 stack, depth, site;
};

struct sql_site {
    const char *function, *binary, *file;
    u32 line;
    bool is_inlined, is_kernel;
};

struct sql_stack {
    stack_id id; // in the profile
    const char *folded;
};

// The samples of one tracepoint.
struct sql_trace {
    struct relation relation;
    const char *event;
    size_t field_count;
    u32_vec samples;
    VEC(struct sql_value) fields; // `field_count` for each sample
};

struct sql_tables {
    struct tally_sink then;
    struct profile profile;
    bool has_cmdlines;      // set it to keep them: they may hold secrets
    relation_vec relations; // from sql_tables_finish() on

    // The rest is private.
    struct relation fixed[4];
    struct interner texts;
    VEC(struct sql_sample) samples;
    VEC(struct sql_task) tasks;
    VEC(struct sql_process) processes;
    VEC(struct sql_tally) tallies;
    VEC(struct sql_frame) frames;
    VEC(struct sql_site) sites;
    VEC(struct sql_stack) stacks;
    VEC(struct sql_trace *) traces;

    // Of the recording that is being loaded.
    struct stream *stream;
    u32 first_tally;
    struct map task_by_tid, process_by_pid, trace_by_event;
    struct buffer scratch;
};

// What `tables->profile` must be loaded with. A filter may be added.
struct profile_request sql_tables_request(struct sql_tables *tables);
void sql_tables_finish(struct sql_tables *tables);
void sql_tables_deinit(struct sql_tables *tables);
