#include "profile/profile.h"

void profile_init(struct profile *profile, struct stream *stream)
{
    profile->stream = stream;
    profile->recording = recording_of(stream);
    profile->header = stream->header;
    profile->frames = &stream->frames;
    profile->truncated = stream_label(stream, TRUNCATED_LABEL);
    for (enum thread_state state = STATE_NONE; state < STATE_COUNT; state++)
        profile->marks[state] = state_mark(state) ? stream_label(stream, state_mark(state)) : NO_ID;
    stream_expect_naming(stream);
}

void profile_adopt_context(struct profile *profile, struct context *context)
{
    if (context->comm)
        context->comm = intern_text(&profile->stream->tasks.comms, context->comm);
    for (size_t i = 0; i < CONTEXT_FIELDS_MAX; i++)
        if (context->fields[i])
            context->fields[i] = intern_text(&profile->texts, context->fields[i]);
    if (context->access)
        context->access = profile_intern_access(profile, context->access);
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
