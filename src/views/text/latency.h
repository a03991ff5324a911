// A finished latency analysis as text or JSON.
#pragma once

#include "analysis/latency/latency.h"
#include "views/output.h"

void print_latency(struct output *out, struct latency *latency, const char *subject, bool as_json);
// "Unpaired: 3 without an end, …"; nothing if all were paired and none was lost.
void put_unpaired(struct buffer *out, const struct latency *latency);
