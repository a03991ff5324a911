// `report`, for the commands that are a form of it.
#pragma once

#include "commands/cli/annotation_options.h"
#include "commands/cli/display_options.h"
#include "commands/cli/graph_options.h"
#include "commands/cli/screen_options.h"
#include "commands/input/merging.h"
#include "views/text/report.h"

struct report_settings {
    struct input_settings input;
    struct graph_request graph;
    const char *symbol_filter;
    u64 time_quantum;
    struct report_style style;
    struct source_search search;
    bool intel_syntax;
    string_vec sort, fields;
    int_vec parallelisms;
    bool latency, children, show_samples, show_period;
    enum choice branches, groups;
    bool branch_history;
    bool relative, no_merge, full_paths;
    u64 max_stack;
    bool header, header_only, topology, stats, tasks, json;
    bool mappings, dumps, nanoseconds, splits_modes;
    struct share_basis basis;
    enum choice colour, screen;
    struct memory_mode {
        bool wanted, physical, page_sizes;
        unsigned operations; // PERF_MEM_OP_ bits; 0 for all
    } memory;
};

extern const struct option report_options[];

// Parses the words on top of `preset`, and reports.
MUST_CHECK struct error *report_with(struct invocation *call, struct report_settings preset);
