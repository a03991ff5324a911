#include "profile/live.h"

void live_begin(struct live_profile *live)
{
    struct profile *profile = &live->profile;
    profile->header = live->stream->header;
    profile->frames = &live->stream->frames;
    profile->truncated = stream_label(live->stream, "[truncated]");
    memset(profile->marks, 0xff, sizeof profile->marks);
    vec_extend(&profile->totals, profile->header->events.count, 0);
}

void live_deinit(struct live_profile *live)
{
    profile_deinit(&live->profile);
    pairs_deinit(&live->places);
    map_deinit(&live->tally_by_place);
    *live = (struct live_profile){.dice = live->dice, live->stream, live->request};
}

// A thread that changes its name has samples under both.
static void add_tally(struct live_profile *live, struct context context, struct tally tally)
{
    struct profile *profile = &live->profile;
    if (context.last_comm) {
        u32 id = intern_bytes(&profile->texts, context.last_comm, sizeof *context.last_comm);
        context.last_comm = (const char *const *)interned(&profile->texts, id);
    }
    tally.context = intern_bytes(&profile->contexts, &context, sizeof context);
    u32 place = pairs_intern(&live->places, tally.frame, tally.context, live->place_count);
    live->place_count += place == live->place_count;
    u32 id =
        map_intern(&live->tally_by_place, pair_key(place, tally.stack), profile->tallies.count);
    if (id == profile->tallies.count)
        vec_push(&profile->tallies, tally);
    else
        weight_add(&profile->tallies.items[id].weight, tally.weight);
    weight_add(&profile->totals.items[context.event].all, tally.weight);
    weight_add(&profile->totals.items[context.event].selected, tally.weight);
}

void live_add(struct live_profile *live, const struct moment *moment, const struct trace *trace)
{
    const struct sample *sample = &moment->sample;
    struct weight weight = {1, sample->period};
    unsigned parts = live->request->parts;
    if (!filter_selects(live->request->filter, live->profile.frames, moment)) {
        weight_add(&live->profile.totals.items[sample->event->index].all, weight);
        return;
    }
    struct context context = {
        .event = sample->event->index,
        .comm = parts & CONTEXT_COMM ? moment->thread->comm : NULL,
        .last_comm = parts & CONTEXT_TID ? &moment->thread->comm : NULL,
        .pid = parts & CONTEXT_PID ? sample->pid : 0,
        .tid = parts & CONTEXT_TID ? sample->tid : 0,
        .cpu = parts & CONTEXT_CPU ? sample->cpu : 0,
    };
    u32 stack =
        trace ? profile_intern_trace(&live->profile, trace, live->request->max_stack) : EMPTY_STACK;
    add_tally(live, context, (struct tally){0, moment->frame, stack, weight});
}

// The number of samples is rounded up or down at random, so that on average it is exact.
static struct weight thin_out(struct live_profile *live, struct weight weight, double chance)
{
    double roll = (double)(hash_u64(hash_u64(++live->dice)) >> 11) / 0x1p53;
    u64 kept = (u64)((double)weight.samples * chance + roll);
    return (struct weight){
        kept, kept ? (u64)((unsigned __int128)weight.period * kept / weight.samples) : 0};
}

// `copies` has the new number of each old stack that has one.
static u32 copy_stack(struct stacks *to, const struct stacks *from, u32 stack, u32 *copies,
                      u32_vec *pending)
{
    for (; stack != EMPTY_STACK && copies[stack] == NO_ID; stack = from->nodes.items[stack].caller)
        vec_push(pending, stack);
    u32 copy = stack == EMPTY_STACK ? EMPTY_STACK : copies[stack];
    while (pending->count) {
        stack = vec_pop(pending);
        copy = copies[stack] = stacks_push(to, copy, from->nodes.items[stack].top);
    }
    return copy;
}

struct profile live_take(struct live_profile *live, double chance)
{
    struct profile old = live->profile;
    live->profile = (struct profile){0};
    live_deinit(live);
    live_begin(live);
    autovec u32_vec copies = {0}, pending = {0};
    vec_extend(&copies, old.stacks.nodes.count, 0xff);
    vec_each (each, &old.tallies) {
        struct tally tally = *each;
        tally.weight = thin_out(live, tally.weight, chance);
        if (!tally.weight.samples)
            continue;
        tally.stack =
            copy_stack(&live->profile.stacks, &old.stacks, tally.stack, copies.items, &pending);
        add_tally(live, *profile_context(&old, tally.context), tally);
    }
    vec_each (total, &old.totals) {
        struct weight unselected = {total->all.samples - total->selected.samples,
                                    total->all.period - total->selected.period};
        weight_add(&live->profile.totals.items[total - old.totals.items].all,
                   thin_out(live, unselected, chance));
    }
    frames_resolve(old.frames);
    return old;
}
