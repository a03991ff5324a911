#include "views/text/kernel/ftrace.h"

enum {
    BAR_WIDTH = 46
};

static u64 last_bucket(const struct call_times *times)
{
    return 1 + (times->step ? (times->to - times->from - 1) / times->step + 1 : CALL_STEPS_USUAL);
}

static u64 bucket_of(const struct call_times *times, u64 time)
{
    if (time < MAX(times->from, 1))
        return 0;
    if (!times->step)
        return MIN(64 - (u64)__builtin_clzll(time), last_bucket(times));
    return time < times->to ? (time - times->from) / times->step + 1 : last_bucket(times);
}

void call_times_add(void *context, u64 nanoseconds)
{
    struct call_times *times = context;
    u64 time = nanoseconds / times->unit;
    times->buckets[bucket_of(times, time)]++;
    times->least = times->count++ ? MIN(times->least, time) : time;
    times->most = MAX(times->most, time);
    times->total += nanoseconds;
}

static const char *unit_name(const struct call_times *times, u64 steps_up)
{
    static const char *const names[] = {"ns", "us", "ms", " s"};
    return names[(times->unit > 1) + steps_up];
}

// As in perf, 1024 of a unit are shown as one of the next.
static void put_doubling_range(struct buffer *text, const struct call_times *times, u64 bucket)
{
    int low = 1 << (bucket - 1) % 10;
    const char *name = unit_name(times, (bucket - 1) / 10);
    if (bucket == last_bucket(times))
        put_format(text, "  %4d - %-4s %s", low, "...", name);
    else
        put_format(text, "  %4d - %4d %s", low, 2 * low, name);
}

static void put_even_range(struct buffer *text, const struct call_times *times, u64 bucket)
{
    u64 low = MIN(times->from + (bucket - 1) * times->step, times->to);
    u64 high = MIN(low + times->step, times->to);
    bool is_last = bucket == last_bucket(times), is_large = low >= 1000;
    if (is_large)
        put_format(text, "  %4.2f - ", (double)low / 1000);
    else
        put_format(text, "  %4" PRIu64 " - ", low);
    if (is_last)
        put_text(text, is_large ? "... " : " ...");
    else if (is_large)
        put_format(text, "%-4.2f", (double)high / 1000);
    else
        put_decimal(text, high, 4, ' ');
    put_format(text, " %s", unit_name(times, is_large));
}

static void put_bucket(struct buffer *text, const struct call_times *times, u64 bucket)
{
    if (bucket == 0)
        put_format(text, "     0 - %4" PRIu64 " %s", MAX(times->from, 1), unit_name(times, 0));
    else
        (times->step ? put_even_range : put_doubling_range)(text, times, bucket);
    u64 count = times->buckets[bucket];
    ptrdiff_t bar = (ptrdiff_t)(count * BAR_WIDTH / times->count);
    put_format(text, " | %10" PRIu64 " | ", count);
    put_repeated(text, '#', bar);
    put_repeated(text, ' ', BAR_WIDTH - bar);
    put_text(text, " |\n");
}

void put_call_times(struct buffer *text, const struct call_times *times, bool hides_empty)
{
    put_format(text, "# %14s | %10s | %-*s |\n", "  DURATION    ", "COUNT", BAR_WIDTH, "GRAPH");
    for (u64 bucket = 0; bucket <= last_bucket(times); bucket++)
        if (times->buckets[bucket] || !hides_empty)
            put_bucket(text, times, bucket);
    u64 total = times->total / times->unit;
    put_format(text,
               "\n# statistics  (in %s)\n  total time: %20" PRIu64 "\n    avg time: %20" PRIu64
               "\n    max time: %20" PRIu64 "\n    min time: %20" PRIu64
               "\n       count: %20" PRIu64 "\n",
               times->unit > 1 ? "usec" : "nsec", total, total / times->count, times->most,
               times->least, times->count);
}
