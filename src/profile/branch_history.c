#include "profile/branch_history.h"

enum {
    CALL_SIZE_MAX = 15, // on x86
    BRANCHES_MAX = 256, // no hardware keeps more, and the search for loops is quadratic
};

void branch_facts_add(struct branch_facts *sum, const struct branch_facts *more)
{
    sum->taken += more->taken;
    sum->cycles += more->cycles;
    sum->judged += more->judged;
    sum->predicted += more->predicted;
    sum->aborted += more->aborted;
    sum->loops += more->loops;
    sum->turns += more->turns;
    sum->turn_cycles += more->turn_cycles;
}

// Hardware that has fewer branches than room fills up with zeros.
static void read_branches(struct branch_history *history, struct bytes bytes)
{
    history->branches.count = 0;
    for (struct branch branch;
         history->branches.count < BRANCHES_MAX && get_branch(&bytes, &branch);)
        if (branch.from || branch.to)
            vec_push(&history->branches, branch);
}

// Of the `count` branches, how many lie in a loop whose turns have `length` each. The oldest turn
// may have been cut short. 0 unless there are two whole turns.
static size_t loop_extent(const struct branch *branches, size_t count, size_t length)
{
    size_t end = length;
    while (end < count && branches[end].from == branches[end - length].from &&
           branches[end].to == branches[end - length].to)
        end++;
    return end < 2 * length ? 0 : end == count ? end : end - end % length;
}

static void add_branch(struct branch_history *history, struct stream *stream,
                       const struct moment *moment, const struct branch *branch)
{
    vec_push(&history->steps,
             (struct step){branch->to, stream_locate_any(stream, moment->thread, branch->to)});
    vec_push(&history->steps,
             (struct step){branch->from, stream_locate_any(stream, moment->thread, branch->from)});
    vec_push(&history->latest,
             (struct branch_facts){1, branch->cycles, branch->predicted || branch->mispredicted,
                                   branch->predicted, branch->aborted});
}

// Adds the first of the branches, or the newest turn of the shortest loop that starts with it.
// Returns how many that stands for.
static size_t add_turn(struct branch_history *history, struct stream *stream,
                       const struct moment *moment, const struct branch *branches, size_t count)
{
    size_t length = 0, extent = 0;
    while (!extent && 2 * ++length <= count)
        extent = loop_extent(branches, count, length);
    length = extent ? length : 1;
    for (size_t i = 0; i < length; i++)
        add_branch(history, stream, moment, &branches[i]);
    struct branch_facts *first = vec_last(&history->latest) - (length - 1);
    first->loops = extent > 0;
    first->turns = extent / length;
    for (size_t i = 0; i < first->turns * length; i++)
        first->turn_cycles += branches[i].cycles;
    return extent ?: 1;
}

void branch_history_rewrite(struct branch_history *history, struct stream *stream,
                            const struct moment *moment, struct callchain *callchain)
{
    read_branches(history, moment->sample.branches);
    history->steps.count = history->latest.count = 0;
    size_t count = history->branches.count;
    for (size_t at = 0; at < count;)
        at += add_turn(history, stream, moment, history->branches.items + at, count - at);
    history->latest.count = MIN(history->latest.count, history->branches_max);

    size_t caller = count > 0; // the first step is the sampled instruction
    vec_each (branch, &history->branches)
        caller += caller < callchain->steps.count &&
                  callchain->steps.items[caller].address - branch->from <= CALL_SIZE_MAX;
    for (; caller < callchain->steps.count; caller++)
        vec_push(&history->steps, callchain->steps.items[caller]);
    step_vec spare = callchain->steps;
    callchain->steps = history->steps;
    history->steps = spare;
}

// Samples of one tally have the same frames, so their branches are the same.
static struct error *add_facts(struct sink *sink, const struct moment *moments, size_t count)
{
    struct branch_history *history = container_of(sink, struct branch_history, sink.sink);
    vec_extend(&history->by_tally, (size_t)history->sink.tally + 1, 0);
    struct branch_run *run = &history->by_tally.items[history->sink.tally];
    if (!run->count) {
        *run = (struct branch_run){history->facts.count, history->latest.count};
        vec_extend(&history->facts, run->first + run->count, 0);
    }
    for (size_t i = 0; i < MIN(run->count, history->latest.count); i++)
        branch_facts_add(&history->facts.items[run->first + i], &history->latest.items[i]);
    return NULL;
}

void branch_history_init(struct branch_history *history, struct profile_request *request)
{
    *history = (struct branch_history){
        .sink.sink.records = add_facts,
        .branches_max = request->max_stack ? (request->max_stack + 1) / 2 : UINT64_MAX};
    request->stacks = true;
    request->branch_history = history;
    request->then = &history->sink;
}

void branch_history_deinit(struct branch_history *history)
{
    vec_free(&history->facts);
    vec_free(&history->by_tally);
    vec_free(&history->branches);
    vec_free(&history->latest);
    vec_free(&history->steps);
}
