// Prints the samples of a large trace on several threads.
//
// A line that names no code depends only on its own sample. So the sink deals batches to several
// formatters in turn, and each waits for its turn to write.
#include "base/parallel.h"
#include "base/waiting.h"
#include "views/relay.h"
#include "views/text/script.h"

enum {
    BATCH_SAMPLES = 4096,
    FORMATTERS = 4
};

// Decoding a record again costs less than moving a whole moment to another core.
struct bulk_item {
    struct record record;
    struct thread thread; // as it was then
    u64 time, period;     // as the filter has cut them
};

struct formatter {
    struct bulk *bulk;
    struct bulk_item *items;
    size_t count;
    u64 turn;
    sem_t filled, emptied;
    pthread_t thread;
    bool has_thread, is_busy, has_failed;
};

struct bulk {
    struct sink sink;
    struct script *script;
    struct formatter formatters[FORMATTERS];
    u64 batches;
    struct relay relay;
};

static bool names_kernel_code(const struct tracepoint *tracepoint)
{
    for (const char *at = tracepoint ? tracepoint->text : ""; (at = strchr(at, '%'));) {
        at += 1 + strspn(at + 1, "-0123456789");
        if (at[0] == 'p' && at[1] && strchr("sSfFB", at[1]))
            return true;
    }
    return false;
}

bool script_suits_bulk(const struct script *script)
{
    enum {
        SELF_CONTAINED = FIELD_COMM | FIELD_PID | FIELD_TID | FIELD_CPU | FIELD_MISC | FIELD_TIME |
                         FIELD_PERIOD | FIELD_EVENT | FIELD_TRACE | FIELD_WEIGHT,
    };
    const struct script_style *style = script->style;
    const struct header *header = script->stream->header;
    if (parallel_width() == 1 || header->piped || style->relative_time || style->delta_time ||
        script_shows_records(style))
        return false;
    vec_each (each, &header->events) {
        const struct recorded_event *event = *each;
        u32 fields =
            field_choice_for(&style->fields, event, event_has_stacks(event) && !style->hide_stacks);
        if (event->attr.sample_type & PERF_SAMPLE_READ ||
            (!event_is_dummy(event) && fields & ~SELF_CONTAINED) ||
            names_kernel_code(stream_tracepoint(script->stream, event)))
            return false;
    }
    return true;
}

static void format_item(struct script *script, struct bulk_item *item, struct moment *plain)
{
    const struct header *header = script->stream->header;
    struct moment other, *moment = plain;
    if (!decode_plain_sample(header, &item->record, &plain->sample)) {
        moment = &other;
        other = (struct moment){.frame = NO_ID};
        if (!decode_sample(header, &item->record, &other.sample))
            return;
    }
    moment->record = item->record;
    moment->thread = &item->thread;
    moment->sample.time = item->time;
    moment->sample.period = item->period;
    script_print_sample(script, moment);
}

static void *format_batches(void *argument)
{
    struct formatter *formatter = argument;
    const struct script *model = formatter->bulk->script;
    struct output out = {0};
    struct moment plain = {.frame = NO_ID};
    scoped(script_deinit) struct script script = {&out, model->stream, model->style};
    for (;;) {
        semaphore_wait(&formatter->filled);
        if (!formatter->count)
            break;
        relay_begin(&formatter->bulk->relay, &out, formatter->turn);
        for (size_t i = 0; i < formatter->count; i++)
            format_item(&script, &formatter->items[i], &plain);
        relay_end(&out);
        formatter->has_failed = out.failure;
        sem_post(&formatter->emptied);
    }
    buffer_free(&out.text);
    return NULL;
}

// Waits until a formatter has written its batch, and lets go of that.
static void reclaim(struct formatter *formatter)
{
    if (!formatter->is_busy)
        return;
    semaphore_wait(&formatter->emptied);
    for (size_t i = 0; i < formatter->count; i++)
        block_release(formatter->items[i].record.block);
    formatter->count = 0;
    formatter->is_busy = false;
}

static struct error *send(struct bulk *bulk, struct formatter *formatter)
{
    int failure =
        formatter->has_thread ? 0 : thread_start(&formatter->thread, format_batches, formatter);
    if (failure)
        return error_errno(failure, "cannot start a thread");
    formatter->has_thread = formatter->is_busy = true;
    formatter->turn = bulk->batches++;
    sem_post(&formatter->filled);
    return NULL;
}

static struct formatter *next_formatter(struct bulk *bulk)
{
    struct formatter *formatter = &bulk->formatters[bulk->batches % FORMATTERS];
    reclaim(formatter);
    if (formatter->has_failed)
        bulk->sink.wish = SINK_LEAVES;
    return formatter;
}

static struct error *gather(struct sink *sink, const struct moment *moments, size_t count)
{
    struct bulk *bulk = container_of(sink, struct bulk, sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        if (event_is_dummy(moment->sample.event))
            continue; // only a damaged file has samples of it
        struct formatter *formatter = next_formatter(bulk);
        formatter->items[formatter->count++] = (struct bulk_item){
            moment->record, *moment->thread, moment->sample.time, moment->sample.period};
        block_hold(moment->record.block);
        TRY(formatter->count == BATCH_SAMPLES ? send(bulk, formatter) : NULL);
    }
    return NULL;
}

struct error *script_print_in_bulk(struct script *script, const struct filter *filter)
{
    struct bulk bulk = {.sink = {.records = gather, .needs_no_frame = true},
                        .script = script,
                        .relay = RELAY_TO(script->out)};
    for (struct formatter *each = bulk.formatters; each < bulk.formatters + FORMATTERS; each++) {
        *each = (struct formatter){&bulk, xmalloc(BATCH_SAMPLES * sizeof *each->items)};
        sem_init(&each->filled, 0, 0);
        sem_init(&each->emptied, 0, 0);
    }
    struct error *error = stream_run(script->stream, filter, &bulk.sink);
    struct formatter *last = next_formatter(&bulk);
    error = error_first(error, last->count ? send(&bulk, last) : NULL);
    for (struct formatter *each = bulk.formatters; each < bulk.formatters + FORMATTERS; each++) {
        reclaim(each);
        sem_post(&each->filled); // with no samples, which ends it
        if (each->has_thread)
            pthread_join(each->thread, NULL);
        free(each->items);
    }
    relay_deinit(&bulk.relay);
    return error;
}
