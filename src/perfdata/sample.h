// A sample's fields, which its event's sample_type chooses. The kernel's other records end with a
// few of the same fields, and decode to a sample that has only those.
#pragma once

#include "perfdata/record.h"

struct registers {
    u64 abi; // PERF_SAMPLE_REGS_ABI_NONE if there are none, as in a kernel thread
    u64 mask;
    struct bytes values; // a u64 for each bit of the mask
};

struct sample {
    const struct recorded_event *event;
    process_addr ip, address;
    u64 time, id, period;
    i32 pid, tid, cpu; // -1 when not recorded
    u16 misc;

    struct bytes counts;   // laid out by the event's read_format
    struct bytes chain;    // u64 addresses and PERF_CONTEXT_ markers, innermost first
    struct bytes raw;      // a tracepoint's fields
    struct bytes branches; // struct perf_branch_entry, newest first
    struct registers user, interrupt;
    struct bytes stack; // the part of the user stack that was copied

    // Offsets in the record, for rewriting it: the chain with its count, and the user registers
    // together with the stack.
    u16 chain_start, chain_end, user_start, user_end;

    u64 weight, data_source, physical_address, cgroup, data_page_size, code_page_size;
    u16 instruction_latency, retire_latency;
    u32 repeats; // more samples that it stands for, and whose periods it has: see stream/summary.h
};

static inline u64 sample_total(const struct sample *sample)
{
    return (u64)sample->repeats + 1;
}

// The event that a kernel record belongs to, or NULL.
const struct recorded_event *record_event(const struct header *header, const struct record *record);
// False if the record does not say when it happened. Much cheaper than decoding it.
MUST_CHECK bool record_time(const struct header *header, const struct record *record, u64 *time);
// The offset of the time in an event's samples, if it can be loaded as it is to order them; or else
// 0.
size_t sample_time_offset(const struct header *header, const struct recorded_event *event);
// False if the record is damaged or belongs to no known event.
MUST_CHECK bool decode_sample(const struct header *header, const struct record *record,
                              struct sample *sample);

// The same for the plain samples of which traces consist; false for any other record. It leaves
// alone the fields that those never have, so zero `sample` before its first use.
MUST_CHECK bool decode_plain_sample(const struct header *header, const struct record *record,
                                    struct sample *sample);

// Ends a record that is not a sample with the fields that `sample->event` has there.
void encode_sample_id(struct buffer *out, const struct sample *sample);

// One counter's reading in `counts`.
struct count {
    u64 id, value;
};

// Reads the readings one by one; `index` counts from 0. False after the last.
MUST_CHECK bool sample_count(const struct sample *sample, size_t index, struct count *count);

struct branch {
    u64 from, to;
    bool mispredicted, predicted, in_transaction, aborted;
    u16 cycles;
    u8 type, speculation, new_type;
};

MUST_CHECK bool get_branch(struct bytes *branches, struct branch *branch);

// What comes before a chain's PERF_CONTEXT_USER.
static inline struct bytes chain_kernel_part(struct bytes chain)
{
    size_t size = 0;
    for (struct bytes rest = chain; rest.left && get_u64(&rest) != (u64)PERF_CONTEXT_USER;)
        size += sizeof(u64);
    return get_slice(&chain, size);
}

// Makes the period in a copy of a sample's record that of `sample`, if the record has one.
static inline void sample_store_period(const struct sample *sample, void *record)
{
    if (sample->event->attr.sample_type & PERF_SAMPLE_PERIOD)
        memcpy((u8 *)record + sample->chain_start - sample->counts.left - sizeof sample->period,
               &sample->period, sizeof sample->period);
}

static inline u16 sample_cpumode(const struct sample *sample)
{
    return sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}
