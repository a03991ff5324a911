// A question to whatever keeps labelled profiles: --time or --since, and --where.
#pragma once

#include "profile/labelled/labelled.h"

// KEY=VALUE or KEY!=VALUE. A label that is absent has the empty value.
struct label_condition {
    char *key, *value;
    bool is_negated;
};

typedef VEC(struct label_condition) condition_vec;

MUST_CHECK struct error *conditions_parse(condition_vec *conditions, const char *text);
void conditions_free(condition_vec *conditions);
// Of the conditions with = on one key any may hold. All others must.
bool conditions_hold(const condition_vec *conditions, const struct labelled_profile *profile,
                     u32 label_set);

// In nanoseconds since 1970; `end` is not within it.
struct wall_span {
    u64 start, end;
};

#define QUERY_EVERY_STEP UINT32_MAX // the finest that the source has

struct profile_query {
    // An interval counts, whole and once, if it overlaps any of these. There is one at least; with
    // no --time or --since it is from 0 to INT64_MAX.
    VEC(struct wall_span) spans;
    const condition_vec *where;

    // What the command will look at. Rows that differ in nothing else may be added up.
    u32 steps;       // about how many intervals to tell apart; 1 if time is not shown
    bool needs_pids; // or else they may be 0
    bool needs_all_labels;
    string_vec labels; // otherwise, the keys that must be kept
};

bool query_covers(const struct profile_query *query, u64 start, u64 end);

// Something that -i can name.
struct profile_source {
    bool (*is_named_by)(const char *input);
    // Gives the input as messages may show it, without secrets, for the caller to free. May be
    // NULL.
    struct error *(*describe)(const char *input, char **shown);
    // From the start of its first interval to the end of its last; zeros if it has none. It is
    // asked only for times such as +5s or 10%, and to explain an empty answer.
    struct error *(*extent)(const char *input, struct wall_span *extent, struct notes *notes);
    // Fills a zeroed profile. No rows is no error. The losses of all intervals that are covered
    // count, whatever their labels.
    struct error *(*read)(const char *input, const struct profile_query *query,
                          struct labelled_profile *answer, struct notes *notes);
};
