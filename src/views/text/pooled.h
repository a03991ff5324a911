// Repeated runs of two programs, compared.
#pragma once

#include "analysis/pooled.h"
#include "views/output.h"

// `limit` is the gate's, or NAN.
void print_pooled(struct output *out, const struct pooled *pooled, double limit);
void print_pooled_markdown(struct output *out, const struct pooled *pooled, double limit);
void print_pooled_json(struct output *out, const struct pooled *pooled, double limit);

// "+9.8% (95% confidence: +8.1% to +11.5%)"
void put_growth(struct buffer *out, struct ratio ratio);
