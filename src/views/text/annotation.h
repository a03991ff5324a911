// An annotated function as perf's text, as source alone, or as JSON.
#pragma once

#include "analysis/annotation.h"
#include "views/json.h"
#include "views/output.h"

struct annotation_style {
    struct share_basis basis;
    bool show_samples, show_period; // instead of percentages
    bool source;                    // between the instructions
    bool source_only;
    bool summary; // start with the hottest lines
    bool raw;     // show the instructions' bytes
    bool full_paths;
};

// Each of the annotations gets a column: see hotspots_join_measures(). `event` is the name of what
// was sampled.
void print_annotation(struct output *out, const struct annotation *annotations, size_t count,
                      const char *event, const struct annotation_style *style);
void write_annotation(struct json *json, const struct annotation *annotation, const char *event,
                      const struct annotation_style *style);

// A line of source as printable text, with its tabs as spaces.
void put_source_text(struct buffer *out, const char *text);
// "add    %eax, %edx"
void put_instruction(struct buffer *out, const struct instruction *instruction);
