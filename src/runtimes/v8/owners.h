// Finds the function that some bytecode belongs to, when its frame's closure has moved. Bytecode
// does not point to its function, so this goes through all functions of the isolates' scripts.
#pragma once

#include "runtimes/v8/heap.h"

// Zero-initialise it.
struct v8_owners {
    struct map by_bytecode; // an index in `functions`
    u64_vec functions;
    u64 next_search; // searching gets a tenth of the time
};

void v8_owners_deinit(struct v8_owners *owners);

// Where an isolate keeps its list of scripts, given what may be its root register; or 0.
u64 v8_find_script_list(struct v8_heap *heap, u64 roots);
// The SharedFunctionInfo, or 0.
u64 v8_find_owner(struct v8_owners *owners, struct v8_heap *heap, u64 script_list, u64 bytecode);
