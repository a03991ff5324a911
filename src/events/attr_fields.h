// A perf_event_attr in words, with the field and flag names that perf prints.
#pragma once

#include "base/buffer.h"

#include <linux/perf_event.h>

// The type, the config and the fields that are not zero. `format` gets each one's name and value,
// and `separator` goes between them.
PRINTF(3, 0)
void put_attr_fields(struct buffer *out, const struct perf_event_attr *attr, const char *format,
                     const char *separator);
