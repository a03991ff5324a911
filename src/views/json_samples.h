// The parts of a sample, as members of the JSON object that is open. Frames must be resolved.
#pragma once

#include "events/tracepoint.h"
#include "stream/stream.h"
#include "views/json.h"

// "fields"
void write_trace_fields(struct json *json, const struct tracepoint *tracepoint, struct bytes raw);
// "ip", "symbol", "offset" and "dso" of one site of a frame; "file" and "line" from `line`.
void write_site(struct json *json, struct frames *frames, u64 address, const struct frame *frame,
                const struct site *site, const struct site *line);
// "stack" and "truncated"
void write_stack(struct json *json, struct frames *frames, const struct callchain *callchain);
