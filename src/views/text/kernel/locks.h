// The tables of `stethos lock`, in perf's layout or as JSON.
#pragma once

#include "analysis/kernel/locks.h"
#include "views/table.h"

struct lock_style {
    string_vec order, fields;
    u64 entries;
    u64 max_stack; // frames to show under each row
    bool quiet;    // no heading
};

// The columns that `order` and `fields` may name.
extern const struct table_column lock_figures[];

void print_lock_report(struct sheet *sheet, struct locks *locks, const struct lock_style *style);
void print_contention(struct sheet *sheet, struct locks *locks, const struct lock_style *style);
// After that, for the locks of the rows that it showed.
void print_holders(struct sheet *sheet, struct locks *locks, const struct lock_style *style);
void print_lock_threads(struct sheet *sheet, struct locks *locks);
void print_lock_map(struct sheet *sheet, struct locks *locks);
