// The tables of `stethos kmem stat`, in perf's layout or as JSON.
#pragma once

#include "analysis/kernel/kmem.h"
#include "views/table.h"

struct kmem_style {
    string_vec order; // each table uses the keys that it has, and then its usual ones
    u64 lines;
};

// Fails unless each key is one of a table of these allocators.
MUST_CHECK struct error *kmem_check_keys(const struct kmem_request *request,
                                         const string_vec *keys);
void print_kmem(struct sheet *sheet, struct kmem *kmem, const struct kmem_style *style);
