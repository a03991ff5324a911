// `trace -s`: perf's table for each thread, with two percentiles added on the right.
#include "base/clock.h"
#include "views/escape.h"
#include "views/syscalls/view.h"
#include "views/table.h"

enum {
    TIMED = 1 << 0, // the entry of at least one call was seen
    PERCENTILES = 1 << 1,
};

struct syscall_row {
    const char *name;
    u64 calls, errors, total, least, average, most, median, tail;
    double deviation;
};

static void put_deviation(struct buffer *out, const void *row)
{
    put_format(out, "%9.2f%%", ((const struct syscall_row *)row)->deviation);
}

#define ROW struct syscall_row
static const struct table_column columns[] = {
    {CELL(TEXT, name), "name", .width = -23, .before = "   "},
    {CELL(COUNT, calls), "calls", .width = 8, .before = " "},
    {CELL(COUNT, errors), "errors", .width = 6, .before = " "},
    {CELL(ROUNDED_MS, total), "total_ns", .width = 9, .before = " ", .needs = TIMED},
    {CELL(ROUNDED_MS, least), "min_ns", .width = 9, .before = " ", .needs = TIMED},
    {CELL(ROUNDED_MS, average), "avg_ns", .width = 9, .before = " ", .needs = TIMED},
    {CELL(ROUNDED_MS, most), "max_ns", .width = 9, .before = " ", .needs = TIMED},
    {CELL(SHARE, deviation), "stddev_percent", .before = " ", .put = put_deviation, .needs = TIMED},
    {CELL(ROUNDED_MS, median), "p50_ns", .width = 9, .before = " ", .needs = PERCENTILES},
    {CELL(ROUNDED_MS, tail), "p99_ns", .width = 9, .before = " ", .needs = PERCENTILES},
    {0},
};

// clang-format off
static const char *const headings[][2] = {
{"   syscall                    calls errors     total       min       avg       max     stddev", "       p50       p99"},
{"                                              (msec)    (msec)    (msec)    (msec)        (%)", "    (msec)    (msec)"},
{"   ----------------------- -------- ------ --------- --------- --------- ---------     ------", " --------- ---------"},
};
// clang-format on

// What perf calls stddev is the standard error of the mean.
static struct syscall_row row_of(struct call_tally *call, const char *name)
{
    struct distribution *times = &call->times;
    struct syscall_row row = {name, call->calls, call->failures,
                              .deviation = series_noise(&call->spread)};
    row.total = row.least = row.average = row.most = row.median = row.tail = CELL_UNKNOWN;
    if (times->count) {
        row.total = times->total;
        row.least = times->least;
        row.average = times->total / times->count;
        row.most = times->most;
        row.median = distribution_percentile(times, 0.5);
        row.tail = distribution_percentile(times, 0.99);
    }
    return row;
}

static void show_errnos(struct sheet *sheet, const struct call_tally *call)
{
    vec_each (each, &call->by_errno) {
        const char *meaning, *name = errno_name((int)each->number, &meaning);
        autofree char *label = name ? xstrdup(name) : xasprintf("%u", each->number);
        if (sheet->is_json)
            json_u64(&sheet->json, label, each->count);
        sheet_text(sheet, "\t\t\t\t%s: %" PRIu64 "\n", label, each->count);
    }
}

static void show_call(struct sheet *sheet, const struct trace_style *style, struct call_tally *call)
{
    autobuffer struct buffer name = {0};
    put_call_name(&name, call->signature, call->number);
    struct syscall_row row = row_of(call, buffer_string(&name));
    if (!sheet->is_json) {
        sheet->shows = call->times.count ? TIMED | (style->no_percentiles ? 0 : PERCENTILES) : 0;
        sheet_row(sheet, NULL, columns, &row);
        if (style->errnos)
            show_errnos(sheet, call);
        return;
    }
    json_open(&sheet->json, NULL, '{');
    write_cells(&sheet->json, columns, &row);
    json_open(&sheet->json, "errnos", '{');
    show_errnos(sheet, call);
    json_close(&sheet->json, '}');
    json_close(&sheet->json, '}');
}

static void print_thread(struct sheet *sheet, const struct trace_style *style,
                         const struct thread_tally *thread, u64 all_events)
{
    sheet_text(sheet, style->summary_mode == TALLY_BY_CGROUP ? " cgroup " : " ");
    put_printable(&sheet->out->text, thread->comm);
    if (style->summary_mode != TALLY_BY_THREAD)
        sheet_text(sheet, ", %" PRIu64 " events", thread->events);
    else
        sheet_text(sheet, " (%d), %" PRIu64 " events, %.1f%%", thread->tid, thread->events,
                   percent(thread->events, all_events));
    if (thread->major_faults)
        sheet_text(sheet, ", %" PRIu64 " majfaults", thread->major_faults);
    if (thread->minor_faults)
        sheet_text(sheet, ", %" PRIu64 " minfaults", thread->minor_faults);
    if (style->runtimes)
        sheet_text(sheet, ", %.3f msec", (double)thread->runtime / MILLISECOND);
    sheet_text(sheet, "\n\n");
    for (size_t i = 0; thread->calls.count && i < ARRAY_SIZE(headings); i++)
        sheet_text(sheet, "%s%s\n", headings[i][0], style->no_percentiles ? "" : headings[i][1]);
    vec_each (call, &thread->calls)
        show_call(sheet, style, call);
    sheet_text(sheet, "%s", thread->calls.count ? "\n\n" : "");
}

static void write_thread(struct sheet *sheet, const struct trace_style *style,
                         const struct thread_tally *thread)
{
    struct json *json = &sheet->json;
    open_trace_object(json, "summary", thread->comm, thread->pid, thread->tid);
    if (style->summary_mode == TALLY_BY_CGROUP)
        json_string(json, "cgroup", thread->comm);
    json_u64(json, "events", thread->events);
    if (thread->major_faults || thread->minor_faults) {
        json_u64(json, "major_faults", thread->major_faults);
        json_u64(json, "minor_faults", thread->minor_faults);
    }
    if (style->runtimes)
        json_u64(json, "runtime_ns", thread->runtime);
    json_open(json, "syscalls", '[');
    vec_each (call, &thread->calls)
        show_call(sheet, style, call);
    json_close(json, ']');
    json_close(json, '}');
}

void print_trace_summary(struct output *out, const struct trace_style *style,
                         const struct syscall_tally *tally)
{
    struct sheet sheet = {out, style->json, .json.out = &out->text};
    u64 all_events = 0;
    vec_each (thread, &tally->threads)
        all_events += thread->events;
    sheet_text(&sheet, "\n Summary of events:\n\n");
    vec_each (thread, &tally->threads) {
        if (style->json)
            write_thread(&sheet, style, thread);
        else
            print_thread(&sheet, style, thread, all_events);
        output_drain(out);
    }
}
