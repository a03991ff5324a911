// Which fields a line of `script` has: perf's defaults for each type of event, and -F.
#pragma once

#include "base/notes.h"
#include "perfdata/record.h"

// Each with the sample_type bits of which it needs one, and what to record with to get it.
#define SCRIPT_FIELDS(X)                                                                \
    X(COMM, "comm", PERF_SAMPLE_TID, NULL)                                              \
    X(PID, "pid", PERF_SAMPLE_TID, NULL)                                                \
    X(TID, "tid", PERF_SAMPLE_TID, NULL)                                                \
    X(CPU, "cpu", PERF_SAMPLE_CPU, "--sample-cpu")                                      \
    X(MISC, "misc", 0, NULL)                                                            \
    X(TOD, "tod", PERF_SAMPLE_TIME, "-k CLOCK_MONOTONIC")                               \
    X(TIME, "time", PERF_SAMPLE_TIME, "-T")                                             \
    X(PERIOD, "period", 0, NULL)                                                        \
    X(EVENT, "event", 0, NULL)                                                          \
    X(TRACE, "trace", 0, NULL)                                                          \
    X(ADDR, "addr", PERF_SAMPLE_ADDR, "-d")                                             \
    X(DATA_SRC, "data_src", PERF_SAMPLE_DATA_SRC, "-d")                                 \
    X(WEIGHT, "weight", PERF_SAMPLE_WEIGHT_TYPE, "-W")                                  \
    X(INS_LAT, "ins_lat", PERF_SAMPLE_WEIGHT_STRUCT, "-W")                              \
    X(RETIRE_LAT, "retire_lat", PERF_SAMPLE_WEIGHT_STRUCT, "-W")                        \
    X(CGROUP, "cgroup", 0, NULL)                                                        \
    X(IP, "ip", PERF_SAMPLE_IP, NULL)                                                   \
    X(SYM, "sym", 0, NULL)                                                              \
    X(SYMOFF, "symoff", 0, NULL)                                                        \
    X(DSO, "dso", 0, NULL)                                                              \
    X(DSOFF, "dsoff", 0, NULL)                                                          \
    X(SRCLINE, "srcline", 0, NULL)                                                      \
    X(IREGS, "iregs", PERF_SAMPLE_REGS_INTR, "-I")                                      \
    X(UREGS, "uregs", PERF_SAMPLE_REGS_USER, "--user-regs")                             \
    X(BRSTACK, "brstack", PERF_SAMPLE_BRANCH_STACK, "-b")                               \
    X(BRSTACKSYM, "brstacksym", PERF_SAMPLE_BRANCH_STACK, "-b")                         \
    X(BRSTACKOFF, "brstackoff", PERF_SAMPLE_BRANCH_STACK, "-b")                         \
    X(PHYS_ADDR, "phys_addr", PERF_SAMPLE_PHYS_ADDR, "--phys-data")                     \
    X(DATA_PAGE_SIZE, "data_page_size", PERF_SAMPLE_DATA_PAGE_SIZE, "--data-page-size") \
    X(CODE_PAGE_SIZE, "code_page_size", PERF_SAMPLE_CODE_PAGE_SIZE, "--code-page-size")

#define X(symbol, name, needs, flag) FIELD_BIT_##symbol,
enum {
    SCRIPT_FIELDS(X)
};
#undef X
#define X(symbol, name, needs, flag) FIELD_##symbol = 1 << FIELD_BIT_##symbol,
enum script_field {
    SCRIPT_FIELDS(X)
};
#undef X

enum {
    EVENT_CLASS_COUNT = PERF_TYPE_MAX + 1
}; // the kernel's fixed types, and all others

// Zero-initialise it for the defaults.
struct field_choice {
    struct {
        bool replaced; // `added` is the whole list
        u32 added, removed;
    } classes[EVENT_CLASS_COUNT];
};

// Takes in one -F: "[TYPE:]FIELD,…" or "[TYPE:]+FIELD,-FIELD,…".
MUST_CHECK struct error *field_choice_parse(struct field_choice *choice, const char *text);
// Refuses a field that was asked for and that no event has. Programs match perf's words for that.
MUST_CHECK struct error *field_choice_check(const struct field_choice *choice,
                                            const struct header *header, bool as_perf,
                                            struct notes *notes);
// The fields of an event, as enum script_field bits.
u32 field_choice_for(const struct field_choice *choice, const struct recorded_event *event,
                     bool with_stacks);
// Whether the field was named for any type of event.
bool field_choice_names(const struct field_choice *choice, enum script_field field);
