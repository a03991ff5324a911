// Gives a timeline the states and wakeups of its threads, from a recording that has the scheduler's
// tracepoints.
//
//     scoped(state_feed_deinit) struct state_feed feed = {0};
//     state_feed_attach(&feed, &timeline, &request); // and then load the timeline
#pragma once

#include "analysis/sched/chart.h"
#include "profile/timeline.h"

struct state_feed {
    struct sink sink;
    struct timeline *timeline;
    const struct filter *filter;
    struct stream *stream; // that is being loaded
    bool has_begun;
    struct sink *scheduler; // NULL unless the stream has its tracepoints
    struct chart chart;
};

// The request must have its filter.
void state_feed_attach(struct state_feed *feed, struct timeline *timeline,
                       struct profile_request *request);
void state_feed_deinit(struct state_feed *feed);
