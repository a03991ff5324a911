// What the kernel's slab and page allocators handed out, to whom, and what came back. Memory use
// grows with the blocks that are held, and with `by_block`, the distinct addresses.
#pragma once

#include "analysis/kernel/callers.h"
#include "base/ledger.h"
#include "profile/profile.h"

#define SLAB_EVENT "kmem:kmalloc"
#define PAGE_EVENT "kmem:mm_page_alloc"

enum {
    PAGE_ORDERS = 32,
    MIGRATE_TYPES = 5, // in the kernel's order: unmovable, movable, reclaimable, reserved, other
};

// The sums of a caller, or of an address.
struct kmem_row {
    u64 address; // of the call site or the block; for pages, the frame number or 0
    const char *caller;
    u64 allocated, requested, hits;
    // Slab.
    u64 crossings; // frees on another CPU than the allocation's
    double waste;  // percent
    // Pages.
    u64 order, migrate_type, flags;
    const char *migrate_name, *flag_names, *flag_letters;
};

struct kmem_table {
    VEC(struct kmem_row) rows;
    struct map by_key;
};

struct allocator {
    struct kmem_table callers, blocks;
    struct amount allocated, freed, failed;
    struct amount unmatched;          // frees with no allocation; for slab, their bytes are unknown
    u64 requested, crossings, remote; // `remote` asked for another NUMA node than their CPU's
    struct ledger ledger; // a block's owner is its caller's row, and its stack the profile's tally
};

struct gfp_flags {
    u64 bits;
    const char *names, *letters; // "GFP_KERNEL|__GFP_ZERO" and "K|Z"
};

struct kmem_request {
    bool slab, page;
    bool by_caller, by_block;
    bool live;   // the rows count only what is still held at the end
    bool stacks; // fill `profile` with the bytes of each stack; for one allocator only
    bool raw_addresses;
    const struct filter *filter;
};

// Fill in `request` and zero the rest.
struct kmem {
    struct kmem_request request;
    struct allocator slab, page;
    u64 orders[PAGE_ORDERS][MIGRATE_TYPES]; // allocations
    VEC(struct gfp_flags) flags;
    struct profile profile;

    struct stream *stream;
    struct callers callers;
    struct interner keys, texts;
    struct map flags_by_bits, tallies;
    int_vec node_by_cpu;
    struct callchain callchain;
};

MUST_CHECK struct error *kmem_read(struct kmem *kmem, struct stream *stream);
void kmem_deinit(struct kmem *kmem);

// For the caller to free.
char *gfp_letters(const char *names);

static inline double wasted_percent(u64 requested, u64 allocated)
{
    return allocated ? 100 - percent(requested, allocated) : 0;
}
