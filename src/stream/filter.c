#include "stream/filter.h"

#include "perfdata/states.h"

bool filter_is_empty(const struct filter *filter)
{
    return !filter->comms.count && !filter->dsos.count && !filter->symbols.count &&
           !filter->pids.count && !filter->tids.count && !filter->cpus.count &&
           !filter->spans.count && !filter->where.count && !filter->shape.rules.count &&
           !filter_shows_wakers(filter) && !filter_has_gates(filter);
}

void filter_deinit(struct filter *filter)
{
    string_vec_free(&filter->comms);
    string_vec_free(&filter->dsos);
    string_vec_free(&filter->symbols);
    string_vec_free(&filter->where);
    vec_free(&filter->pids);
    vec_free(&filter->tids);
    vec_free(&filter->cpus);
    vec_free(&filter->spans);
    shape_deinit(&filter->shape);
}

struct error *filter_parse_time(struct filter *filter, const char *text)
{
    filter->time_text = text;
    return time_spans_parse(&filter->spans, text);
}

static void widen_range(struct time_range *all, struct time_range *range, bool continues)
{
    if (!all->last) {
        *all = *range;
    } else if (range->last) {
        u64 shift = all->to_wall && range->to_wall ? range->to_wall - all->to_wall : 0;
        range->origin = continues ? all->origin - shift : range->origin;
        all->first = MIN(all->first, range->first + shift);
        all->last = MAX(all->last, range->last + shift);
    }
}

static struct error *check_switch(const struct header *header, const char *name)
{
    bool found = !name || header->piped;
    vec_each (event, &header->events)
        found = found || streq((*event)->name, name);
    return found ? NULL
                 : error_remedy(error_new("the recording has no event '%s' to switch at", name),
                                "'stethos evlist' lists them.");
}

struct error *filter_prepare(struct filter *filter, const struct header *header, bool continues)
{
    TRY(check_switch(header, filter->switch_on) ?: check_switch(header, filter->switch_off));
    if (filter->cpus.count && !(header_sample_types(header) & PERF_SAMPLE_CPU))
        return error_remedy(error_new("the recording does not say which CPU each sample is from"),
                            "Record with -a, -C or --sample-cpu.");
    if (filter->spans.count && !(header_sample_types(header) & PERF_SAMPLE_TIME))
        return error_remedy(error_new("the recording has no times"), "Record with -T.");
    struct time_range range = time_range_of(header);
    widen_range(&filter->range, &range, continues);
    vec_each (span, &filter->spans)
        TRY(time_span_fit(span, &range));
    return NULL;
}

bool filter_misses(const struct filter *filter, const struct header *header)
{
    struct time_range range = time_range_of(header);
    if (header_states(header) & WAITING_STATES)
        range.first = 0; // a wait is sampled at its end
    vec_each (span, &filter->spans)
        if (span->start <= range.last && span->end >= range.first)
            return false;
    return filter->spans.count && range.last;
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

bool filter_admits(const struct filter *filter, struct frames *frames, const struct moment *moment,
                   bool *is_flipped)
{
    bool is_on = *is_flipped == (filter->switch_on != NULL);
    const char *next = is_on ? filter->switch_off : filter->switch_on;
    bool flips = next && streq(next, moment->sample.event->name);
    *is_flipped ^= flips;
    if (flips ? !filter->shows_switches : !is_on)
        return false;
    if (!filter->hides_unresolved)
        return true;
    frames_resolve(frames);
    return frame_function(frames, &frames->list.items[moment->frame]);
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
    bool has_ids = (!filter->pids.count || int_vec_has(&filter->pids, pid)) &&
                   (!filter->tids.count || int_vec_has(&filter->tids, tid));
    return (has_ids || filter->critical_path) &&
           (!filter->comms.count || string_vec_has(&filter->comms, comm));
}

bool filter_selects(const struct filter *filter, struct frames *frames, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    return filter_selects_task(filter, moment->thread->comm, sample->pid, sample->tid) &&
           (!filter->dsos.count ||
            selects_image(filter, frames->list.items[moment->frame].image)) &&
           (!filter->symbols.count || selects_symbol(filter, frames, moment->frame));
}
