// Every thread of a recording under the one that started it: report --tasks.
#pragma once

#include "stream/sink.h"

enum {
    TASK_TREE_ROOT = 0 // which is nobody's child or sibling, so it also ends those lists
};

struct task_mapping {
    u64 start, end, offset, inode;
    struct build_id build_id;
    u32 protection, flags;
    const char *path;
};

struct task_node {
    i32 pid, tid;
    const char *comm; // its last; valid while the recording is open
    u32 parent, first_child, last_child, next_sibling;
    u32 depth;
    VEC(struct task_mapping) mappings; // of a process since its exec, in order; if they are kept
};

// Zero-initialise one.
struct task_tree {
    bool keeps_mappings;
    struct interner paths;
    VEC(struct task_node) members; // the first stands for the parent of those that have none
    struct map by_tid;             // the latest to have that id
};

MUST_CHECK struct error *task_tree_read(struct task_tree *task_tree, struct stream *stream);
void task_tree_deinit(struct task_tree *task_tree);
