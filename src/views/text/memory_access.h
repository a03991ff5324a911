#pragma once

#include "base/buffer.h"

// A sample's data_src in perf's words: "|OP LOAD|LVL L1 hit|SNP None|TLB L1 or L2 hit|LCK No|BLK
// N/A".
void put_memory_access(struct buffer *out, u64 data_source);
