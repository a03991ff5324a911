// The summary at the end of a recording of heaps.
#pragma once

#include "record/heap/books.h"

// The books' processes must all have been closed. `resident_max` is 0 if it is unknown.
void put_heap_summary(struct buffer *out, const struct heap_books *books, u64 resident_max);
