// The quality line, which the recorder ends with and every view repeats.
#pragma once

#include "stream/quality.h"
#include "views/json.h"

// One line, without its end: the counts, and after each bad one its fix.
void put_quality(struct buffer *out, const struct quality *quality);
// The same, with fixes that OProfile's commands have options for.
void put_quality_for_oprofile(struct buffer *out, const struct quality *quality);
// The counts alone.
void put_quality_briefly(struct buffer *out, const struct quality *quality);
void write_quality(struct json *json, const char *key, const struct quality *quality);

// Whether samples or parts of their stacks are missing, which even a filter in a pipeline must say.
bool quality_is_doubtful(const struct quality *quality);
