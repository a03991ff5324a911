// Spans of time as people write them, and where they fall in a recording.
#pragma once

#include "base/error.h"
#include "perfdata/header.h"

enum bound_kind {
    BOUND_SECONDS, // by the recording's own clock
    BOUND_SHARE,   // millionths of its length
    BOUND_OFFSET,  // from its start
    BOUND_OF_DAY,  // from a local midnight
    BOUND_DATE,    // from 1970
};

struct time_bound {
    enum bound_kind kind;
    u64 value; // in nanoseconds, but for a share
};

struct time_span {
    u64 start, end; // by the recording's clock; both are within it
    bool relative;  // so those are worked out for each recording, from the next two
    struct time_bound from, to;
};

typedef VEC(struct time_span) time_span_vec;

// When a recording was made.
struct time_range {
    u64 first, last; // of its samples; 0 if they are unknown
    u64 origin;      // what offsets count from
    u64 to_wall;     // add it to get nanoseconds since 1970; 0 if that is unknown
};

// "1.5,2.5", "+5s,+8s", "10:02,10:03" or ISO 8601, with either end left out; or "10%/2" or
// "0%-10%". Several are apart by spaces.
MUST_CHECK struct error *time_spans_parse(time_span_vec *spans, const char *text);
// From a duration before now, a time of day or a date, onwards.
MUST_CHECK struct error *time_spans_parse_since(time_span_vec *spans, const char *text);
// "1.5s", with ns, us, ms, s, m, h or d; seconds if there is no unit.
MUST_CHECK bool parse_duration(const char *text, u64 *nanoseconds);

struct time_range time_range_of(const struct header *header);
MUST_CHECK struct error *time_span_fit(struct time_span *span, const struct time_range *range);
// Whether it depends on when the first and the last sample were taken.
bool time_span_needs_extent(const struct time_span *span);
// Fits it to days of samples whose clock counts from 1970. A time of day is the latest one that is
// not after `last`.
void time_span_fit_wall(struct time_span *span, u64 first, u64 last);
// Nanoseconds since 1970 as a local date and time, in a form that a span can have.
void put_wall_time(struct buffer *out, u64 wall);
// The range in each way that a span can be written.
void put_time_range(struct buffer *out, const struct time_range *range);
