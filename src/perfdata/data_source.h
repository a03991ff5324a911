// A sample's data_src in perf's words.
#pragma once

#include "base/buffer.h"

// "|OP LOAD|LVL L1 hit|SNP None|TLB L1 or L2 hit|LCK No|BLK  N/A"
void put_memory_access(struct buffer *out, u64 data_source);

// Its parts.
void put_memory_operation(struct buffer *out, u64 data_source);
void put_memory_level(struct buffer *out, u64 data_source);
void put_memory_snoop(struct buffer *out, u64 data_source);
void put_memory_tlb(struct buffer *out, u64 data_source);
void put_memory_lock(struct buffer *out, u64 data_source);
void put_memory_blocked(struct buffer *out, u64 data_source);
