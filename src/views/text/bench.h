// What a microbenchmark measured: in perf's words, as one bare number, or as JSON.
#pragma once

#include "benchmarks/benchmarks.h"
#include "views/json.h"

// What a benchmark is known by.
enum headline {
    HEADLINE_BANDWIDTH,
    HEADLINE_OPERATION, // the time of a run, and of one operation
    HEADLINE_TOTAL,     // the time of a run
    HEADLINE_RATE,
    HEADLINE_WAKING,
};

void put_bench(struct buffer *out, enum headline headline, const bench_results *results);
void put_bench_simply(struct buffer *out, enum headline headline, const bench_results *results);
// Objects, for an array that the caller has opened.
void write_bench(struct json *json, const char *name, const bench_results *results);
