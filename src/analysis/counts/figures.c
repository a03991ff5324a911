#include "analysis/counts/figures.h"

#include "base/clock.h"

#include <math.h>

// The type and config of a generic event in one number.
#define KIND(type, config) ((u64)(type) << 32 | (config))
#define HARDWARE(name) KIND(PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name)
#define LOADS(cache) KIND(PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache)
#define MISSES(cache) (LOADS(cache) | PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

// Events that are shown as a percentage of another.
static const struct share {
    u64 part, whole;
    const char *label;
} shares[] = {
    {HARDWARE(STALLED_CYCLES_FRONTEND), HARDWARE(CPU_CYCLES), "frontend cycles idle"},
    {HARDWARE(STALLED_CYCLES_BACKEND), HARDWARE(CPU_CYCLES), "backend cycles idle"},
    {HARDWARE(BRANCH_MISSES), HARDWARE(BRANCH_INSTRUCTIONS), "of all branches"},
    {HARDWARE(CACHE_MISSES), HARDWARE(CACHE_REFERENCES), "of all cache refs"},
    {MISSES(L1D), LOADS(L1D), "of all L1-dcache accesses"},
    {MISSES(L1I), LOADS(L1I), "of all L1-icache accesses"},
    {MISSES(LL), LOADS(LL), "of all LL-cache accesses"},
    {MISSES(DTLB), LOADS(DTLB), "of all dTLB cache accesses"},
    {MISSES(ITLB), LOADS(ITLB), "of all iTLB cache accesses"},
};

struct figure_place {
    const struct count_table *table;
    struct count_row *rows, *end;
};

static u64 kind_of(const struct count_row *row)
{
    return KIND(row->event->attr.type, row->event->attr.config & PERF_HW_EVENT_MASK);
}

static bool same_cgroup(const struct count_row *a, const struct count_row *b)
{
    return streq(a->event->cgroup ?: "", b->event->cgroup ?: "");
}

// Whether two rows counted the same code on the same cores.
static bool comparable(const struct count_row *a, const struct count_row *b)
{
    const struct perf_event_attr *left = &a->event->attr, *right = &b->event->attr;
    bool a_merged = a->name == a->event->family_name, b_merged = b->name == b->event->family_name;
    return same_cgroup(a, b) && left->exclude_user == right->exclude_user &&
           left->exclude_kernel == right->exclude_kernel &&
           left->exclude_host == right->exclude_host && left->exclude_idle == right->exclude_idle &&
           a_merged == b_merged && (a_merged || left->config >> 32 == right->config >> 32);
}

// The count of an event to set `row` against, from its own group if possible; or 0.
static double partner(const struct figure_place *place, const struct count_row *row, u64 kind)
{
    double found = 0;
    for (const struct count_row *other = place->rows; other < place->end; other++)
        if (kind_of(other) == kind && comparable(row, other) &&
            (found == 0 || other->event->leader == row->event->leader))
            found = other->value.mean;
    return found;
}

static double clock_seconds(const struct figure_place *place, const struct count_row *row)
{
    for (const struct count_row *other = place->rows; other < place->end; other++)
        if (attr_is_clock(&other->event->attr) && !other->event->tool && same_cgroup(row, other))
            return other->value.mean / other->event->scale / SECOND;
    return 0;
}

static void add_quotient(struct count_row *row, double above, double below, struct figure figure)
{
    figure.value = above / below * (figure.is_percentage ? 100 : 1);
    if (below > 0)
        vec_push(&row->figures, figure);
}

static void add_rate(struct count_row *row, double seconds)
{
    static const char *const labels[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    size_t step = 0;
    for (; step + 1 < ARRAY_SIZE(labels) && row->value.mean > 1000 * seconds; step++)
        seconds *= 1000;
    add_quotient(row, row->value.mean, seconds,
                 (struct figure){.decimals = 3, .label = labels[step]});
}

static void derive_instructions(const struct figure_place *place, struct count_row *row)
{
    add_quotient(row, row->value.mean, partner(place, row, HARDWARE(CPU_CYCLES)),
                 (struct figure){.decimals = 2, .label = "insn per cycle"});
    double stalled = fmax(partner(place, row, HARDWARE(STALLED_CYCLES_FRONTEND)),
                          partner(place, row, HARDWARE(STALLED_CYCLES_BACKEND)));
    if (stalled > 0)
        add_quotient(row, stalled, row->value.mean,
                     (struct figure){.decimals = 2, .label = "stalled cycles per insn"});
}

static void derive_usual(const struct figure_place *place, struct count_row *row)
{
    double value = row->value.mean;
    u64 kind = kind_of(row);
    for (size_t i = 0; i < ARRAY_SIZE(shares); i++) {
        if (kind == shares[i].part) {
            add_quotient(
                row, value, partner(place, row, shares[i].whole),
                (struct figure){.decimals = 2, .is_percentage = true, .label = shares[i].label});
            return;
        }
    }
    if (attr_is_clock(&row->event->attr))
        add_quotient(row, value / row->event->scale / SECOND, place->table->elapsed.mean,
                     (struct figure){.decimals = 3, .label = "CPUs utilized"});
    else if (kind == HARDWARE(INSTRUCTIONS))
        derive_instructions(place, row);
    else if (kind == HARDWARE(CPU_CYCLES))
        add_quotient(row, value, clock_seconds(place, row) * SECOND,
                     (struct figure){.decimals = 3, .label = "GHz"});
    else
        add_rate(row, clock_seconds(place, row));
}

// What a family of events counted in this place, or NaN.
static double family_count(const struct figure_place *place, u32 family, bool is_raw)
{
    double sum = NAN;
    for (const struct count_row *row = place->rows; row < place->end; row++)
        if (row->event->family == family && row->state == COUNT_KNOWN)
            sum = (isnan(sum) ? 0 : sum) + row->value.mean / (is_raw ? row->event->scale : 1);
    return sum;
}

static void derive_metric(const struct figure_place *place, const struct metric_use *use)
{
    autofree double *operands = xcalloc(use->family_count + 1, sizeof *operands);
    operands[0] = place->table->elapsed.mean;
    for (u32 i = 0; i < use->family_count; i++)
        operands[i + 1] = family_count(place, use->first_family + i, use->takes_raw_counts);
    struct count_row *row = place->rows;
    while (row < place->end && row->event->family != use->first_family + use->beside)
        row++;
    double value = use->factor * formula_evaluate(use->steps, use->step_count, operands);
    if (row < place->end && isfinite(value))
        vec_push(&row->figures, (struct figure){value, use->is_percentage ? 1 : 2,
                                                use->is_percentage, use->name, true});
}

void figures_derive(const struct count_table *table, struct count_row *rows, size_t count)
{
    const struct figure_place place = {table, rows, rows + count};
    if (table->metrics)
        vec_each (use, table->metrics)
            derive_metric(&place, use);
    for (struct count_row *row = rows; row < place.end; row++)
        if (row->state == COUNT_KNOWN && !row->figures.count && !row->event->tool)
            derive_usual(&place, row);
}
