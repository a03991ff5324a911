// Every thread of a recording under the one that started it: report --tasks.
#pragma once

#include "stream/sink.h"
#include "views/output.h"

struct relative {
    i32 pid, tid;
    const char *comm; // its last; valid while the recording is open
    u32 parent, first_child, last_child, next_sibling;
    u32 depth;
};

// Zero-initialise one.
struct family {
    VEC(struct relative) members; // the first stands for the parent of those that have none
    struct map by_tid;            // the latest to have that id
};

MUST_CHECK struct error *family_read(struct family *family, struct stream *stream);
void family_deinit(struct family *family);

void print_family(struct output *out, const struct family *family);
