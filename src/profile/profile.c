#include "profile/profile.h"

#include "profile/tallier.h"

struct loader {
    struct profile *profile;
    const struct profile_request *request;
    struct trace trace;
    struct tallier *tallier;
    struct context context; // the last one
    u32 context_id;
    struct buffer text;
    struct access_namer namer;
    struct map thread_by_tid;
    VEC(const char **) last_comms; // for each of those
};

static void loader_deinit(struct loader *loader)
{
    vec_free(&loader->trace.steps);
    tallier_finish(loader->tallier, loader->profile);
    buffer_free(&loader->text);
    access_namer_deinit(&loader->namer);
    map_deinit(&loader->thread_by_tid);
    vec_free(&loader->last_comms);
}

const struct trace_field *event_field(const struct recording *recording,
                                      const struct recorded_event *event, const char *name)
{
    const struct tracepoint *tracepoint = recording_tracepoint(recording, event);
    const char *dot = strrchr(name, '.');
    autofree char *prefix = xstrndup(name, dot ? dot - name : 0);
    if (!tracepoint || !strstr(event->name, prefix))
        return NULL;
    return tracepoint_field(tracepoint, dot ? dot + 1 : name);
}

static const char *field_text(struct loader *loader, const struct sample *sample, const char *name)
{
    struct recording *recording = loader->profile->recording;
    const struct tracepoint *tracepoint = recording_tracepoint(recording, sample->event);
    const struct trace_field *field;
    loader->text.size = 0;
    if (tracepoint && streq(name, "trace"))
        put_tracepoint(&loader->text, tracepoint, sample->raw, &recording->kernel_namer);
    else if (tracepoint && (field = event_field(recording, sample->event, name)))
        put_trace_field(&loader->text, tracepoint, field, sample->raw, &recording->kernel_namer);
    else
        return NULL;
    return intern_text(&loader->profile->texts, buffer_string(&loader->text));
}

static const char **update_last_comm(struct loader *loader, const struct thread *thread)
{
    u32 index = map_intern(&loader->thread_by_tid, (u32)thread->tid, loader->last_comms.count);
    if (index == loader->last_comms.count)
        vec_push(&loader->last_comms, arena_alloc(&loader->profile->last_comms, sizeof(char *)));
    *loader->last_comms.items[index] = thread->comm;
    return loader->last_comms.items[index];
}

static struct context context_of(struct loader *loader, const struct moment *moment)
{
    const struct profile_request *request = loader->request;
    const struct sample *sample = &moment->sample;
    struct context context = {
        .event = sample->event->index,
        .state = attr_state(&sample->event->attr),
        .comm = request->parts & CONTEXT_COMM ? moment->thread->comm : NULL,
        .last_comm = request->parts & CONTEXT_TID ? update_last_comm(loader, moment->thread) : NULL,
        .program = request->parts & CONTEXT_PROGRAM ? moment->thread->process->program : NULL,
        .pid = request->parts & CONTEXT_PID ? sample->pid : 0,
        .tid = request->parts & CONTEXT_TID ? sample->tid : 0,
        .cpu = request->parts & CONTEXT_CPU ? sample->cpu : 0,
    };
    for (size_t i = 0; i < CONTEXT_FIELDS_MOST && request->fields[i]; i++)
        context.fields[i] = field_text(loader, sample, request->fields[i]);
    if (request->parts & CONTEXT_ACCESS) {
        struct stream *stream = &loader->profile->recording->stream;
        struct access access = access_of(&loader->namer, stream, moment, request->access_parts);
        context.access = profile_intern_access(loader->profile, &access);
    }
    return context;
}

// Gives the tallier the sample's stack, and returns its depth.
static size_t put_stack(struct loader *loader, const struct moment *moment)
{
    struct trace *trace = &loader->trace;
    stream_trace(&loader->profile->recording->stream, moment, trace);
    u64 limit = loader->request->max_stack ?: UINT64_MAX;
    size_t left = MIN(trace->steps.count, limit), depth = 0;
    u32 *stack = tallier_stack(loader->tallier, left + 2);
    if (trace->truncated && left == trace->steps.count)
        stack[depth++] = loader->profile->truncated;
    while (left)
        stack[depth++] = trace->steps.items[--left].frame;
    u32 mark = loader->profile->marks[attr_state(&moment->sample.event->attr)];
    if (mark != NO_ID)
        stack[depth++] = mark;
    return depth;
}

static u32 add(struct loader *loader, const struct context *context, u32 frame, size_t depth,
               struct weight weight)
{
    struct profile *profile = loader->profile;
    if (profile->contexts.entries.count == 0 ||
        memcmp(context, &loader->context, sizeof *context) != 0) {
        loader->context = *context;
        loader->context_id = intern_bytes(&profile->contexts, context, sizeof *context);
    }
    return tallier_add(loader->tallier, loader->context_id, frame, depth, weight);
}

static void add_branches(struct loader *loader, const struct moment *moment, struct context context)
{
    struct stream *stream = &loader->profile->recording->stream;
    struct bytes branches = moment->sample.branches;
    for (struct branch branch; get_branch(&branches, &branch);) {
        context.from = stream_locate_any(stream, moment->thread, branch.from);
        context.to = stream_locate_any(stream, moment->thread, branch.to);
        context.cycles = branch.cycles;
        context.prediction = branch.mispredicted ? MISPREDICTED
                             : branch.predicted  ? PREDICTED
                                                 : PREDICTION_UNKNOWN;
        context.in_transaction = branch.in_transaction;
        context.aborted = branch.aborted;
        add(loader, &context, context.to, 0, (struct weight){1, 1});
    }
}

static void add_sample(struct loader *loader, const struct moment *moment)
{
    struct profile *profile = loader->profile;
    const struct profile_request *request = loader->request;
    const struct sample *sample = &moment->sample;
    u64 branches = sample->branches.left / sizeof(struct perf_branch_entry);
    struct weight weight = request->parts & CONTEXT_BRANCH ? (struct weight){branches, branches}
                                                           : (struct weight){1, sample->period};
    if (request->operations && !access_is(sample, request->operations))
        return;
    if (request->parts & CONTEXT_ACCESS)
        weight.period = access_cost(sample);
    vec_extend(&profile->totals, sample->event->index + 1, 0);
    struct event_total *total = &profile->totals.items[sample->event->index];
    weight_add(&total->all, weight);
    if (!filter_selects(request->filter, profile->frames, moment))
        return;
    weight_add(&total->selected, weight);

    struct context context = context_of(loader, moment);
    if (request->parts & CONTEXT_BRANCH) {
        add_branches(loader, moment, context);
        return;
    }
    u32 tally = add(loader, &context, moment->frame,
                    request->stacks ? put_stack(loader, moment) : 0, weight);
    if (request->watcher)
        request->watcher->take_sample(request->watcher, profile->recording, moment, tally);
}

u32 profile_intern_trace(struct profile *profile, const struct trace *trace, u64 most)
{
    size_t left = MIN(trace->steps.count, most ?: UINT64_MAX);
    u32 stack = EMPTY_STACK;
    if (trace->truncated && left == trace->steps.count)
        stack = stacks_push(&profile->stacks, stack, profile->truncated);
    while (left)
        stack = stacks_push(&profile->stacks, stack, trace->steps.items[--left].frame);
    return stack;
}

void profile_init(struct profile *profile, struct recording *recording)
{
    struct stream *stream = &recording->stream;
    profile->recording = recording;
    profile->header = stream->header;
    profile->frames = &stream->frames;
    profile->truncated = stream_label(stream, "[truncated]");
    for (enum thread_state state = STATE_NONE; state < STATE_COUNT; state++) {
        autofree char *mark = xasprintf("[%s]", state_name(state));
        profile->marks[state] = state > STATE_RUNNING ? stream_label(stream, mark) : NO_ID;
    }
    recording_expect_naming(recording);
}

static struct error *read_samples(struct profile *profile, const struct profile_request *request)
{
    struct recording *recording = profile->recording;
    scoped(loader_deinit) struct loader loader = {
        .profile = profile, .request = request, .tallier = tallier_create(request->watcher)};
    recording->stream.yields_unsampled = !(request->parts & (CONTEXT_BRANCH | CONTEXT_ACCESS));
    for (struct moment moment;;) {
        TRY(recording_next(recording, &moment));
        TRY(request->onlooker ? request->onlooker->see(request->onlooker, recording, &moment)
                              : NULL);
        if (!moment.record.type)
            return NULL;
        if (moment.record.type == PERF_RECORD_SAMPLE &&
            filter_clip(request->filter, &moment.sample))
            add_sample(&loader, &moment);
    }
}

struct error *profile_load(struct profile *profile, struct recording *recording,
                           const struct profile_request *request)
{
    profile_init(profile, recording);
    TRY(read_samples(profile, request));
    vec_extend(&profile->totals, profile->header->events.count, 0);
    frames_resolve(profile->frames);
    return NULL;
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
}
