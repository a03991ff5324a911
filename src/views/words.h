// Counts, times, shares and names, as every view puts them in a sentence.
#pragma once

#include "base/buffer.h"

// Percentages above which a share is worth a look, and from which it is worth a second one.
#define SHARE_WARM 0.5
#define SHARE_HOT 5.0

// "1 sample", "1,200 samples", "2 processes"
void put_counted(struct buffer *out, u64 count, const char *noun);
// "1.50 s", "12.34 us". With a `width`, it is on the right, and units of one letter keep in line.
void put_duration(struct buffer *out, u64 nanoseconds, int width);
// Any name, made printable and shortened to `room` characters.
void put_name_within(struct buffer *out, const char *name, size_t room);
// "r-xp", from the PROT_ and MAP_ bits of a mapping.
void put_permissions(struct buffer *out, u32 protection, u32 flags);
