// Records with all their bytes and fields: report -D and script -D.
#pragma once

#include "stream/recording.h"
#include "views/output.h"

// Runs the recording's stream, and dumps what the filter lets through.
MUST_CHECK struct error *print_dump(struct output *out, struct recording *recording,
                                    const struct filter *filter);

// Its bytes, and then a line or more of what they mean.
void put_dumped_record(struct buffer *text, struct recording *recording,
                       const struct moment *moment);
// What follows the name of a record that is not a sample, in a dump and in `script`.
void put_record_fields(struct buffer *text, const struct header *header,
                       const struct record *record);
// Each register with its name, as "   AX:0x1 " in a line of `script`, or on a line of its own.
void put_registers(struct buffer *text, const struct arch *arch, struct registers registers,
                   bool as_lines);
