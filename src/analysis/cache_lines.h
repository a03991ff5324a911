// Cache lines that CPUs take from each other, from samples of memory accesses: c2c.
//
// A *HITM* is a load that found its line modified in another CPU's cache. A *peer* load found it
// there in any state, which is what Arm reports. Either is local or remote, by NUMA node.
#pragma once

#include "base/statistics.h"
#include "stream/filter.h"

struct access_counts {
    u64 records, locked, blocked_by_data, blocked_by_address, unmapped, unparsed;
    u64 loads, uncached_loads, io_loads, missed_loads, loads_without_address;
    u64 fill_buffer, l1, l2, llc, remote_hit, local_ram, remote_ram, exclusive, shared;
    u64 hitm, local_hitm, remote_hitm, peer, local_peer, remote_peer;
    u64 stores, uncached_stores, stores_without_address, store_hit, store_miss, store_unknown;
};

// The physical memory that some accesses fell in.
struct physical_trail {
    u64 last, changes;
    u64 nodes; // a bit for each of the first 64
};

enum coalescing {
    BY_PID = 1 << 0,
    BY_TID = 1 << 1,
    BY_CODE = 1 << 2,
    BY_BINARY = 1 << 3,
};

// The accesses to one offset of a line that agree in what they are coalesced by.
struct line_user {
    u32 line, offset;
    struct access_counts counts;
    struct physical_trail physical;
    struct series remote_cycles, local_cycles, load_cycles; // of contended loads, and the others
    int_vec cpus;
    // Of the first.
    i32 pid, tid;
    const char *comm;
    process_addr ip;
    frame_id frame;
};

struct cache_line {
    process_addr address;
    struct access_counts counts;
    struct physical_trail physical;
    size_t first_user, user_count;
};

// Fill in the first part, and zero the rest.
struct cache_lines {
    u64 line_size;
    unsigned coalescing; // enum coalescing
    size_t ranked_by;    // the offset of a member of struct access_counts
    bool keeps_all;      // and not only the lines with a thousandth of that

    struct access_counts all, on_shared;
    u64 shared_count;             // of the lines, those that CPUs contended for
    VEC(struct cache_line) lines; // the contended ones, worst first
    VEC(struct line_user) users;  // those that store or contend, by line and offset
};

MUST_CHECK struct error *cache_lines_read(struct cache_lines *lines, struct stream *stream,
                                          const struct filter *filter);
void cache_lines_deinit(struct cache_lines *lines);

static inline u64 contention_of(const struct cache_lines *lines, const struct access_counts *counts)
{
    return *(const u64 *)((const char *)counts + lines->ranked_by);
}

static inline bool ranks_by_peers(const struct cache_lines *lines)
{
    return lines->ranked_by == offsetof(struct access_counts, peer);
}
