// Programs that want huge pages copy their code to other memory at the same address. /proc then
// shows no file there, but the file's other mappings say where it was loaded.
#pragma once

#include "base/vec.h"
#include "perfdata/record.h"

typedef VEC(struct mapping_record) mapping_record_vec;

// `all` are a running process's mappings, in order. If the one at `index` stands in for a file's
// code, this gives the mapping that it replaced.
MUST_CHECK bool find_moved_text(const mapping_record_vec *all, size_t index,
                                struct mapping_record *text);
