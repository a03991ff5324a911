#include "analysis/sched/states.h"

// A recording of waiting has states of its own.
static bool has_scheduler(const struct stream *stream)
{
    return !header_states(stream->header) && stream_find_tracepoint(stream, SWITCH_EVENT);
}

static bool selects(const struct filter *filter, const struct chart_task *task)
{
    return task->is_recorded &&
           (!filter->comms.count || string_vec_has(&filter->comms, task->comm)) &&
           (!filter->pids.count || int_vec_has(&filter->pids, task->pid)) &&
           (!filter->tids.count || int_vec_has(&filter->tids, task->tid));
}

static bool covers(const struct filter *filter, u64 time)
{
    vec_each (span, &filter->spans)
        if (time >= span->start && time <= span->end)
            return true;
    return !filter->spans.count;
}

static void add_state(struct track *track, const struct filter *filter, const struct bar *bar)
{
    static const enum span_state states[TASK_STATE_COUNT] = {[TASK_RUNNING] = SPAN_RUNNING,
                                                             [TASK_RUNNABLE] = SPAN_RUNNABLE,
                                                             [TASK_SLEEPING] = SPAN_SLEEPING,
                                                             [TASK_BLOCKED] = SPAN_BLOCKED};
    struct state_span span = {bar->start, bar->end, states[bar->kind],
                              bar->kind == TASK_RUNNING ? (i32)bar->detail : -1};
    if (filter->cpus.count && !int_vec_has(&filter->cpus, (int)bar->detail))
        return;
    if (!filter->spans.count)
        track_add_span(track, span);
    vec_each (wanted, &filter->spans)
        track_add_span(track,
                       (struct state_span){MAX(span.start, wanted->start),
                                           MIN(span.end, wanted->end), span.state, span.cpu});
}

// Tasks that had one id in turn share a track.
static void hand_over(struct state_feed *feed, struct stream *stream)
{
    const struct chart *chart = &feed->chart;
    autovec u32_vec tracks = {0};
    vec_each (task, &chart->tasks)
        vec_push(&tracks,
                 selects(feed->filter, task)
                     ? timeline_track(feed->timeline, stream, task->pid < 0 ? task->tid : task->pid,
                                      task->tid, task->comm)
                     : NO_ID);
    for (size_t i = 0; i < tracks.count; i++) {
        if (tracks.items[i] == NO_ID)
            continue;
        struct track *track = &feed->timeline->tracks.items[tracks.items[i]];
        vec_each (bar, &chart->tasks.items[i].states)
            add_state(track, feed->filter, bar);
        vec_each (wakeup, &chart->tasks.items[i].wakeups)
            if (covers(feed->filter, wakeup->time))
                vec_push(&track->wakeups,
                         (struct track_wakeup){wakeup->time, wakeup->waker == NO_ID
                                                                 ? NO_ID
                                                                 : tracks.items[wakeup->waker]});
    }
}

static struct error *follow(struct sink *sink, const struct moment *moments, size_t count)
{
    struct state_feed *feed = container_of(sink, struct state_feed, sink);
    if (unlikely(!feed->has_begun && moments->kind != MOMENT_OTHER)) {
        feed->has_begun = true;
        if (has_scheduler(feed->stream)) {
            chart_begin(&feed->chart, feed->stream);
            feed->scheduler = handlers_sink(&feed->chart.scheduler.handlers, feed->stream);
        }
    }
    return feed->scheduler ? feed->scheduler->records(feed->scheduler, moments, count) : NULL;
}

// With nothing to follow it takes no records, so that a large file can be read in shards.
static struct error *begin(struct sink *sink, struct stream *stream)
{
    container_of(sink, struct state_feed, sink)->stream = stream;
    sink->records = stream->header->piped || has_scheduler(stream) ? follow : NULL;
    return NULL;
}

static struct error *end(struct sink *sink)
{
    struct state_feed *feed = container_of(sink, struct state_feed, sink);
    if (feed->scheduler) {
        chart_finish(&feed->chart);
        hand_over(feed, feed->stream);
    }
    state_feed_deinit(feed);
    return NULL;
}

void state_feed_attach(struct state_feed *feed, struct timeline *timeline,
                       struct profile_request *request)
{
    *feed = (struct state_feed){
        {begin, follow, .end = end, .takes = TAKES_EVERY_RECORD}, timeline, request->filter};
    request->beside = &feed->sink;
}

void state_feed_deinit(struct state_feed *feed)
{
    chart_deinit(&feed->chart);
    feed->chart = (struct chart){0};
    feed->has_begun = false;
    feed->scheduler = NULL;
}
