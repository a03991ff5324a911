// Finds what a recording of heaps leaves out, and says so: programs that could not be sampled, and
// memory that does not come from malloc(). The notices are stored, so every reader shows them.
#pragma once

#include "record/heap/books.h"
#include "stream/heap_history.h"

// Zero-initialise it.
struct heap_coverage {
    string_vec notices;
    struct buffer lines; // the same, as they are stored
    bool uses_probes;
    u64 sampled; // programs

    struct interner texts;
};

// Refuses a command whose heap is known to be out of reach.
MUST_CHECK struct error *coverage_check_command(const char *word, struct heap_probes *probes);

// A notice that repeats an earlier one is dropped.
PRINTF(2, 3) void coverage_note(struct heap_coverage *coverage, const char *format, ...);
// Sees each file that a process maps code from. The first is its program.
void coverage_see_file(struct heap_coverage *coverage, struct heap_process *process,
                       struct image *image);
// `flags` are of enum heap_hello.
void coverage_see_hello(struct heap_coverage *coverage, struct heap_process *process, u64 flags);
void coverage_end_process(struct heap_coverage *coverage, const struct heap_process *process);
// For when no process has been sampled: the notices as an error.
MAKES_ERROR struct error *coverage_failure(const struct heap_coverage *coverage);
void coverage_deinit(struct heap_coverage *coverage);
