// Records: what the kernel puts in its rings and a recording holds in its data.
//
// Decoding copies nothing, so what it yields points into the record.
#pragma once

#include "base/block.h"
#include "base/build_id.h"
#include "base/error.h"
#include "perfdata/header.h"

struct record {
    u32 type; // 0 after the last one
    u16 misc;
    u16 size;
    const u8 *data; // from its perf_event_header on
    struct block *block;
};

// Where records come from: a file, or the kernel. A record is valid until the next call unless its
// block is held.
struct record_source {
    struct error *(*next)(struct record_source *source, struct record *record);
};

static inline struct record record_at(const u8 *data, struct block *block, bool swap)
{
    struct bytes head = {data, sizeof(struct perf_event_header), swap, false};
    u32 type = get_u32(&head);
    u16 misc = get_u16(&head), size = get_u16(&head);
    return (struct record){type, misc, size, data, block};
}

static inline struct bytes record_body(const struct header *header, const struct record *record)
{
    size_t skipped = sizeof(struct perf_event_header);
    return (struct bytes){record->data + skipped, record->size - skipped, header->swap, false};
}

// PERF_RECORD_MMAP and PERF_RECORD_MMAP2.
struct mapping_record {
    i32 pid, tid;
    u64 start, size, offset;
    u32 major, minor;
    u64 inode;      // these three are 0 when there is a build id instead
    u32 generation; // of the inode
    u32 edition;    // of its contents: what stethos puts in the unused half of that field
    struct build_id build_id;
    u32 protection, flags;
    const char *path;
};

// Writes into a PERF_RECORD_MMAP2 that has no build id, and that the kernel here made.
void mapping_store_edition(u8 *record, u32 edition);

// PERF_RECORD_COMM.
struct comm_record {
    i32 pid, tid;
    const char *comm;
};

// PERF_RECORD_FORK and PERF_RECORD_EXIT.
struct task_record {
    i32 pid, parent_pid, tid, parent_tid;
    u64 time;
};

// PERF_RECORD_KSYMBOL: code that the kernel made at run time, such as a BPF program.
struct ksymbol_record {
    u64 start;
    u32 size;
    bool removed;
    const char *name;
};

// Each returns false if the record is too short.
MUST_CHECK bool decode_mapping(const struct header *header, const struct record *record,
                               struct mapping_record *mapping);
MUST_CHECK bool decode_comm(const struct header *header, const struct record *record,
                            struct comm_record *comm);
MUST_CHECK bool decode_task(const struct header *header, const struct record *record,
                            struct task_record *task);
MUST_CHECK bool decode_ksymbol(const struct header *header, const struct record *record,
                               struct ksymbol_record *ksymbol);
// The count in PERF_RECORD_LOST or PERF_RECORD_LOST_SAMPLES.
u64 decode_lost(const struct header *header, const struct record *record);

// To make a record, put its body between these two. `start` is what record_begin() returned.
size_t record_begin(struct buffer *out, u32 type, u16 misc);
void record_end(struct buffer *out, size_t start);

// The bodies of records that describe what existed before recording began.
void encode_mapping(struct buffer *out, size_t start, const struct mapping_record *mapping);
void encode_comm(struct buffer *out, size_t start, const struct comm_record *comm);
void encode_ksymbol(struct buffer *out, size_t start, const struct ksymbol_record *ksymbol);
