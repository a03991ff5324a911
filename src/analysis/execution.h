// How often each instruction of one binary ran, for the compilers that optimise by it.
//
// Branch records give true counts, in proportion: all that lies between two taken branches ran
// once. Without them, a basic block's count is estimated as its samples for each instruction.
#pragma once

#include "arch/decoder.h"
#include "stream/filter.h"

// A transfer of control that branch records saw. An end outside the binary is 0.
struct jump {
    link_addr from, to;
    u64 count, mispredicted;
};

struct counted_instruction {
    link_addr address;
    link_addr target; // of a direct jump or call, or 0
    enum flow flow;
    bool starts_block;
    u64 samples;
    u64 runs;
    u64 falls_in; // of those, how many came straight from the one before; by branch records only
};

struct counted_function {
    struct symbol symbol;
    VEC(struct counted_instruction) instructions;
};

// Zero-initialise it.
struct execution {
    char *event; // whose samples count: one with branch records, or else of CPU time
    u64 all_samples;
    bool by_branches;

    // These are set when it is finished.
    struct image *image;                    // which has its file
    u64 samples;                            // taken in that
    u64 of_other_builds;                    // and in others that had its path
    VEC(struct counted_function) functions; // those that ran, by address
    VEC(struct jump) jumps;                 // by origin

    // The rest is private.
    VEC(struct seen_binary) binaries;
    struct interner sightings;
    VEC(struct sighting_count) counts;
};

// Runs a stream, which must outlive the execution. Recordings of the same build add up.
MUST_CHECK struct error *execution_add(struct execution *execution, struct stream *stream,
                                       const struct filter *filter);
// Chooses the busiest program, or the busiest library if no program was sampled, and counts its
// instructions.
MUST_CHECK struct error *execution_finish(struct execution *execution);
void execution_deinit(struct execution *execution);
