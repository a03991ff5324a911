#include "profile/profile.h"

void profile_init(struct profile *profile, struct stream *stream)
{
    profile->stream = stream;
    profile->recording = recording_of(stream);
    profile->header = stream->header;
    profile->frames = &stream->frames;
    profile->truncated = stream_label(stream, "[truncated]");
    for (enum thread_state state = STATE_NONE; state < STATE_COUNT; state++) {
        autofree char *mark = xasprintf("[%s]", state_name(state));
        profile->marks[state] = state > STATE_RUNNING ? stream_label(stream, mark) : NO_ID;
    }
    stream_expect_naming(stream);
}

void profile_deinit(struct profile *profile)
{
    stacks_deinit(&profile->stacks);
    interner_deinit(&profile->contexts);
    interner_deinit(&profile->texts);
    interner_deinit(&profile->accesses);
    arena_deinit(&profile->last_comms);
    vec_free(&profile->tallies);
    vec_free(&profile->totals);
    if (profile->names)
        handover_deinit(profile->names);
    free(take(profile->names));
}
