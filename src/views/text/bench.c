#include "views/text/bench.h"

#include "base/clock.h"
#include "host/cpus.h"
#include "views/table.h"

static double bytes_a_second(const struct bench_result *result, double cost)
{
    return (double)result->bytes * SECOND / cost;
}

// The figure that a headline gives for a cost.
static double figure_of(enum headline headline, const struct bench_result *result, double cost)
{
    double total = cost * (double)result->operations;
    return headline == HEADLINE_BANDWIDTH   ? bytes_a_second(result, cost) / GIB
           : headline == HEADLINE_OPERATION ? cost / MICROSECOND
           : headline == HEADLINE_TOTAL     ? total / SECOND
           : headline == HEADLINE_RATE      ? SECOND / cost
                                            : total / MILLISECOND;
}

static const char *place_of(const struct bench_result *result)
{
    static const char *const places[] = {"unknown", "memory", "L1", "L2", "L3", "L4"};
    return places[result->cache_level + 1];
}

static void put_range(struct buffer *out, enum headline headline, const struct bench_result *result)
{
    double fastest = figure_of(headline, result, result->least),
           slowest = figure_of(headline, result, result->most);
    int decimals = headline == HEADLINE_RATE ? 0 : headline == HEADLINE_BANDWIDTH ? 2 : 4;
    put_format(out, "%.*f to %.*f", decimals, MIN(fastest, slowest), decimals,
               MAX(fastest, slowest));
}

static void put_conditions(struct buffer *out, const struct bench_result *result)
{
    put_text(out, "# ");
    for (const char *at = result->description; *at; at++)
        put_text(out, *at == '\n' ? "\n# " : (char[]){*at, '\0'});
    put_format(out, "\n# Median of %zu run%s on CPU%s ", result->costs.count,
               result->costs.count == 1 ? "" : "s", result->cpus.count == 1 ? "" : "s");
    put_ranges(out, &result->cpus);
    put_text(out, "\n\n");
}

static void put_size(struct buffer *out, const void *row)
{
    u64 bytes = ((const struct bench_result *)row)->bytes;
    const char *const *unit = (const char *const[]){"B", "KB", "MB", "GB", NULL};
    for (; bytes % KIB == 0 && unit[1]; unit++)
        bytes /= KIB;
    put_format(out, "%8" PRIu64 "%s", bytes, *unit);
}

static void put_place(struct buffer *out, const void *row)
{
    put_format(out, "%-7s", place_of(row));
}

static void put_bandwidth(struct buffer *out, const void *row)
{
    const struct bench_result *result = row;
    put_format(out, "%10.2f", figure_of(HEADLINE_BANDWIDTH, result, result->median));
}

static void put_spread(struct buffer *out, const void *row)
{
    const struct bench_result *result = row;
    if (result->costs.count < 2)
        return;
    put_format(out, "+-%6.2f%%  ", result->spread);
    put_range(out, HEADLINE_BANDWIDTH, result);
}

static void put_sweep(struct buffer *out, const bench_results *results)
{
    static const struct table_column columns[] = {
        {CELL_NONE, .heading = "Size", 10, .put = put_size},
        {CELL_NONE, .heading = "Fits in", -7, "  ", .put = put_place},
        {CELL_NONE, .heading = "GB/sec", 10, "  ", .put = put_bandwidth},
        {CELL_NONE, .heading = "   Spread  Range", 0, "  ", .put = put_spread},
        {0},
    };
    put_table_heading(out, columns);
    vec_each (result, results)
        put_table_row(out, columns, result);
}

void put_bench(struct buffer *out, enum headline headline, const bench_results *results)
{
    static const char *const units[] = {[HEADLINE_BANDWIDTH] = "GB/sec",
                                        [HEADLINE_OPERATION] = "usecs/op",
                                        [HEADLINE_TOTAL] = "sec",
                                        [HEADLINE_RATE] = "operations/sec",
                                        [HEADLINE_WAKING] = "ms"};
    const struct bench_result *result = results->items;
    double figure = figure_of(headline, result, result->median);
    put_conditions(out, result);
    if (results->count > 1) {
        put_sweep(out, results);
        return;
    }
    if (headline == HEADLINE_OPERATION || headline == HEADLINE_TOTAL)
        put_format(out, " %14s: %.3f [sec]\n", "Total time",
                   figure_of(HEADLINE_TOTAL, result, result->median));
    if (headline == HEADLINE_OPERATION)
        put_format(out, "\n %14f usecs/op\n %14.0f ops/sec\n", figure, SECOND / result->median);
    else if (headline == HEADLINE_RATE)
        put_format(out, "Averaged %.0f operations/sec for each thread\n", figure);
    else if (headline == HEADLINE_WAKING)
        put_format(out, "Wokeup %" PRIu64 " of %" PRIu64 " threads in %.4f ms\n",
                   result->operations, result->operations, figure);
    else if (headline == HEADLINE_BANDWIDTH)
        put_format(out, " %14f GB/sec\n", figure);
    if (result->costs.count > 1) {
        put_format(out, "\n# Spread: +- %.2f%%; runs went from ", result->spread);
        put_range(out, headline, result);
        put_format(out, " %s\n", units[headline]);
    }
}

void put_bench_simply(struct buffer *out, enum headline headline, const bench_results *results)
{
    vec_each (result, results) {
        if (headline == HEADLINE_OPERATION || headline == HEADLINE_TOTAL)
            put_format(out, "%.3f\n", figure_of(HEADLINE_TOTAL, result, result->median));
        else if (headline == HEADLINE_BANDWIDTH)
            put_format(out, "%f\n", bytes_a_second(result, result->median));
        else
            put_format(out, "%f\n", figure_of(headline, result, result->median));
    }
}

void write_bench(struct json *json, const char *name, const bench_results *results)
{
    vec_each (result, results) {
        json_open(json, NULL, '{');
        json_string(json, "benchmark", name);
        json_string(json, "description", result->description);
        json_open(json, "cpus", '[');
        vec_each (cpu, &result->cpus)
            json_i64(json, NULL, *cpu);
        json_close(json, ']');
        if (result->operations)
            json_u64(json, "operations", result->operations);
        if (result->bytes) {
            json_u64(json, "bytes", result->bytes);
            json_string(json, "fits_in", result->cache_level < 0 ? NULL : place_of(result));
            json_double(json, "bytes_per_second", bytes_a_second(result, result->median));
        }
        json_double(json, "median_ns", result->median);
        if (result->costs.count > 1)
            json_double(json, "spread_percent", result->spread);
        json_open(json, "runs_ns", '[');
        vec_each (cost, &result->costs)
            json_double(json, NULL, *cost);
        json_close(json, ']');
        json_close(json, '}');
    }
}
