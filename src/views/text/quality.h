// The quality line, which the recorder ends with and every view repeats.
#pragma once

#include "stream/quality.h"
#include "views/json.h"

#define REMEDY_INDENT "  "

// One short line of figures, without its end.
void put_quality_briefly(struct buffer *out, const struct quality *quality);
// For each figure that is bad, a newline, the indent, and its cause and remedy.
void put_remedies(struct buffer *out, const struct quality *quality, const char *indent);
// The same, with remedies that OProfile's commands have options for.
void put_remedies_for_oprofile(struct buffer *out, const struct quality *quality);
// "--focus main: 43.2% left", which is part of that line. The quality must have a shape.
void put_kept_share(struct buffer *out, const struct quality *quality);
// The line and its remedies.
void put_quality(struct buffer *out, const struct quality *quality);
void write_quality(struct json *json, const char *key, const struct quality *quality);

// Whether samples or parts of their stacks are missing, which even a filter in a pipeline must say.
bool quality_is_doubtful(const struct quality *quality);
