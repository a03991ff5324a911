// The grammar of perf-probe(1), widened to the names that C++ and Rust give their functions.
//
//     [[GROUP:]EVENT=]FUNCTION[@FILE][:LINE | +OFFSET | %return | ;PATTERN] [ARGUMENT]...
//     [[GROUP:]EVENT=]FILE:LINE | FILE;PATTERN | 0xOFFSET | %[sdt_PROVIDER:]MARKER
#pragma once

#include "base/error.h"
#include "base/vec.h"

// Zero-initialise it. Whatever was not said is NULL or 0.
struct probe_request {
    const char *group, *event;
    const char *function, *file;
    const char *pattern;           // for the text of source lines
    const char *provider, *marker; // globs
    int line, last_line;           // counted from the function's first line, if there is a function
    u64 offset;                    // from the function, or without one from the start of the file
    bool has_line, has_offset, is_return;
    string_vec arguments;
    struct arena arena;
};

MUST_CHECK struct error *probe_request_parse(struct probe_request *request, const char *text);
// FUNCTION[@FILE][:FIRST[+COUNT | -LAST]] or FILE[:FIRST[+COUNT | -LAST]]
MUST_CHECK struct error *probe_request_parse_range(struct probe_request *request, const char *text);
void probe_request_deinit(struct probe_request *request);

// The first of `stops` in `text` that is no part of a name such as "ns::f(int, char*) const".
const char *name_end(const char *text, const char *stops);
// Whether a request could spell out this name as it is.
bool name_can_be_typed(const char *name);
bool is_identifier(const char *text);
// Equal, or a match if `pattern` is a glob.
bool name_matches(const char *pattern, const char *name);

// A filter joins globs with &, | and !, in parentheses if need be.
MUST_CHECK struct error *name_filter_check(const char *filter);
bool name_filter_selects(const char *filter, const char *name);
