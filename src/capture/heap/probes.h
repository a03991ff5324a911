// Samples the heaps of processes that have no sampler in them, through probes on their allocators.
// Each probe is for one process, so that no other pays for it.
//
//     TRY(heap_probes_open(&probes, &events));
//     …open a live session with those events…
//     TRY(heap_probes_load(&probes, interval, &sampler, &counters));
//     TRY(heap_probes_place(&probes, pid, binary, path));    // for each file that it maps
//
// The samples of the two events have a `struct heap_call` as their raw data.
#pragma once

#include "capture/heap/pacer.h"
#include "capture/heap/probes_shared.h"
#include "capture/sampler/sampler.h"
#include "symbols/elf/binary.h"

struct heap_point {
    file_offset offset;
    u8 hook; // enum heap_hook
};

// Where a file has the functions of an allocator.
struct probed_file {
    dev_t device;
    ino_t inode;
    VEC(struct heap_point) points;
};

struct heap_placement {
    i32 pid;
    u32 file;
    int_vec fds;
};

// Zero-initialise it.
struct heap_probes {
    struct heap_board *board;
    struct heap_pacer pacer;

    // The rest is private.
    struct bpf bpf;
    u32 first_event;
    bool has_multi_links;
    VEC(struct probed_file) files;
    VEC(struct heap_placement) placements;
};

// Checks the privileges, and adds the events.
MUST_CHECK struct error *heap_probes_open(struct heap_probes *probes, struct event_list *events);
// See pacer_init() for `interval`.
MUST_CHECK struct error *heap_probes_load(struct heap_probes *probes, u64 interval,
                                          struct sampler *sampler, const struct counters *counters);
void heap_probes_close(struct heap_probes *probes);

// Whether a file has malloc().
bool heap_probes_find_malloc(struct heap_probes *probes, const struct binary *binary);
// Probes what a file has, in one process, unless that has been done. `path` leads to the file now.
MUST_CHECK struct error *heap_probes_place(struct heap_probes *probes, i32 pid,
                                           const struct binary *binary, const char *path);
// Removes the probes of a process that has ended.
void heap_probes_leave(struct heap_probes *probes, i32 pid);

// Whether the kernel has yet to see a sampled block freed. This holds even if records were lost.
bool heap_probes_holds(const struct heap_probes *probes, i32 pid, u64 address);
// For a block of a program that has ended.
void heap_probes_forget(const struct heap_probes *probes, i32 pid, u64 address);
