#include "stream/sink.h"

#include "stream/filter.h"
#include "stream/shaping.h"

#include <assert.h>

#define each_sink(sink, stream) for (struct sink *sink = (stream)->sinks; sink; sink = sink->next)

struct error *stream_run(struct stream *stream, const struct filter *filter, struct sink *sinks)
{
    assert(!stream->has_run);
    stream->has_run = true;
    if (filter && filter->where.count && !stream->summary)
        return error_remedy(error_new("--where chooses by labels, and %s has none", stream->name),
                            "They come from 'stethos agent'. Use --comms, --cgroups or --host.");
    stream->filter = filter && !filter_is_empty(filter) ? filter : NULL;
    if (stream->filter && filter->shape.rules.count)
        shaping_begin(stream, &filter->shape);
    stream->sinks = sinks;
    struct error *error = stream->run(stream);
    stream->sinks = NULL;
    return error;
}

struct error *sinks_begin(struct stream *stream)
{
    assert(stream->has_run);
    const struct filter *filter = stream->filter;
    stream->skips_frames = !filter || (!filter->dsos.count && !filter->symbols.count &&
                                       !filter->hides_unresolved && !stream->shaping);
    each_sink (sink, stream) {
        TRY(sink->begin ? sink->begin(sink, stream) : NULL);
        stream->skips_frames &= sink->needs_no_frame;
        stream->yields_stand_ins |=
            sink->takes & TAKES_STAND_INS && !stream->options.hides_unsampled;
    }
    return NULL;
}

// A stand-in and a record that is not a sample come alone, so only samples' kinds differ in a
// batch.
static struct error *give(struct sink *sink, const struct moment *moments, size_t count,
                          bool are_alike)
{
    unsigned wanted = sink->takes | 1 << MOMENT_SELECTED;
    unsigned needed = moments->record.type == RECORD_FINISHED_ROUND ? TAKES_ROUNDS
                      : moment_is_stand_in(moments)                 ? TAKES_STAND_INS
                                                                    : 0;
    if (!sink->records || sink->wish >= SINK_SITS_OUT || needed & ~wanted)
        return NULL;
    if (are_alike)
        return wanted & 1 << moments->kind ? sink->records(sink, moments, count) : NULL;
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && wanted & 1 << moments[end].kind;)
            end++;
        TRY(end > start ? sink->records(sink, moments + start, end - start) : NULL);
    }
    return NULL;
}

struct error *sinks_deliver(struct stream *stream, struct delivery *delivery)
{
    const struct moment *moments;
    size_t count;
    TRY(stream_next_batch(stream, &moments, &count));
    *delivery = (struct delivery){.ended_stream = count == 0};
    if (count == 0)
        return NULL;
    delivery->size = count * moments->record.size; // near enough
    delivery->changed_tasks = moments->kind == MOMENT_OTHER;
    delivery->ended_round = moments->record.type == RECORD_FINISHED_ROUND;
    for (size_t i = 0; unlikely(stream->filter) && i < count; i++)
        stream->filtered_out += moments[i].kind != MOMENT_SELECTED &&
                                        moments[i].kind != MOMENT_OTHER &&
                                        !moment_is_stand_in(&moments[i])
                                    ? sample_total(&moments[i].sample)
                                    : 0;
    each_sink (sink, stream)
        TRY(give(sink, moments, count, !stream->filter));
    return NULL;
}

struct error *sinks_tick(struct stream *stream, struct tick tick)
{
    each_sink (sink, stream) {
        if (tick.is_cut && sink->wish == SINK_WANTS_CUT)
            sink->wish = SINK_GOES_ON;
        TRY(sink->tick ? sink->tick(sink, &tick) : NULL);
    }
    return NULL;
}

struct error *sinks_end(struct stream *stream)
{
    each_sink (sink, stream)
        TRY(sink->end ? sink->end(sink) : NULL);
    return NULL;
}

enum sink_wish sinks_wish(const struct stream *stream)
{
    enum sink_wish wish = SINK_GOES_ON;
    each_sink (sink, stream)
        wish = MAX(wish, sink->wish);
    return wish;
}
