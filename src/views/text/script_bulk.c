// Prints the samples of a large trace on several threads.
//
// A line that names no code depends only on its own sample. So each thread in turn reads a batch,
// then formats it while the others read, then waits for its turn to write.
#include "base/parallel.h"
#include "views/relay.h"
#include "views/text/script.h"

enum {
    BATCH_SAMPLES = 4096,
    THREADS_MOST = 4
};

struct item {
    struct moment moment;
    struct thread thread; // as it was then
};

struct crew {
    struct script *script;
    const struct filter *filter;

    pthread_mutex_t reading;
    bool ended;
    struct error *error;
    u64 batches_read;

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
    const struct header *header = script->recording->stream.header;
    if (header->piped || style->relative_time || style->delta_time || script_shows_records(style))
        return false;
    vec_each (each, &header->events) {
        const struct recorded_event *event = *each;
        u32 fields =
            field_choice_for(&style->fields, event, event_has_stacks(event) && !style->hide_stacks);
        if (event->attr.sample_type & PERF_SAMPLE_READ ||
            (!event_is_dummy(event) && fields & ~SELF_CONTAINED) ||
            names_kernel_code(recording_tracepoint(script->recording, event)))
            return false;
    }
    return true;
}

// Returns how many it read, after letting go of the `spent` ones of the batch before.
static size_t read_batch(struct crew *crew, struct item *batch, size_t spent)
{
    struct recording *recording = crew->script->recording;
    for (size_t i = 0; i < spent; i++)
        block_release(batch[i].moment.record.block);
    size_t count = 0;
    while (!crew->ended && count < BATCH_SAMPLES) {
        struct moment *moment = &batch[count].moment;
        crew->error = recording_next_sample(recording, moment);
        if ((crew->ended = crew->error || !moment->record.type))
            break;
        if (event_is_dummy(moment->sample.event))
            continue; // only a damaged file has samples of it
        if (!filter_clip(crew->filter, &moment->sample) ||
            !filter_selects(crew->filter, &recording->stream.frames, moment))
            continue;
        block_hold(moment->record.block);
        batch[count].thread = *moment->thread;
        moment->thread = &batch[count++].thread;
    }
    return count;
}

static void work(void *context, size_t index)
{
    struct crew *crew = context;
    struct output out = {0};
    scoped(script_deinit) struct script script = {&out, crew->script->recording,
                                                  crew->script->style};
    autofree struct item *batch = xcalloc(BATCH_SAMPLES, sizeof *batch);
    for (size_t count = 0;;) {
        pthread_mutex_lock(&crew->reading);
        crew->ended |= out.failure;
        count = read_batch(crew, batch, count);
        u64 turn = crew->batches_read;
        crew->batches_read += count > 0;
        pthread_mutex_unlock(&crew->reading);
        if (count == 0)
            break;
        relay_begin(&crew->relay, &out, turn);
        for (size_t i = 0; i < count; i++)
            script_print_sample(&script, &batch[i].moment);
        relay_end(&out);
    }
    buffer_free(&out.text);
}

struct error *script_print_in_bulk(struct script *script, const struct filter *filter)
{
    struct crew crew = {
        .script = script,
        .filter = filter,
        .reading = PTHREAD_MUTEX_INITIALIZER,
        .relay = RELAY_TO(script->out),
    };
    parallel_for(THREADS_MOST, work, &crew);
    return crew.error;
}
