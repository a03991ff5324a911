#include "analysis/explain/rules.h"

#include "base/clock.h"

// Less than this is too few samples, or too little time, to be worth a word.
#define FINDING_TIME_MIN (5 * MILLISECOND)
enum {
    FINDING_SAMPLES_MIN = 20,
    CALLER_PERCENT_MAX = 85, // of all computing; a function with more below it is another main()
    SITE_PERCENT_MIN = 15,   // of its finding, for a second site or one that only queued
};

typedef VEC(const struct cost *) cost_vec;

// ---- The heaviest of something

#define NO_KEY UINT64_MAX

// Tells costs apart, or gives NO_KEY for one that does not count.
typedef u64 cost_keyer(const struct cost *cost);

struct keyed_sum {
    u64 key, time;
    const struct cost *heaviest; // NULL if there are no costs
};

typedef VEC(struct keyed_sum) keyed_sum_vec;

static int heaviest_first(const void *left, const void *right)
{
    const struct keyed_sum *a = left, *b = right;
    return COMPARE(b->time, a->time) ?: COMPARE(a->heaviest, b->heaviest);
}

static keyed_sum_vec sum_by(const cost_vec *costs, cost_keyer *key_of)
{
    keyed_sum_vec sums = {0};
    scoped(map_deinit) struct map by_key = {0};
    vec_each (each, costs) {
        u64 key = key_of(*each);
        if (key == NO_KEY)
            continue;
        u32 id = map_intern(&by_key, key, sums.count);
        struct keyed_sum *sum =
            id < sums.count ? &sums.items[id] : vec_push(&sums, (struct keyed_sum){key, 0, *each});
        sum->time += (*each)->time;
        sum->heaviest = (*each)->time > sum->heaviest->time ? *each : sum->heaviest;
    }
    vec_sort(&sums, heaviest_first);
    return sums;
}

static struct keyed_sum heaviest_by(const cost_vec *costs, cost_keyer *key_of)
{
    autovec keyed_sum_vec sums = sum_by(costs, key_of);
    return sums.count ? sums.items[0] : (struct keyed_sum){NO_KEY};
}

static cost_vec those_with(const cost_vec *costs, cost_keyer *key_of, u64 key)
{
    cost_vec chosen = {0};
    vec_each (each, costs)
        if (key_of(*each) == key)
            vec_push(&chosen, *each);
    return chosen;
}

static u64 key_of_text(const char *text)
{
    return text ? hash_bytes(text, strlen(text)) : NO_KEY;
}

static u64 by_nothing(const struct cost *cost)
{
    return 0;
}

static u64 by_function(const struct cost *cost)
{
    return cost->place.function == NO_ID ? NO_KEY : cost->place.function;
}

// Code without a name goes by its binary.
static u64 by_site(const struct cost *cost)
{
    return cost->place.function == NO_ID ? key_of_text(cost->place.binary) : cost->place.function;
}

static u64 by_line(const struct cost *cost)
{
    return pair_key(cost->place.line, cost->key.activity) ^ key_of_text(cost->callee ?: "");
}

static u64 by_program(const struct cost *cost)
{
    return (uintptr_t)cost->key.program;
}

static u64 by_syscall(const struct cost *cost)
{
    return key_of_text(cost->syscall);
}

static u64 by_peer(const struct cost *cost)
{
    return cost->key.peer ? (uintptr_t)cost->key.peer ^ pair_key(cost->peer_place.function, 0)
                          : NO_KEY;
}

// ---- Findings

struct rule_runner {
    struct explanation *explanation;
    bool *is_claimed; // for each cost
    u64 own_time;     // the total, less the queueing behind other programs
};

static size_t find_sites(const cost_vec *costs, struct finding_site *sites, size_t count_max)
{
    autovec keyed_sum_vec sums = sum_by(costs, by_site);
    size_t count = 0;
    u64 whole = heaviest_by(costs, by_nothing).time;
    vec_each (sum, &sums) {
        bool is_optional = count || sum->heaviest->key.activity == ACTIVITY_QUEUED ||
                           sum->heaviest->key.activity == ACTIVITY_THROTTLED;
        if (count == count_max || (is_optional && percent(sum->time, whole) < SITE_PERCENT_MIN))
            break;
        autovec cost_vec own = those_with(costs, by_site, sum->key);
        const struct cost *cost = heaviest_by(&own, by_line).heaviest;
        bool wraps = cost->key.activity == ACTIVITY_COMPUTING && cost->traits & TRAIT_WRAPPER;
        sites[count++] =
            (struct finding_site){sum->time, wraps ? ACTIVITY_KERNEL : cost->key.activity,
                                  cost->place, cost->key.program, cost->callee ?: cost->syscall};
    }
    return count;
}

// `caller` is the one site to show, or NULL.
static void add_finding(struct rule_runner *runner, const struct finding_rule *rule,
                        const cost_vec *costs, const struct code_place *caller)
{
    struct explanation *explanation = runner->explanation;
    struct explained_finding *finding =
        vec_push(&explanation->findings, (struct explained_finding){rule});
    const struct cost *in_call = heaviest_by(costs, by_syscall).heaviest;
    struct cost_group group = {explanation, finding, heaviest_by(costs, by_nothing).heaviest,
                               heaviest_by(costs, by_program).heaviest->key.program,
                               in_call ? in_call->syscall : NULL};
    vec_each (each, costs) {
        const struct cost *cost = *each;
        bool wakes = cost->key.circumstance == WAKING_UP;
        runner->is_claimed[cost - explanation->costs.list.items] = true;
        finding->time += cost->time;
        finding->waking += wakes ? cost->time : 0;
        group.whole += wakes ? 0 : cost->whole;
        *(wakes ? &group.wake_ups : &group.episodes) += cost->episodes;
    }
    finding->site_count = caller ? 1 : find_sites(costs, finding->sites, FINDING_SITES_MAX);
    if (caller)
        finding->sites[0] =
            (struct finding_site){finding->time, ACTIVITY_COMPUTING, *caller, group.program};
    struct keyed_sum peer = heaviest_by(costs, by_peer);
    if (rule->peer && peer.heaviest)
        finding->peer = (struct finding_site){peer.time, .place = peer.heaviest->peer_place,
                                              .program = peer.heaviest->key.peer};
    struct buffer summary = {0};
    rule->summarise(&summary, &group);
    finding->summary = buffer_take(&summary);
}

// Other programs' load must not hide a cause, so it does not count towards the whole. But it does
// crowd threads onto the CPUs that are left, so to be blamed on their number, queueing takes more.
static bool is_enough(const struct rule_runner *runner, const struct finding_rule *rule,
                      const struct cost *example, u64 time)
{
    const struct costs *costs = &runner->explanation->costs;
    u64 whole = runner->own_time;
    if (example->key.circumstance == BEHIND_OTHERS)
        whole = costs->total;
    else if (example->key.circumstance == BEHIND_OWN_THREADS)
        whole = MIN(costs->total, 4 * whole);
    return percent(time, whole) >= MAX(rule->percent_min, FINDING_PERCENT_MIN) &&
           (time >= FINDING_TIME_MIN || !costs->is_timed);
}

static void apply_to_groups(struct rule_runner *runner, const struct finding_rule *rule,
                            const cost_vec *matched)
{
    cost_keyer *key_of = rule->grouping == GROUP_BY_FUNCTION  ? by_function
                         : rule->grouping == GROUP_BY_PROGRAM ? by_program
                                                              : by_nothing;
    autovec keyed_sum_vec sums = sum_by(matched, key_of);
    vec_each (sum, &sums) {
        if (!is_enough(runner, rule, sum->heaviest, sum->time))
            break;
        autovec cost_vec group = those_with(matched, key_of, sum->key);
        add_finding(runner, rule, &group, NULL);
    }
}

// ---- Callers

struct caller_sum {
    u64 time;
    const struct cost *last; // that was added, so that recursion counts once
    const struct cost *heaviest;
    struct code_place place; // in the heaviest
    size_t depth;            // likewise, from the innermost
};

static bool is_below(struct costs *costs, const struct cost *cost, function_id function)
{
    struct frame_walk walk =
        frame_walk_stack(costs->finder.frames, costs->finder.stacks, cost->key.stack);
    while (frame_walk_next(&walk))
        if (walk.named.site->function == function)
            return true;
    return false;
}

static void add_to_callers(struct costs *costs, const struct cost *cost, struct caller_sum *sums)
{
    struct frame_walk walk =
        frame_walk_stack(costs->finder.frames, costs->finder.stacks, cost->key.stack);
    for (size_t depth = 0; frame_walk_next(&walk); depth++) {
        function_id function = walk.named.site->function;
        if (function == NO_ID || sums[function].last == cost ||
            !is_own_code(&costs->finder, &walk.named))
            continue;
        struct caller_sum *sum = &sums[function];
        sum->time += cost->time;
        sum->last = cost;
        if (!sum->heaviest || cost->time > sum->heaviest->time)
            *sum = (struct caller_sum){sum->time, cost, cost, code_place_of(&walk.named), depth};
    }
}

static void apply_under_caller(struct rule_runner *runner, const struct finding_rule *rule,
                               const cost_vec *matched)
{
    struct costs *costs = &runner->explanation->costs;
    size_t count = costs->finder.frames->functions.count;
    autofree struct caller_sum *sums = xcalloc(count + 1, sizeof *sums);
    vec_each (each, matched)
        add_to_callers(costs, *each, sums);
    const struct caller_sum *best = NULL;
    for (const struct caller_sum *sum = sums; sum < sums + count; sum++)
        if (sum->time && is_enough(runner, rule, sum->heaviest, sum->time) &&
            (!best || (COMPARE(sum->time, best->time) ?: COMPARE(sum->depth, best->depth)) < 0))
            best = sum;
    if (!best ||
        percent(best->time, runner->explanation->account[ACTIVITY_COMPUTING]) > CALLER_PERCENT_MAX)
        return;
    autovec cost_vec group = {0};
    vec_each (each, matched)
        if (is_below(costs, *each, best->place.function))
            vec_push(&group, *each);
    add_finding(runner, rule, &group, &best->place);
}

// ---- The explanation

static void apply_rule(struct rule_runner *runner, const struct finding_rule *rule)
{
    const struct costs *costs = &runner->explanation->costs;
    autovec cost_vec matched = {0};
    vec_each (cost, &costs->list)
        if (!runner->is_claimed[cost - costs->list.items] && rule->matches(costs, cost))
            vec_push(&matched, cost);
    (rule->grouping == GROUP_UNDER_CALLER ? apply_under_caller : apply_to_groups)(runner, rule,
                                                                                  &matched);
}

static int largest_first(const void *left, const void *right)
{
    const struct explained_finding *a = left, *b = right;
    return COMPARE(b->time, a->time) ?: COMPARE(a->rule, b->rule) ?: strcmp(a->summary, b->summary);
}

void explanation_build(struct explanation *explanation, const struct episodes *episodes,
                       const struct gauges *gauges, const struct cost_request *request)
{
    *explanation = (struct explanation){0};
    struct costs *costs = &explanation->costs;
    costs_build(costs, episodes, gauges, request);
    autofree bool *is_claimed = xcalloc(costs->list.count + 1, sizeof(bool));
    struct rule_runner runner = {explanation, is_claimed, costs->total};
    autovec cost_vec all = {0};
    vec_each (cost, &costs->list) {
        explanation->account[cost_heading(cost)] += cost->time;
        runner.own_time -= cost->key.circumstance == BEHIND_OTHERS ? cost->time : 0;
        vec_push(&all, cost);
    }
    find_sites(&all, &explanation->largest, 1);
    explanation->is_too_brief =
        costs->basis == BASIS_CPU ? episodes->list.count < FINDING_SAMPLES_MIN
                                  : runner.own_time < 2 * FINDING_TIME_MIN && costs->total < SECOND;
    for (const struct finding_rule *rule = finding_rules; rule->name; rule++)
        if (!explanation->is_too_brief)
            apply_rule(&runner, rule);
    vec_sort(&explanation->findings, largest_first);
}

void explanation_deinit(struct explanation *explanation)
{
    vec_each (finding, &explanation->findings)
        free(finding->summary);
    vec_free(&explanation->findings);
    costs_deinit(&explanation->costs);
}

const char *explanation_function(const struct explanation *explanation, struct code_place place)
{
    return place.function == NO_ID
               ? NULL
               : frames_function_name(explanation->costs.finder.frames, place.function);
}
