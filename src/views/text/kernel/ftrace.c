#include "views/text/kernel/ftrace.h"

enum {
    BAR_WIDTH = 46
};

void call_times_add(void *context, u64 nanoseconds)
{
    struct call_times *times = context;
    u64 time = nanoseconds / times->unit;
    times->buckets[time ? MIN(64 - __builtin_clzll(time), CALL_BUCKET_COUNT - 1) : 0]++;
    times->least = times->count++ ? MIN(times->least, time) : time;
    times->most = MAX(times->most, time);
    times->total += nanoseconds;
}

// As in perf, 1024 of a unit are shown as one of the next.
static void put_bucket(struct buffer *text, const struct call_times *times, int bucket)
{
    static const char *const names[] = {"ns", "us", "ms", " s"};
    int step = bucket ? (bucket - 1) / 10 : 0, low = bucket ? 1 << (bucket - 1) % 10 : 0;
    const char *name = names[(times->unit > 1) + step];
    if (bucket == CALL_BUCKET_COUNT - 1)
        put_format(text, "  %4d - %-4s %s", low, "...", name);
    else
        put_format(text, "  %4d - %4d %s", low, MAX(2 * low, 1), name);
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
    for (int bucket = 0; bucket < CALL_BUCKET_COUNT; bucket++)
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
