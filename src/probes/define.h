// Works out the probes that a request asks for. Nothing here touches the kernel.
#pragma once

#include "probes/probe.h"
#include "probes/program.h"
#include "probes/syntax.h"

enum {
    PROBES_USUAL_MAX = 128
};

// The fields that `pairs_calls` adds to a program's probes. Their sum is the stack pointer that
// the call returns with.
#define FRAME_FIELD "__frame"
#define FRAME_OFFSET_FIELD "__frame_offset"
// A goroutine's stack moves, so in Go that pointer counts from this one.
#define STACK_TOP_FIELD "__stack_top"
// Every probe in Go code has this field.
#define GOROUTINE_FIELD "__goroutine"

struct probe_options {
    const struct probes *existing; // events whose names are taken; or NULL
    const char *group;             // for all of them, whatever the request says; or NULL
    bool force;                    // make up another name instead of failing
    bool no_inlines;
    bool pairs_calls;   // entries will be matched with returns
    bool return_probes; // even then, and even where an exception would end the program
    bool enters_late;   // the probe at the entry is past the prologue
    bool is_only_shown; // so it does not matter which build is running
    int most;           // for one request; 0 for the usual
};

// Appends them. A function that the kernel lacks is looked for in its modules.
MUST_CHECK struct error *probes_define(struct probes *probes, struct program *program,
                                       const struct probe_request *request,
                                       const struct probe_options *options);
