// Where some time went, as the lines that `latency` and `lock contention` share, or as JSON.
#pragma once

#include "analysis/activity/split.h"
#include "views/json.h"

// "  30.05 ms  99.7%  ", after `indent` spaces. What follows starts at `indent` + TIME_SHARE_WIDTH.
#define TIME_SHARE_WIDTH 19
void put_time_share(struct buffer *out, int indent, u64 time, double share);

// A line for each state, and beneath it its longest places. Times are divided by `divisor`.
void put_time_split(struct buffer *out, const struct time_split *split, struct activity *activity,
                    int indent, u64 divisor);
// "woken by a timer", or with a `verb` of "woken", "woken by worker 12 in sem_post < submit".
void put_waker_outline(struct buffer *out, const struct waker_outline *waker, const char *verb);

void write_time_split(struct json *json, const char *key, const struct time_split *split,
                      struct activity *activity);
void write_waker_outline(struct json *json, const char *key, const struct waker_outline *waker);
