// What all of OProfile's layouts share.
#pragma once

#include "analysis/oprofile/rows.h"
#include "views/output.h"

// Seven characters: "83.0667", " 2.2544", "100.000", "2.6e-05".
void put_op_percent(struct buffer *out, double share);
// For each column: a count in `width` characters, its percentage of the whole, and a space.
void put_op_counts(struct buffer *out, const struct op_samples *op_samples, const u64 *samples,
                   const u64 *wholes, int width);
// The processor, the events and what each column is, with `prefix` before each line.
void put_op_header(struct buffer *out, const struct op_samples *op_samples, const char *prefix);
// A short name for a column: "cpu:1", "tid:412" or its event.
void put_op_column_name(struct buffer *out, const struct op_samples *op_samples,
                        const struct op_column *column);

// How many events a sample stands for: on average, if it was sampled at a frequency.
static inline u64 op_event_count(const struct op_event *event)
{
    return event->count ?: event->period / MAX(event->samples, 1);
}

// A file's last part. The name of a kernel thread, such as "kworker/0:1", stays whole.
static inline const char *op_short_name(const char *name)
{
    return *name == '/' ? path_base(name) : name;
}
