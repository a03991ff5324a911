#pragma once

#include "base/buffer.h"

#include <linux/perf_event.h>

// The type and the other fields that are not zero, each after a newline.
void put_attr_text(struct buffer *out, const struct perf_event_attr *attr);
