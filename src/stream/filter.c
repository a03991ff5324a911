#include "stream/filter.h"

#include "base/parse.h"
#include "perfdata/features.h"
#include "perfdata/states.h"

enum {
    WHOLE = 1000000
};

bool filter_is_empty(const struct filter *filter)
{
    return !filter->comms.count && !filter->dsos.count && !filter->symbols.count &&
           !filter->pids.count && !filter->tids.count && !filter->cpus.count &&
           !filter->spans.count;
}

void filter_deinit(struct filter *filter)
{
    string_vec_free(&filter->comms);
    string_vec_free(&filter->dsos);
    string_vec_free(&filter->symbols);
    vec_free(&filter->pids);
    vec_free(&filter->tids);
    vec_free(&filter->cpus);
    vec_free(&filter->spans);
}

// Takes "12.5%" off the front of the text.
static bool scan_share(char **text, u64 *millionths)
{
    double share;
    const char *number = strsep(text, "%");
    if (!*text || !parse_double(number, &share) || share < 0 || share > 100)
        return false;
    *millionths = (u64)(share * WHOLE / 100 + 0.5);
    return true;
}

static bool parse_relative(char *text, struct time_span *span)
{
    u64 share, slice = 1;
    span->relative = true;
    if (!scan_share(&text, &share))
        return false;
    if (*text == '-') {
        text++;
        span->start = share;
        return scan_share(&text, &span->end) && !*text;
    }
    if (*text && !(*text == '/' && parse_u64(text + 1, &slice)))
        return false;
    span->start = share * (slice - 1);
    span->end = share * slice;
    return slice >= 1 && slice <= WHOLE && span->end <= WHOLE;
}

static bool parse_absolute(char *text, struct time_span *span)
{
    const char *start = strsep(&text, ",");
    span->end = UINT64_MAX;
    return parse_seconds(start, &span->start) &&
           (!text || !*text || parse_seconds(text, &span->end));
}

struct error *filter_parse_time(struct filter *filter, const char *text)
{
    bool relative = strchr(text, '%');
    scoped(string_vec_free) string_vec pieces = {0};
    string_vec_split(&pieces, text, relative ? ", " : " ");
    vec_each (piece, &pieces) {
        struct time_span span = {0};
        if (!(relative ? parse_relative : parse_absolute)(*piece, &span) || span.start > span.end)
            return error_remedy(error_new("'%s' is not a span of time", text),
                                "Write START,END in seconds as 'stethos script' shows them, or a "
                                "share such as 10%%/2 or 0%%-10%%.");
        span.start_share = span.start;
        span.end_share = span.end;
        vec_push(&filter->spans, span);
    }
    filter->time_text = text;
    return NULL;
}

struct error *filter_prepare(struct filter *filter, const struct header *header)
{
    if (filter->cpus.count && !(header_sample_types(header) & PERF_SAMPLE_CPU))
        return error_remedy(error_new("the recording does not say which CPU each sample is from"),
                            "Record with -a, -C or --sample-cpu.");
    if (filter->spans.count && !(header_sample_types(header) & PERF_SAMPLE_TIME))
        return error_remedy(error_new("the recording has no times"), "Record with -T.");
    vec_each (span, &filter->spans) {
        u64 first, last;
        if (!span->relative)
            continue;
        if (!feature_sample_times(header, &first, &last) || last < first)
            return error_remedy(error_new("the recording does not say at its start how long it is"),
                                "Give --time in seconds instead of percentages.");
        double step = (double)(last - first) / WHOLE;
        // A wait may have begun before the first sample.
        span->start = span->start_share ? first + (u64)(step * (double)span->start_share) : 0;
        span->end =
            span->end_share == WHOLE ? last : first + (u64)(step * (double)span->end_share) - 1;
    }
    return NULL;
}

bool filter_covers(const struct filter *filter, const struct sample *sample)
{
    if (filter->cpus.count && !int_vec_has(&filter->cpus, sample->cpu))
        return false;
    vec_each (span, &filter->spans)
        if (sample->time >= span->start && sample->time <= span->end)
            return true;
    return filter->spans.count == 0;
}

bool filter_clip_wait(const struct filter *filter, u64 *end, u64 *length)
{
    // Spans may overlap and come in any order, so each round takes the earliest part that is left.
    u64 from = *end - MIN(*length, *end), inside = 0;
    for (;;) {
        u64 start = *end, stop = *end;
        vec_each (span, &filter->spans)
            if (span->end >= from && MAX(span->start, from) < start) {
                start = MAX(span->start, from);
                stop = MIN(span->end, *end - 1) + 1;
            }
        if (start == stop)
            break;
        inside += stop - start;
        from = stop;
    }
    *end = from;
    *length = inside;
    return inside > 0;
}

bool filter_clip(const struct filter *filter, struct sample *sample)
{
    if (likely(!filter->spans.count) || attr_state(&sample->event->attr) <= STATE_RUNNING)
        return filter_covers(filter, sample);
    return (!filter->cpus.count || int_vec_has(&filter->cpus, sample->cpu)) &&
           filter_clip_wait(filter, &sample->time, &sample->period);
}

static bool selects_image(const struct filter *filter, const struct image *image)
{
    return string_vec_has(&filter->dsos, image->name) ||
           string_vec_has(&filter->dsos, image->key.path);
}

static bool selects_symbol(const struct filter *filter, struct frames *frames, u32 id)
{
    frames_resolve(frames);
    const struct frame *frame = &frames->list.items[id];
    for (size_t i = 0; i < frame->site_count; i++) {
        function_id function = frame_sites(frames, frame)[i].function;
        if (function != NO_ID &&
            (string_vec_has(&filter->symbols, frames->functions.items[function].symbol.name) ||
             string_vec_has(&filter->symbols, frames_function_name(frames, function))))
            return true;
    }
    return false;
}

bool filter_selects_task(const struct filter *filter, const char *comm, i32 pid, i32 tid)
{
    return (!filter->comms.count || string_vec_has(&filter->comms, comm)) &&
           (!filter->pids.count || int_vec_has(&filter->pids, pid)) &&
           (!filter->tids.count || int_vec_has(&filter->tids, tid));
}

bool filter_selects(const struct filter *filter, struct frames *frames, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    return filter_selects_task(filter, moment->thread->comm, sample->pid, sample->tid) &&
           (!filter->dsos.count ||
            selects_image(filter, frames->list.items[moment->frame].image)) &&
           (!filter->symbols.count || selects_symbol(filter, frames, moment->frame));
}
