// A finished latency analysis as text or JSON.
#pragma once

#include "analysis/latency/latency.h"
#include "views/output.h"

void print_latency(struct output *out, struct latency *latency, const char *subject, bool as_json);
// "1.50 s", without the padding that a table's cell has.
void put_duration_tersely(struct buffer *out, u64 nanoseconds);
// "Unpaired: 3 without an end, …"; nothing if all were paired and none was lost.
void put_unpaired(struct buffer *out, const struct latency *latency);
