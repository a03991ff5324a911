#include "commands/input/timelines.h"

#include "analysis/sched/states.h"

struct error *load_timeline(struct input_settings *input, struct invocation *call, u64 max_stack,
                            struct recording *first, struct timeline *timeline)
{
    TRY(input_settings_open(input, call, true, first));
    first->stream.frames.detail.lines = true;
    struct profile_request request = timeline_request(timeline);
    request.max_stack = max_stack;
    request.filter = &input->filter;
    scoped(state_feed_deinit) struct state_feed feed = {0};
    state_feed_attach(&feed, timeline, &request);
    TRY(input_settings_load(input, call, first, &timeline->profile, &request));
    if (timeline->profile.tallies.count == 0) {
        warn_of_quality(call, first, true);
        return no_samples(first);
    }
    warn_without_stacks(call, first);
    timeline_finish(timeline);
    return NULL;
}
