// What a sample says about the memory that it touched.
#pragma once

#include "stream/stream.h"

enum access_part {
    ACCESS_SOURCE = 1 << 0,
    ACCESS_WEIGHT = 1 << 1,
    ACCESS_LATENCIES = 1 << 2,
    ACCESS_ADDRESS = 1 << 3, // and what is there
    ACCESS_OBJECT = 1 << 4,
    ACCESS_REGION = 1 << 5,
    ACCESS_PHYSICAL = 1 << 6,
    ACCESS_PAGE_SIZE = 1 << 7,
};

// Only what was asked for is kept; the rest is 0. Accesses are compared as bytes.
struct access {
    u64 source, weight;
    u64 address, physical, page_size;
    const char *variable; // or NULL
    u64 offset;           // in that
    u64 region;           // without a variable, the start of the mapping
    const char *object;   // the binary or mapping
    u16 instruction_latency, retire_latency;
    u32 level; // 'k' or '.'
};

// Zero-initialise it.
struct access_namer {
    struct kallsyms kernel_variables;
    struct map shown_by_name;
    VEC(const char *) shown;
};

void access_namer_deinit(struct access_namer *namer);

// `parts` are of enum access_part. The names last as long as the stream.
struct access access_of(struct access_namer *namer, struct stream *stream,
                        const struct moment *moment, unsigned parts);

// What an access costs: its latency, or 1 if that is not measured. A page fault stands for as many
// as its period.
u64 access_cost(const struct sample *sample);
// Whether it is one of the PERF_MEM_OP_ `operations`, or is a fault, which does not say.
bool access_is(const struct sample *sample, unsigned operations);
