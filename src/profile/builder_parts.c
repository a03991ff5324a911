// Splits the profile builder among the shards of a recording (stream/shards.h). Each part builds a
// profile of its own, whose stacks and tallies are then added to the whole's, piece by piece.
#include "profile/aggregator.h"
#include "profile/builder.h"

struct builder_part {
    struct profile_builder builder;
    struct profile profile;
    struct profile_request request;
    const struct splitting *then; // of the request's sink, or NULL
    bool names_ahead;

    VEC(struct aggregator_size) piece_ends;
    size_t joined;
    u32_vec new_stacks, new_contexts, new_tallies;
};

static struct profile_builder *whole_of(struct sink *sink)
{
    return container_of(sink, struct profile_builder, sink);
}

static struct builder_part *part_of(struct sink *sink)
{
    return container_of(sink, struct builder_part, builder.sink);
}

static struct error *close_part(struct sink *sink)
{
    profile_builder_close(&part_of(sink)->builder);
    return NULL;
}

static struct sink *split(struct sink *sink, struct stream *stream)
{
    const struct profile_builder *whole = whole_of(sink);
    struct builder_part *part = xmalloc(sizeof *part);
    *part =
        (struct builder_part){.request = *whole->request, .names_ahead = stream == whole->stream};
    part->request.beside = NULL;
    if (part->request.then) {
        struct sink *then = &part->request.then->sink;
        part->then = then->splitting;
        part->request.then = container_of(part->then->split(then, stream), struct tally_sink, sink);
        part->request.then->new_tallies = &part->new_tallies;
    }
    profile_builder_init(&part->builder, &part->profile, stream, &part->request);
    part->builder.sink.end = close_part;
    stream->images.prefetch_kernel &= part->names_ahead;
    return &part->builder.sink;
}

// Naming some frames reads most of the symbols and debug data that the rest will need. That is best
// done while the other shards have work: after the first piece, the second, the fourth and so on.
static void end_piece(struct sink *sink)
{
    struct builder_part *part = part_of(sink);
    size_t before = part->piece_ends.count;
    if (part->names_ahead && (before & (before + 1)) == 0)
        frames_resolve(part->profile.frames);
    vec_push(&part->piece_ends, aggregator_size(part->builder.aggregator));
    if (part->then)
        part->then->end_piece(&part->request.then->sink);
}

static u32 join_context(struct profile_builder *whole, struct context context,
                        const struct shard *shard)
{
    struct profile *profile = whole->profile;
    struct interner *comms = &whole->stream->tasks.comms;
    profile_adopt_context(profile, &context);
    if (context.last_comm) {
        const struct last_comm *more = container_of(context.last_comm, struct last_comm, comm);
        struct last_comm *last = profile_builder_last_comm(whole, context.tid);
        if (more->time >= last->time)
            *last = (struct last_comm){intern_text(comms, more->comm), more->time};
        context.last_comm = &last->comm;
    }
    if (context.program)
        frames_hold(profile->frames, context.program = shard_own_image(shard, context.program));
    whole->context = context;
    return whole->context_id = intern_bytes(&profile->contexts, &context, sizeof context);
}

static stack_id new_stack(const struct builder_part *part, stack_id stack)
{
    return stack == EMPTY_STACK ? stack : part->new_stacks.items[stack];
}

static void join_totals(struct profile *whole, const struct profile *part)
{
    vec_extend(&whole->totals, part->totals.count, 0);
    vec_each (more, &part->totals) {
        struct event_total *total = &whole->totals.items[more - part->totals.items];
        weight_add(&total->all, more->all);
        weight_add(&total->selected, more->selected);
    }
}

// A tally is added with the piece that it first appeared in, but with the weight of all.
static void join_piece(struct sink *whole_sink, struct sink *sink, const struct shard *shard)
{
    struct profile_builder *whole = whole_of(whole_sink);
    struct builder_part *part = part_of(sink);
    const struct profile *profile = &part->profile;
    const u32 *new_frames = shard->new_frames.items;
    if (!part->joined) {
        join_totals(whole->profile, profile);
        vec_reserve(&part->new_stacks, profile->stacks.nodes.count);
        vec_reserve(&part->new_tallies, profile->tallies.count);
    }
    struct aggregator_size end = part->piece_ends.items[part->joined++];
    struct stacks *stacks = aggregator_stacks(whole->aggregator);
    while (part->new_stacks.count < end.stacks) {
        struct stack_node node = profile->stacks.nodes.items[part->new_stacks.count];
        vec_push(&part->new_stacks,
                 stacks_push(stacks, new_stack(part, node.caller), new_frames[node.top]));
    }
    while (part->new_tallies.count < end.tallies) {
        struct tally tally = profile->tallies.items[part->new_tallies.count];
        if (tally.context == part->new_contexts.count)
            vec_push(&part->new_contexts,
                     join_context(whole, *profile_context(profile, tally.context), shard));
        tally = (struct tally){part->new_contexts.items[tally.context], new_frames[tally.frame],
                               new_stack(part, tally.stack), tally.weight};
        vec_push(&part->new_tallies, aggregator_add_tally(whole->aggregator, &tally));
    }
    if (part->then)
        part->then->join_piece(&whole->request->then->sink, &part->request.then->sink, shard);
}

static void end_join(struct sink *sink)
{
    struct tally_sink *then = whole_of(sink)->request->then;
    if (then)
        then->sink.splitting->end_join(&then->sink);
}

static void destroy(struct sink *sink)
{
    autofree struct builder_part *part = part_of(sink);
    profile_builder_deinit(&part->builder);
    profile_deinit(&part->profile);
    if (part->then)
        part->then->destroy(&part->request.then->sink);
    vec_free(&part->piece_ends);
    vec_free(&part->new_stacks);
    vec_free(&part->new_contexts);
    vec_free(&part->new_tallies);
}

const struct splitting *profile_builder_splitting(const struct profile_request *request)
{
    static const struct splitting splitting = {split,      NULL,     end_piece,
                                               join_piece, end_join, destroy};
    enum {
        JOINED = CONTEXT_COMM | CONTEXT_PID | CONTEXT_TID | CONTEXT_CPU | CONTEXT_PROGRAM
    };
    return !(request->parts & ~JOINED) && (!request->then || request->then->sink.splitting)
               ? &splitting
               : NULL;
}
