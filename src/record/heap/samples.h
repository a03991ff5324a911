// Writes the samples of a recording of heaps: see perfdata/heap.h.
//
// What a process held is written when it ends. By then other code may be mapped where a stack once
// led, as after dlclose(). So stacks belong to a *generation* of the process's code, and the old
// mappings are written once more ahead of the old stacks.
#pragma once

#include "perfdata/heap.h"
#include "record/heap/books.h"
#include "record/spool.h"

// Fill in the first part and zero the rest.
struct heap_writer {
    struct spool spool;
    struct heap_books *books;
    bool is_exact;
    u64 began;
    u64 time;              // of the records that are written next
    struct error *failure; // the first; its owner takes it

    double count_left_over;
    u64_vec key;
};

// Describes the four events. The first takes over the records and ids of `tracking`.
void heap_describe_events(struct header *header, const struct recorded_event *tracking);

// The number of a call chain among the process's stacks.
u32 heap_writer_intern(struct heap_writer *writer, struct heap_process *process,
                       const struct callchain *callchain);
// Takes in an allocation, which is written now or with others like it.
void heap_writer_add(struct heap_writer *writer, struct heap_process *process,
                     const struct held_block *block);
// Writes the allocations that have waited long enough.
void heap_writer_attend(struct heap_writer *writer, struct heap_process *process);
// Call it before a mapping of code is written. Its path must outlast the process.
void heap_writer_see_code(struct heap_writer *writer, struct heap_process *process,
                          const struct mapping_record *mapping);
// Writes all that is left of a process: its peak, and if it `leaves` them, its blocks.
void heap_writer_end_process(struct heap_writer *writer, struct heap_process *process, bool leaves);
void heap_writer_report_loss(struct heap_writer *writer, u64 count);
// Writes the pending records to the file, after the names that they need.
void heap_writer_flush(struct heap_writer *writer);
// The recorder's facts, without those that are about rates.
struct recorder_facts heap_writer_facts(const struct heap_writer *writer);
void heap_writer_deinit(struct heap_writer *writer);
