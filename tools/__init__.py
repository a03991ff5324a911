"""Programs for the build and the checks, and what the tests and the benchmarks share."""
