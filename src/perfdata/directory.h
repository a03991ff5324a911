// A recording by `perf record --threads`: a directory whose file `data` has the header, and whose
// files `data.0`, `data.1`… each have the bare records that one of perf's threads took from its
// CPUs.
#pragma once

#include "perfdata/reader.h"

struct directory {
    struct record_source source; // yields the records of all files, nearly in time order

    // The rest is private.
    struct reader *head; // of `data`; it is told what the others count and suffer
    VEC(struct directory_part *) parts;
    struct directory_part *taken;
    size_t round_bytes, untrimmed;
};

// Whether a path is a directory that perf recorded into, with --threads or --kcore.
bool is_recording_directory(const char *path);

// Opens the files beside the one that `head` reads. Deinitialise it whether or not this works.
MUST_CHECK struct error *directory_open(struct directory *directory, struct reader *head);
// Does nothing if it is still zeroed.
void directory_deinit(struct directory *directory);
