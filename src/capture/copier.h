// Copies stacks of any size. The kernel copies at most 64 KB into a sample. For an event that is
// opened with a sample_stack_user of 0, the sampler's BPF program copies all that the thread is
// using, and the drain puts its pieces together. The functions here pass what the unwinder learns
// back to that program, so that later copies hold what a walk needs, and little else.
#pragma once

#include "base/map.h"
#include "capture/pieces.h"

// Zero-initialise it.
struct copier {
    struct sampler_state *state; // NULL if the kernel does the copying
    struct copier_tables tables;
    struct map bridged; // see copier_bridge_gap()

    // For copier_plan_word().
    struct stack_plan *draft;
    u32_vec returns; // the depths of its return addresses
    u32 plans_given;
};

// Whether an event that was opened leaves the copying of its stacks to us.
static inline bool attr_needs_copier(const struct perf_event_attr *attr)
{
    return attr->sample_type & PERF_SAMPLE_STACK_USER && attr->sample_stack_user == 0;
}

void copier_deinit(struct copier *copier);

// Tells the program how much of a copy was needed: up to the address `root`, or more than all of it
// if that is 0. So a stack that lies in a larger mapping, as Go's do, stops costing all of that.
void copier_learn(struct copier *copier, const struct stack_copy *copy, u64 root);

// The same for the stack that the copy's links led to.
void copier_learn_linked_root(struct copier *copier, const struct stack_copy *copy, u64 root);
// Tells it that in this process, a frame with that return address leads to another stack.
void copier_learn_link(struct copier *copier, const struct stack_copy *copy, enum link_marker kind,
                       u64 return_address);

// Makes a plan for a thread's copies (sampler/bpf_plans.h) of the words that the walk of one has
// read, from the root inwards. `value` is a word's low half. The plan is used if it saves enough.
void copier_plan_word(struct copier *copier, process_addr address, u32 value,
                      bool is_return_address);
// Call it for each large copy that is walked, also if it gave no words.
void copier_finish_plan(struct copier *copier, const struct stack_copy *copy);

// For recorders without BPF. The kernel's copy stops at the first page that is not in memory, such
// as one in the middle of an array that is never filled. Reading the pages from `gap` to `end` maps
// them to the shared page of zeros, and later copies pass over them.
void copier_bridge_gap(struct copier *copier, pid_t tid, u64 gap, u64 end);
