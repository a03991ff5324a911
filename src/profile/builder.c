#include "profile/builder.h"

#include "base/clock.h"
#include "profile/aggregator.h"
#include "profile/branch_history.h"
#include "stream/shaping.h"
#include "stream/summary.h"

#include <assert.h>

#define TIME_QUANTUM_USUAL (100 * MILLISECOND)

// ---- Samples

static void put_fact(struct profile_builder *builder, const struct moment *moment, const char *name)
{
    const struct stream *stream = builder->stream;
    const struct process *process = moment_process(stream, moment);
    struct buffer *text = &builder->text;
    if (streq(name, FACT_TIME)) {
        u64 quantum = builder->request->time_quantum ?: TIME_QUANTUM_USUAL;
        u64 time = moment->sample.time / quantum * quantum;
        bool is_fine = quantum % MICROSECOND || builder->request->nanoseconds;
        put_format(text, "%" PRIu64 ".%0*" PRIu64, time / SECOND, is_fine ? 9 : 6,
                   time % SECOND / (is_fine ? 1 : MICROSECOND));
    } else if (streq(name, FACT_PARENT)) {
        put_text(text, (stream->shaping ? stream->shaping->shaper.parent : NULL) ?: "[other]");
    } else if (streq(name, FACT_HOST)) {
        const char *host = moment_host(stream, moment);
        put_text(text, *host ? host : "[unknown]");
    } else if (streq(name, FACT_CGROUP)) {
        put_cgroup(text, moment_cgroup(stream, moment) ?: "[unknown]");
    } else if (streq(name, FACT_CGROUP_PATH)) {
        put_text(text, moment_cgroup(stream, moment) ?: "");
    } else if (starts_with(name, FACT_LABEL)) {
        const char *key = name + strlen(FACT_LABEL);
        put_text(text, stream->summary ? summary_label(stream->summary, &moment->sample, key) : "");
    } else if (streq(name, FACT_PROCESS) && stream->summary) {
        put_text(text, summary_label(stream->summary, &moment->sample, LABEL_PROCESS));
    } else if (streq(name, FACT_PROCESS)) {
        const struct thread *leader = tasks_find(&stream->tasks, moment->sample.pid);
        put_text(text, (leader && leader->named ? leader : moment->thread)->comm);
    } else if (process->cmdline) {
        put_text(text, process->cmdline);
    } else {
        put_format(text, "[%s]", moment->thread->comm);
    }
}

static const char *field_text(struct profile_builder *builder, const struct moment *moment,
                              const char *name)
{
    const struct sample *sample = &moment->sample;
    struct stream *stream = builder->stream;
    const struct tracepoint *tracepoint = stream_tracepoint(stream, sample->event);
    const struct trace_field *field;
    builder->text.size = 0;
    if (*name == *FACT_TIME)
        put_fact(builder, moment, name);
    else if (tracepoint && streq(name, "trace"))
        put_tracepoint(&builder->text, tracepoint, sample->raw, &stream->kernel_namer);
    else if (tracepoint && (field = event_field(stream, sample->event, name)))
        put_trace_field(&builder->text, tracepoint, field, sample->raw, &stream->kernel_namer);
    else
        return NULL;
    return intern_text(&builder->profile->texts, buffer_string(&builder->text));
}

struct last_comm *profile_builder_last_comm(struct profile_builder *builder, i32 tid)
{
    u32 index = map_intern(&builder->thread_by_tid, (u32)tid, builder->last_comms.count);
    if (index == builder->last_comms.count)
        vec_push(&builder->last_comms,
                 arena_copy(&builder->profile->last_comms, &(struct last_comm){0},
                            sizeof(struct last_comm)));
    return builder->last_comms.items[index];
}

static const char **update_last_comm(struct profile_builder *builder, i32 tid, const char *comm,
                                     u64 time)
{
    struct last_comm *last = profile_builder_last_comm(builder, tid);
    *last = (struct last_comm){comm, time};
    return &last->comm;
}

static struct context context_of(struct profile_builder *builder, const struct moment *moment)
{
    const struct profile_request *request = builder->request;
    const struct sample *sample = &moment->sample;
    struct context context = {
        .event = sample->event->index,
        .state = attr_state(&sample->event->attr),
        .comm = request->parts & CONTEXT_COMM ? moment->thread->comm : NULL,
        .last_comm =
            request->parts & CONTEXT_TID
                ? update_last_comm(builder, moment->thread->tid, moment->thread->comm, sample->time)
                : NULL,
        .program = request->parts & CONTEXT_PROGRAM ? moment->thread->process->program : NULL,
        .pid = request->parts & CONTEXT_PID ? sample->pid : 0,
        .tid = request->parts & CONTEXT_TID ? sample->tid : 0,
        .cpu = request->parts & CONTEXT_CPU ? sample->cpu : 0,
        .parallelism = request->parts & CONTEXT_PARALLELISM
                           ? parallelism_at(&builder->parallelism, moment)
                           : 0,
    };
    for (size_t i = 0; i < CONTEXT_FIELDS_MAX && request->fields[i]; i++)
        context.fields[i] = field_text(builder, moment, request->fields[i]);
    if (request->parts & CONTEXT_ACCESS) {
        struct stream *stream = builder->stream;
        struct access access = access_of(&builder->namer, stream, moment, request->access_parts);
        context.access = profile_intern_access(builder->profile, &access);
    }
    return context;
}

// Gives the aggregator the sample's stack, and returns its depth.
static size_t put_stack(struct profile_builder *builder, const struct moment *moment)
{
    struct callchain *callchain = &builder->callchain;
    stream_callchain(builder->stream, moment, callchain);
    if (unlikely(builder->request->branch_history))
        branch_history_rewrite(builder->request->branch_history, builder->stream, moment,
                               callchain);
    struct stack_cut cut = {builder->profile->truncated, builder->request->max_stack};
    u32 *stack = aggregator_stack(builder->aggregator, callchain->steps.count + 2);
    size_t depth = callchain_frames(callchain, cut, stack);
    u32 mark = builder->profile->marks[attr_state(&moment->sample.event->attr)];
    if (mark != NO_ID)
        stack[depth++] = mark;
    return depth;
}

static void set_context(struct profile_builder *builder, const struct context *context)
{
    struct profile *profile = builder->profile;
    if (profile->contexts.entries.count && memcmp(context, &builder->context, sizeof *context) == 0)
        return;
    builder->context = *context;
    if (context->program)
        frames_hold(profile->frames, context->program);
    builder->context_id = intern_bytes(&profile->contexts, context, sizeof *context);
}

static u32 add(struct profile_builder *builder, const struct context *context, frame_id frame,
               size_t depth, struct weight weight)
{
    set_context(builder, context);
    return aggregator_add(builder->aggregator, builder->context_id, frame, depth, weight);
}

// Most samples have the context of the one before, and for the usual requests that is quickly seen.
static bool keeps_context(const struct profile_builder *builder, const struct moment *moment)
{
    unsigned parts = builder->request->parts;
    const struct context *last = &builder->context;
    return !(parts & ~CONTEXT_COMM) && !builder->request->fields[0] &&
           builder->profile->contexts.entries.count && last->event == moment->sample.event->index &&
           (!parts || last->comm == moment->thread->comm);
}

static void add_branches(struct profile_builder *builder, const struct moment *moment,
                         struct context context)
{
    struct stream *stream = builder->stream;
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
        add(builder, &context, context.to, 0, (struct weight){1, 1});
    }
}

static struct error *add_sample(struct profile_builder *builder, const struct moment *moment)
{
    struct profile *profile = builder->profile;
    const struct profile_request *request = builder->request;
    const struct sample *sample = &moment->sample;
    u64 branches = sample->branches.left / sizeof(struct perf_branch_entry);
    struct weight weight = request->parts & CONTEXT_BRANCH
                               ? (struct weight){branches, branches}
                               : (struct weight){sample_total(sample), sample->period};
    if (request->operations && !access_is(sample, request->operations))
        return NULL;
    if (request->parts & CONTEXT_ACCESS)
        weight.period = access_cost(sample);
    vec_extend(&profile->totals, sample->event->index + 1, 0);
    struct event_total *total = &profile->totals.items[sample->event->index];
    weight_add(&total->all, weight);
    if (unlikely(request->parts & CONTEXT_PARALLELISM)) {
        u16 level = parallelism_at(&builder->parallelism, moment);
        total->latency += (double)weight.period / level;
        if (request->parallelisms && !int_vec_has(request->parallelisms, level))
            return NULL;
    }
    if (moment->kind != MOMENT_SELECTED)
        return NULL;
    weight_add(&total->selected, weight);

    if (request->parts & CONTEXT_BRANCH) {
        add_branches(builder, moment, context_of(builder, moment));
        return NULL;
    }
    if (!keeps_context(builder, moment)) {
        struct context context = context_of(builder, moment);
        set_context(builder, &context);
    }
    u32 tally = aggregator_add(builder->aggregator, builder->context_id, moment->frame,
                               request->stacks ? put_stack(builder, moment) : 0, weight);
    if (!request->then)
        return NULL;
    request->then->tally = tally;
    return request->then->sink.records(&request->then->sink, moment, 1);
}

// ---- The sink

static struct profile_builder *builder_of(struct sink *sink)
{
    return container_of(sink, struct profile_builder, sink);
}

static struct error *begin(struct sink *sink, struct stream *stream)
{
    const struct profile_request *request = builder_of(sink)->request;
    TRY(request->parts & CONTEXT_PARALLELISM ? parallelism_check(stream->header, stream->name)
                                             : NULL);
    struct tally_sink *then = request->then;
    return then && then->sink.begin ? then->sink.begin(&then->sink, stream) : NULL;
}

static struct error *add_samples(struct sink *sink, const struct moment *moments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(add_sample(builder_of(sink), &moments[i]));
    return NULL;
}

static struct error *add_in_parallel(struct sink *sink, const struct moment *moments, size_t count)
{
    struct profile_builder *builder = builder_of(sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        parallelism_see(&builder->parallelism, moment);
        TRY(moment->kind == MOMENT_OTHER ? NULL : add_sample(builder, moment));
    }
    return NULL;
}

static void start_profile(struct profile_builder *builder, struct profile *profile)
{
    assert(!builder->aggregator);
    assert(!profile->tallies.count);
    builder->profile = profile;
    profile_init(profile, builder->stream);
    builder->aggregator = aggregator_create(builder->request->then || builder->stream->shard);
}

void profile_builder_close(struct profile_builder *builder)
{
    if (builder->profile)
        aggregator_finish(take(builder->aggregator), take(builder->profile));
    map_clear(&builder->thread_by_tid);
    builder->last_comms.count = 0;
}

static struct error *finish(struct sink *sink)
{
    struct profile *profile = builder_of(sink)->profile;
    profile_builder_close(builder_of(sink));
    vec_extend(&profile->totals, profile->header->events.count, 0);
    frames_resolve(profile->frames);
    return NULL;
}

void profile_builder_init(struct profile_builder *builder, struct profile *profile,
                          struct stream *stream, const struct profile_request *request)
{
    bool weighs_time = !(request->parts & (CONTEXT_BRANCH | CONTEXT_ACCESS));
    *builder = (struct profile_builder){
        .sink = {begin, add_samples, .end = finish,
                 .takes = TAKES_UNSELECTED | (weighs_time ? TAKES_STAND_INS : 0),
                 .next = request->beside, .splitting = profile_builder_splitting(request)},
        .stream = stream,
        .request = request,
    };
    if (request->parts & CONTEXT_PARALLELISM) {
        builder->sink.records = add_in_parallel;
        builder->sink.takes |= TAKES_OTHER_RECORDS;
    }
    start_profile(builder, profile);
    for (size_t i = 0; stream->images.live && i < CONTEXT_FIELDS_MAX && request->fields[i]; i++)
        stream->identities.reads_proc |=
            streq(request->fields[i], FACT_CMDLINE) || starts_with(request->fields[i], FACT_CGROUP);
}

void profile_builder_deinit(struct profile_builder *builder)
{
    profile_builder_close(builder);
    vec_free(&builder->callchain.steps);
    buffer_free(&builder->text);
    access_namer_deinit(&builder->namer);
    map_deinit(&builder->thread_by_tid);
    vec_free(&builder->last_comms);
    map_deinit(&builder->parallelism.running);
}

struct error *profile_load(struct profile *profile, struct stream *stream,
                           const struct profile_request *request)
{
    scoped(profile_builder_deinit) struct profile_builder builder;
    profile_builder_init(&builder, profile, stream, request);
    return stream_run(stream, request->filter, &builder.sink);
}

// ---- Going on

void profile_builder_rotate(struct profile_builder *builder, struct profile *next)
{
    error_free(finish(&builder->sink));
    start_profile(builder, next);
}

void profile_builder_hand_over(struct profile_builder *builder, struct profile *finished)
{
    assert(builder->profile && finished != builder->profile);
    struct profile *profile = builder->profile;
    error_free(finish(&builder->sink));
    *finished = *profile;
    finished->names = xmalloc(sizeof *finished->names);
    finished->frames = &finished->names->frames;
    stream_forget(builder->stream, finished->names);
    access_namer_deinit(&builder->namer);
    builder->namer = (struct access_namer){0};
    *profile = (struct profile){0};
    start_profile(builder, profile);
}

// The number of samples is rounded up or down at random, so that on average it is exact.
static struct weight thin_out(struct profile_builder *builder, struct weight weight, double chance)
{
    double roll = (double)(hash_u64(hash_u64(++builder->dice)) >> 11) / 0x1p53;
    u64 kept = (u64)((double)weight.samples * chance + roll);
    return (struct weight){
        kept, kept ? (u64)((unsigned __int128)weight.period * kept / weight.samples) : 0};
}

static u32 copy_frame(struct profile_builder *builder, const struct profile *old, u32 id)
{
    struct frames *frames = builder->profile->frames;
    return old->frames == frames ? id : frames_copy(frames, &old->frames->list.items[id]);
}

static struct context copy_context(struct profile_builder *builder, const struct profile *old,
                                   u32 id)
{
    struct context context = *profile_context(old, id);
    struct interner *comms = &builder->stream->tasks.comms;
    profile_adopt_context(builder->profile, &context);
    if (context.last_comm)
        context.last_comm =
            update_last_comm(builder, context.tid, intern_text(comms, *context.last_comm), 0);
    if (builder->request->parts & CONTEXT_BRANCH) {
        context.from = copy_frame(builder, old, context.from);
        context.to = copy_frame(builder, old, context.to);
    }
    return context;
}

static size_t copy_stack(struct profile_builder *builder, const struct profile *old, stack_id stack)
{
    const struct stacks *stacks = &old->stacks;
    size_t depth = 0;
    for (u32 node = stack; node != EMPTY_STACK; node = stacks->nodes.items[node].caller)
        depth++;
    u32 *frame = aggregator_stack(builder->aggregator, depth) + depth;
    for (u32 node = stack; node != EMPTY_STACK; node = stacks->nodes.items[node].caller)
        *--frame = copy_frame(builder, old, stacks->nodes.items[node].top);
    return depth;
}

void profile_builder_carry_over(struct profile_builder *builder, const struct profile *old,
                                double chance)
{
    assert(old != builder->profile);
    assert(old->stream == builder->stream);
    assert(chance >= 0 && chance <= 1);
    struct profile *profile = builder->profile;
    vec_extend(&profile->totals, old->totals.count, 0);
    vec_each (tally, &old->tallies) {
        struct weight weight = thin_out(builder, tally->weight, chance);
        if (!weight.samples)
            continue;
        struct context context = copy_context(builder, old, tally->context);
        add(builder, &context, copy_frame(builder, old, tally->frame),
            copy_stack(builder, old, tally->stack), weight);
        weight_add(&profile->totals.items[context.event].all, weight);
        weight_add(&profile->totals.items[context.event].selected, weight);
    }
    vec_each (total, &old->totals) {
        struct weight unselected = {total->all.samples - total->selected.samples,
                                    total->all.period - total->selected.period};
        weight_add(&profile->totals.items[total - old->totals.items].all,
                   thin_out(builder, unselected, chance));
    }
}
