// report's -g.
#pragma once

#include "commands/cli/options.h"
#include "views/text/call_graph.h"

struct graph_request {
    struct graph_style style;
    enum label_kind labels;
    bool given, threshold_given, order_given;
};

#define GRAPH_REQUEST_DEFAULTS                        \
    {                                                 \
        .style = { GRAPH_ABSOLUTE, .threshold = 0.5 } \
    }

// Takes "TYPE,THRESHOLD[,LIMIT],ORDER,KEY,VALUE", any of them in any order, or NULL.
option_parser option_graph;
// -G
option_parser option_callers_first;
