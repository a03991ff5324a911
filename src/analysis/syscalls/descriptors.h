// The names of running processes' descriptors, for when BPF does not supply them.
//
// We learn of a call some time after it was made, when its descriptor may name something else. So a
// name that is read from /proc holds only from the moment of reading until the next close.
#pragma once

#include "analysis/syscalls/call.h"
#include "base/map.h"
#include "base/vec.h"

struct descriptor {
    char *name; // NULL if it has not been looked up
    u64 since;
};

struct descriptor_table {
    i32 pid;
    VEC(struct descriptor) by_number;
};

// Zero-initialise it.
struct descriptors {
    VEC(struct descriptor_table) tables;
    struct map by_pid;
    u64 lookups;
};

void descriptors_deinit(struct descriptors *all);

// Looks up all that a process has open.
void descriptors_survey(struct descriptors *all, i32 pid);
void descriptors_fork(struct descriptors *all, i32 parent, i32 child, u64 time);
void descriptors_exit(struct descriptors *all, i32 pid);

// Appends a clip for each descriptor among the arguments whose name is known.
void descriptors_enter(struct descriptors *all, const struct call *call, struct buffer *clips);
// Follows what the call did, and appends a clip for a descriptor that it duplicated.
void descriptors_return(struct descriptors *all, const struct call *call, struct buffer *clips);
