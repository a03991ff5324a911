#include "views/text/latency.h"

#include "profile/named_frames.h"
#include "views/escape.h"
#include "views/table.h"
#include "views/text/time_split.h"
#include "views/words.h"

enum {
    BAR_WIDTH = 40,
    HISTOGRAMS_MAX = 8,
    DETAIL_INDENT = 12,
};

struct time_summary {
    u64 count, mean, least, p50, p90, p99, most, total;
    const char *label;
};

#define ROW struct time_summary
static const struct table_column columns[] = {
    {CELL(COUNT, count), "count", "count", 10},
    {CELL(DURATION, mean), "mean_ns", "mean", 10, " "},
    {CELL(DURATION, least), "min_ns", .needs = JSON_ONLY},
    {CELL(DURATION, p50), "p50_ns", "p50", 10, " "},
    {CELL(DURATION, p90), "p90_ns", "p90", 10, " "},
    {CELL(DURATION, p99), "p99_ns", "p99", 10, " "},
    {CELL(DURATION, most), "max_ns", "max", 10, " "},
    {CELL(DURATION, total), "total_ns", "total", 10, " "},
    {CELL(TEXT, label), NULL, "", 0, "  "},
    {0},
};

static struct time_summary summarise(struct distribution *times, const char *label)
{
    return (struct time_summary){
        times->count,
        times->total / times->count,
        times->least,
        distribution_percentile(times, 0.5),
        distribution_percentile(times, 0.9),
        distribution_percentile(times, 0.99),
        times->most,
        times->total,
        label,
    };
}

// "parse len=12": what is being timed needs no field's name.
static char *label_of(const struct latency *latency, const char *values, const char *subject)
{
    struct buffer label = {0};
    vec_each (field, &latency->plan->by) {
        bool is_plain = streq(field->shown, "function") || streq(field->shown, "syscall");
        put_format(&label, "%s%s%s%s", label.size ? " " : "", is_plain ? "" : field->shown,
                   is_plain ? "" : "=", values);
        values += strlen(values) + 1;
    }
    put_text(&label, label.size ? "" : subject);
    return buffer_take(&label);
}

static struct frame_walk walk_span(struct latency *latency, const struct span_of_time *span)
{
    return frame_walk_stack(&latency->stream->frames, &latency->insides.activity.stacks,
                            span->start.stack);
}

// ---- Text

static void put_round_time(struct buffer *out, u64 nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s "};
    size_t unit = 0;
    for (; nanoseconds >= 1000 && unit + 1 < ARRAY_SIZE(units); unit++)
        nanoseconds /= 1000;
    put_format(out, "%4" PRIu64 " %s", nanoseconds, units[unit]);
}

static void print_histogram(struct output *out, const u64 *bands, const char *label)
{
    size_t first = BANDS, last = 0;
    u64 fullest = 1;
    for (size_t band = 0; band < BANDS; band++) {
        first = bands[band] ? MIN(first, band) : first;
        last = bands[band] ? band : last;
        fullest = MAX(fullest, bands[band]);
    }
    put_char(&out->text, '\n');
    put_printable(&out->text, label);
    put_char(&out->text, '\n');
    for (size_t band = first; band <= last; band++) {
        u64 count = bands[band];
        put_text(&out->text, "  ");
        put_round_time(&out->text, band_start(band));
        put_text(&out->text, " ..");
        put_round_time(&out->text, band_start(band + 1));
        put_decimal(&out->text, count, 11, ' ');
        put_text(&out->text, count ? "  " : "");
        put_repeated(&out->text, '#', (ptrdiff_t)((count * BAR_WIDTH + fullest - 1) / fullest));
        put_char(&out->text, '\n');
    }
}

static void print_frame(struct buffer *text, const struct named_frame *named)
{
    const char *function = named_frame_function(named), *image = named->frame->image->name;
    put_repeated(text, ' ', 14);
    put_printable(text, function ?: "[unknown]");
    if (!function || !streq(function, image)) {
        put_text(text, " (");
        put_printable(text, named->inline_depth ? "inlined" : image);
        put_char(text, ')');
    }
    put_char(text, '\n');
}

static void print_fields(struct buffer *text, const field_text_vec *fields, const char *heading)
{
    if (!fields->count)
        return;
    put_repeated(text, ' ', DETAIL_INDENT);
    put_text(text, heading);
    vec_each (field, fields) {
        put_char(text, ' ');
        put_printable(text, field->name);
        put_text(text, field->is_string ? "=\"" : "=");
        put_c_escaped(text, field->value, strlen(field->value));
        put_text(text, field->is_string ? "\"" : "");
    }
    put_char(text, '\n');
}

static void print_pool(struct buffer *text, struct latency *latency, enum pace pace)
{
    u64 count = latency->counts[pace];
    put_text(text, pace == PACE_SLOW ? "\nAbove " : "\nUp to ");
    put_duration(text, latency->plan->above, 0);
    put_format(text, ": %" PRIu64 " of %" PRIu64, count, latency->spans);
    if (count) {
        put_text(text, ", with a mean of ");
        put_duration(text, latency->totals[pace] / count, 0);
    }
    put_char(text, '\n');
    if (count)
        put_time_split(text, &latency->insides.pools[pace], &latency->insides.activity, 0, count);
}

static void print_slowest(struct output *out, struct latency *latency, const char *subject)
{
    put_text(&out->text, latency->slowest.count ? "\nSlowest\n" : "");
    vec_each (slow, &latency->slowest) {
        const struct span_of_time *span = &slow->span;
        autofree char *label = label_of(latency, span->values, subject);
        put_duration(&out->text, span_length(span), 10);
        put_text(&out->text, "  ");
        put_printable(&out->text, label);
        put_text(&out->text, " in ");
        put_printable(&out->text, span->start.comm);
        put_format(&out->text, " %d/%d, from ", span->start.pid, span->start.tid);
        put_cell(&out->text, CELL_SECONDS, &span->start.time, 0);
        put_char(&out->text, '\n');
        print_fields(&out->text, &slow->fields[0], "start:");
        print_fields(&out->text, &slow->fields[1], "end:");
        put_time_split(&out->text, &slow->split, &latency->insides.activity, DETAIL_INDENT - 2, 1);
        if (latency->is_split && span->start.stack != EMPTY_STACK)
            put_format(&out->text, "%*sstarted in:\n", DETAIL_INDENT, "");
        for (struct frame_walk walk = walk_span(latency, span); frame_walk_next(&walk);)
            print_frame(&out->text, &walk.named);
        output_drain(out);
    }
}

void put_unpaired(struct buffer *out, const struct latency *latency)
{
    u64 lost = quality_lost(&latency->stream->quality);
    if (latency->unended || latency->unstarted)
        put_format(out, "Unpaired: %" PRIu64 " without an end, %" PRIu64 " without a start.",
                   latency->unended, latency->unstarted);
    if (lost)
        put_format(out, "%s%" PRIu64 " events were lost, and what was under way then is left out.",
                   latency->unended || latency->unstarted ? " " : "", lost);
}

static void print_text(struct sheet *sheet, struct latency *latency, const char *subject)
{
    bool is_estimated = false;
    sheet_heading(sheet, columns);
    vec_each (group, &latency->groups) {
        autofree char *label = label_of(latency, group->values, subject);
        struct time_summary summary = summarise(&group->times, label);
        sheet_row(sheet, NULL, columns, &summary);
        is_estimated |= summary.count > EXACT_MAX;
    }
    for (size_t i = 0; i < MIN(latency->groups.count, HISTOGRAMS_MAX); i++) {
        const struct latency_group *group = &latency->groups.items[i];
        autofree char *label = label_of(latency, group->values, subject);
        print_histogram(sheet->out, group->bands, label);
    }
    if (latency->plan->above) {
        print_pool(&sheet->out->text, latency, PACE_SLOW);
        print_pool(&sheet->out->text, latency, PACE_FAST);
    }
    print_slowest(sheet->out, latency, subject);

    autobuffer struct buffer remarks = {0};
    put_unpaired(&remarks, latency);
    put_text(&remarks, remarks.size ? "\n" : "");
    if (latency->why_unsplit)
        put_format(&remarks, "Times are not split into running and waiting: %s.\n",
                   latency->why_unsplit);
    if (is_estimated)
        put_format(&remarks, "Percentiles of over %d values are within 0.4%%.\n", EXACT_MAX);
    if (latency->groups.count > HISTOGRAMS_MAX)
        put_format(&remarks, "Histograms are for the first %d rows; --json has all.\n",
                   HISTOGRAMS_MAX);
    if (remarks.size)
        sheet_text(sheet, "\n%s", buffer_string(&remarks));
}

// ---- JSON

static void write_values(struct json *json, const struct latency *latency, const char *values)
{
    json_open(json, "by", '{');
    vec_each (field, &latency->plan->by) {
        json_string(json, field->shown, values);
        values += strlen(values) + 1;
    }
    json_close(json, '}');
}

static void write_group(struct json *json, const struct latency *latency,
                        struct latency_group *group)
{
    struct time_summary summary = summarise(&group->times, NULL);
    json_open(json, NULL, '{');
    write_values(json, latency, group->values);
    write_cells(json, columns, &summary);
    json_bool(json, "exact", summary.count <= EXACT_MAX);
    json_open(json, "histogram", '[');
    for (size_t band = 0; band < BANDS; band++) {
        if (!group->bands[band])
            continue;
        json_open(json, NULL, '{');
        json_u64(json, "from_ns", band_start(band));
        json_u64(json, "below_ns", band_start(band + 1));
        json_u64(json, "count", group->bands[band]);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void write_frame(struct json *json, const struct named_frame *named)
{
    json_open(json, NULL, '{');
    json_string(json, "symbol", named_frame_function(named));
    json_string(json, "dso", named->frame->image->name);
    json_bool(json, "inlined", named->inline_depth);
    json_close(json, '}');
}

static void write_fields(struct json *json, const char *key, const field_text_vec *fields)
{
    json_open(json, key, '{');
    vec_each (field, fields)
        json_string(json, field->name, field->value);
    json_close(json, '}');
}

static void write_split(struct json *json, struct latency *latency, const struct time_split *split)
{
    if (latency->is_split)
        write_time_split(json, "split", split, &latency->insides.activity);
    else
        json_string(json, "split", NULL);
}

static void write_pool(struct json *json, const char *key, struct latency *latency, enum pace pace)
{
    json_open(json, key, '{');
    json_u64(json, "count", latency->counts[pace]);
    json_u64(json, "total_ns", latency->totals[pace]);
    write_split(json, latency, &latency->insides.pools[pace]);
    json_close(json, '}');
}

static void write_span(struct json *json, struct latency *latency, const struct slow_span *slow)
{
    const struct span_of_time *span = &slow->span;
    json_open(json, NULL, '{');
    write_values(json, latency, span->values);
    json_u64(json, "start_ns", span->start.time);
    json_u64(json, "duration_ns", span_length(span));
    json_string(json, "comm", span->start.comm);
    json_i64(json, "pid", span->start.pid);
    json_i64(json, "tid", span->start.tid);
    json_open(json, "stack", '[');
    for (struct frame_walk walk = walk_span(latency, span); frame_walk_next(&walk);)
        write_frame(json, &walk.named);
    json_close(json, ']');
    write_fields(json, "start_fields", &slow->fields[0]);
    write_fields(json, "end_fields", &slow->fields[1]);
    write_split(json, latency, &slow->split);
    json_close(json, '}');
}

static void write_json(struct json *json, struct latency *latency, const char *subject)
{
    json_string(json, "subject", subject);
    json_u64(json, "count", latency->spans);
    json_u64(json, "without_end", latency->unended);
    json_u64(json, "without_start", latency->unstarted);
    json_u64(json, "lost", quality_lost(&latency->stream->quality));
    json_open(json, "groups", '[');
    vec_each (group, &latency->groups)
        write_group(json, latency, group);
    json_close(json, ']');
    json_open(json, "slowest", '[');
    vec_each (slow, &latency->slowest)
        write_span(json, latency, slow);
    json_close(json, ']');
    if (!latency->plan->above)
        return;
    json_u64(json, "above_ns", latency->plan->above);
    write_pool(json, "slow", latency, PACE_SLOW);
    write_pool(json, "fast", latency, PACE_FAST);
}

void print_latency(struct output *out, struct latency *latency, const char *subject, bool as_json)
{
    struct sheet sheet;
    sheet_open(&sheet, out, as_json);
    if (as_json)
        write_json(&sheet.json, latency, subject);
    else
        print_text(&sheet, latency, subject);
    sheet_close(&sheet);
}
