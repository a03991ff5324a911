#include "analysis/counts/table.h"

#include "analysis/counts/figures.h"
#include "base/clock.h"

// A tally's share of one run, and the sum of those in a row.
struct count_amount {
    double value, enabled, running;
    int_vec cpus;
    bool is_unscaled;
};

const char *count_place_name(enum count_place place)
{
    static const char *const names[] = {"",        "cpu", "thread", "core", "cache",
                                        "cluster", "die", "socket", "node"};
    return names[place];
}

// Writes the name of a tally's place, and returns its rank.
static u64 locate(enum count_place kind, const struct count_round *round,
                  const struct count_tally *tally, struct buffer *name)
{
    struct cpu_place at = {0};
    if ((size_t)tally->cpu < round->topology.count)
        at = round->topology.items[tally->cpu];
    switch (kind) {
    case PLACE_ALL:
        return 0;
    case PLACE_CPU:
        put_format(name, "CPU%d", tally->cpu);
        return tally->cpu;
    case PLACE_THREAD:
        put_format(name, "%s-%d", tally->comm, tally->tid);
        return tally->tid;
    case PLACE_NODE:
        put_format(name, "N%d", at.node);
        return at.node;
    default:
        break;
    }
    put_format(name, "S%d", at.socket);
    if (kind == PLACE_SOCKET)
        return at.socket;
    put_format(name, "-D%d", at.die);
    if (kind == PLACE_CACHE) {
        put_format(name, "-L%d-ID%d", at.cache_level, at.cache);
        return pair_key((u32)at.socket << 16 | (u16)at.die, (u32)at.cache << 8 | at.cache_level);
    }
    int part = kind == PLACE_CORE ? at.core : kind == PLACE_CLUSTER ? at.cluster : 0;
    if (kind != PLACE_DIE)
        put_format(name, kind == PLACE_CORE ? "-C%d" : "-CLS%d", part);
    return pair_key((u32)at.socket << 16 | (u16)at.die, part);
}

static u32 row_of(struct count_table *table, const struct count_round *round,
                  const struct count_tally *tally)
{
    const struct event *event = &table->events->items[tally->event];
    bool merged = event->family_name && !table->layout.split_pmus;
    autobuffer struct buffer name = {0};
    u64 rank = locate(table->layout.place, round, tally, &name);
    u32 place = intern(&table->places, buffer_string(&name));
    u32 column = merged ? table->events->count + event->family : tally->event;
    u32 index = map_intern(&table->row_at, pair_key(place, column), table->rows.count);
    if (index == table->rows.count)
        vec_push(&table->rows, (struct count_row){
                                   .event = event,
                                   .name = merged ? event->family_name : event->name,
                                   .place = interned(&table->places, place),
                                   .rank = rank,
                               });
    return index;
}

static struct count_amount amount_of(const struct count_round *round,
                                     const struct count_round *earlier, size_t index)
{
    struct reading now = round->tallies.items[index].reading, before = {0};
    if (earlier && index < earlier->tallies.count)
        before = earlier->tallies.items[index].reading;
    return (struct count_amount){
        .value = (double)(now.value - MIN(before.value, now.value)),
        .enabled = (double)(now.enabled - MIN(before.enabled, now.enabled)),
        .running = (double)(now.running - MIN(before.running, now.running)),
    };
}

// A thread's event on one core type stands still while the thread is on another, which looks like
// multiplexing but must not be made up for. Only the time that none of the family ran is missing.
// For one core type alone, a file does not tell which time that is.
static void share_out_time(const struct event_list *events, const struct count_round *round,
                           struct count_amount *amounts)
{
    scoped(map_deinit) struct map first_of = {0}; // by family and thread
    autofree double *running = xcalloc(round->tallies.count, sizeof *running);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < round->tallies.count; i++) {
            const struct count_tally *tally = &round->tallies.items[i];
            const struct event *event = &events->items[tally->event];
            if (!event->hybrid || tally->cpu >= 0)
                continue;
            double *total = &running[map_intern(&first_of, pair_key(event->family, tally->tid), i)];
            if (pass == 0)
                *total += amounts[i].running;
            else if (!event->family_name)
                amounts[i].is_unscaled = !round->knows_residence;
            else if (*total > 0)
                amounts[i].enabled *= amounts[i].running / *total;
        }
    }
}

static void add_to_row(struct count_row *row, struct count_amount *sum, u64 runs)
{
    int_vec_normalise(&sum->cpus);
    row->cpus = (int)sum->cpus.count;
    row->enabled += (sum->enabled - row->enabled) / (double)runs;
    row->running += (sum->running - row->running) / (double)runs;
    if (sum->running > 0) {
        row->state = COUNT_KNOWN;
        series_add(&row->value, sum->value);
    }
    vec_free(&sum->cpus);
}

static void add_times(struct count_table *table, const struct count_round *round,
                      const struct count_round *earlier)
{
    u64 elapsed = round->elapsed - (earlier ? MIN(earlier->elapsed, round->elapsed) : 0);
    series_add(&table->elapsed, *vec_push(&table->run_times, (double)elapsed / SECOND));
    if (round->has_usage) {
        series_add(&table->user, (double)round->usage.user / SECOND);
        series_add(&table->system, (double)round->usage.system / SECOND);
    }
}

void count_table_add(struct count_table *table, const struct count_round *round,
                     const struct count_round *earlier)
{
    add_times(table, round, earlier);
    autofree struct count_amount *amounts = xcalloc(round->tallies.count, sizeof *amounts);
    for (size_t i = 0; i < round->tallies.count; i++)
        amounts[i] = amount_of(round, earlier, i);
    share_out_time(table->events, round, amounts);

    autovec VEC(struct count_amount) sums = {0};
    for (size_t i = 0; i < round->tallies.count; i++) {
        const struct count_tally *tally = &round->tallies.items[i];
        const struct event *event = &table->events->items[tally->event];
        struct count_amount part = amounts[i];
        if (!table->layout.unscaled && !part.is_unscaled && part.running > 0 &&
            part.running < part.enabled)
            part.value *= part.enabled / part.running;

        u32 index = row_of(table, round, tally);
        struct count_row *row = &table->rows.items[index];
        row->state = MAX(row->state, event->unsupported ? COUNT_UNSUPPORTED : COUNT_NOT_COUNTED);
        vec_extend(&sums, table->rows.count, 0);
        struct count_amount *sum = &sums.items[index];
        sum->value += part.value * event->scale;
        sum->enabled += part.enabled;
        sum->running += part.running;
        vec_push(&sum->cpus, tally->cpu);
    }
    for (size_t i = 0; i < sums.count; i++)
        add_to_row(&table->rows.items[i], &sums.items[i], table->elapsed.count);
}

static int by_place(const void *a, const void *b)
{
    const struct count_row *left = a, *right = b;
    return COMPARE(left->rank, right->rank) ?: COMPARE(left->event, right->event);
}

static int by_event(const void *a, const void *b, void *context)
{
    const struct count_row *left = a, *right = b;
    const struct count_layout *layout = context;
    int by_value = layout->busiest_first ? COMPARE(right->value.mean, left->value.mean) : 0;
    return COMPARE(left->event, right->event) ?: by_value ?: COMPARE(left->rank, right->rank);
}

static void drop_idle_rows(struct count_table *table)
{
    size_t kept = 0;
    vec_each (row, &table->rows) {
        if (row->value.mean != 0 || (!table->layout.busiest_first && row->state != COUNT_KNOWN))
            table->rows.items[kept++] = *row;
        else
            vec_free(&row->figures);
    }
    table->rows.count = kept;
}

void count_table_finish(struct count_table *table)
{
    vec_sort(&table->rows, by_place);
    for (size_t first = 0, end = 0; first < table->rows.count; first = end) {
        struct count_row *rows = table->rows.items;
        while (end < table->rows.count && rows[end].rank == rows[first].rank)
            end++;
        figures_derive(table, rows + first, end - first);
    }
    if (table->layout.busiest_first || table->layout.hides_zeros)
        drop_idle_rows(table);
    if (table->layout.place < PLACE_CORE)
        vec_sort_with(&table->rows, by_event, &table->layout);
}

void count_table_clear(struct count_table *table)
{
    vec_each (row, &table->rows)
        vec_free(&row->figures);
    vec_free(&table->rows);
    vec_free(&table->run_times);
    interner_deinit(&table->places);
    map_deinit(&table->row_at);
    *table = (struct count_table){
        .events = table->events, .metrics = table->metrics, .layout = table->layout};
}
