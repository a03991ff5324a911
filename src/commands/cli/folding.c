#include "commands/cli/folding.h"

struct error *fold_input(struct folding_settings *settings, struct invocation *call,
                         struct recording *recording, struct folded *folded)
{
    TRY(input_settings_open(&settings->input, call, true, recording));
    struct profile_request request = {
        .parts = CONTEXT_COMM,
        .stacks = true,
        .max_stack = settings->max_stack,
        .filter = &settings->input.filter,
    };
    scoped(profile_deinit) struct profile profile = {0};
    TRY(input_settings_load(&settings->input, call, recording, &profile, &request));
    if (profile.tallies.count == 0) {
        warn_of_quality(call, recording, true);
        return no_samples(recording);
    }
    if (!(recording_sample_types(recording) & PERF_SAMPLE_CALLCHAIN))
        note_warning(call->notes, "the recording has no stacks: record with -g to see callers");
    return folded_from_profile(folded, &profile, settings->event);
}
