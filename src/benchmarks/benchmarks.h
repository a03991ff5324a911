// Microbenchmarks of this machine. Each is pinned, warmed up and repeated, so that running it again
// gives the same answer, or else a spread that shows why not.
#pragma once

#include "base/error.h"
#include "base/vec.h"

// A number that is 0 gets the benchmark's usual value.
struct bench_request {
    int_vec cpus; // that may be used
    bool cpus_chosen;
    u64 repeats, loops;
    u64 size;                    // of a buffer; 0 for a sweep
    u64 groups;                  // of senders and receivers
    u64 threads, futexes, wakes; // the last two are for each thread and each call
    u64 runtime;                 // nanoseconds, for all the repeats
    bool threaded, pipes, shared;
};

struct bench_result {
    char *description;
    int_vec cpus;      // that it ran on
    u64 operations;    // in each run; 0 if runs have a fixed length instead
    u64 bytes;         // that an operation on memory covers
    int cache_level;   // the first that holds those buffers; 0 for none, and -1 if unknown
    VEC(double) costs; // nanoseconds an operation, for each run in turn
    double median, least, most;
    double spread; // the median distance from the median, as a percentage of it
};

typedef VEC(struct bench_result) bench_results;
void bench_results_free(bench_results *results);

// Appends one result, or one for each size. It may leave this thread pinned.
typedef struct error *benchmark(const struct bench_request *request, bench_results *results);

benchmark bench_memcpy, bench_memset;
benchmark bench_pipe, bench_messaging, bench_syscall;
benchmark bench_futex_hash, bench_futex_wake;

// Checks the CPUs that were chosen, or else fills in all that we may run on.
MUST_CHECK struct error *bench_settle_cpus(struct bench_request *request);
