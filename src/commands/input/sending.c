#include "commands/input/sending.h"

#include "commands/input/sources.h"
#include "fleet/backend.h"
#include "profile/labelled/encoding.h"
#include "profile/timeline.h"

#include <errno.h>

struct error *option_url(void *field, const char *text)
{
    string_vec *urls = field;
    scoped(backend_url_deinit) struct backend_url url = {0};
    TRY(backend_url_parse(&url, text));
    if (string_vec_has(urls, text))
        return error_new("%s is given twice", url.shown);
    vec_push(urls, xstrdup(text));
    return NULL;
}

// ---- Recordings

struct sampled_span {
    struct tally_sink then;
    u64 first, last;
};

static struct error *widen(struct sink *sink, const struct moment *moments, size_t count)
{
    struct sampled_span *span = container_of(sink, struct sampled_span, then.sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        if (moment->sample.time) {
            span->first = MIN(span->first, moment->sample.time);
            span->last = MAX(span->last, moment->sample.time);
        }
    }
    return NULL;
}

static struct error *add_recording(struct labelled_profile *all, struct recording *recording,
                                   const struct labelling *labelling,
                                   struct profile_request request)
{
    struct sampled_span span = {{{.records = widen}}, UINT64_MAX};
    request.then = &span.then;
    recording->stream.frames.detail.lines = true;
    scoped(profile_deinit) struct profile profile = {0};
    TRY(profile_load(&profile, &recording->stream, &request));
    if (!profile.tallies.count)
        return NULL;

    span.first = MIN(span.first, span.last);
    u64 start = recording_date(recording, span.first, span.last);
    scoped(labelled_deinit) struct labelled_profile one = {0};
    struct labelled_interval *interval = vec_push(
        &one.intervals,
        (struct labelled_interval){start, start + (span.last - span.first) + 1, .sequence = 1,
                                   .losses.samples = quality_lost(recording_quality(recording))});
    labelled_collect(&one, &profile, labelling);
    autobuffer struct buffer chunk = {0};
    labelled_encode(&chunk, &one, NULL);
    interval->sender = hash_bytes(chunk.data, chunk.size);
    vec_each (earlier, &all->intervals)
        if (earlier->sender == interval->sender)
            return error_new("%s is given twice", recording->reader.input.name);
    labelled_append(all, &one);
    return NULL;
}

static struct error *load_recordings(struct labelled_profile *all, struct input_settings *input,
                                     struct invocation *call, const struct labelling *labelling,
                                     u64 max_stack)
{
    struct profile_request request = labelling_request(labelling);
    request.max_stack = max_stack;
    request.filter = &input->filter;
    for (size_t i = 0; i <= input->more_count; i++) {
        scoped(recording_close) struct recording recording = {0};
        TRY(i ? input_settings_open_more(input, call, i - 1, &recording)
              : input_settings_open(input, call, true, &recording));
        TRY(add_recording(all, &recording, labelling, request));
        warn_of_quality(call, &recording, true);
        if (i == input->more_count && !all->rows.count)
            return no_samples(&recording);
    }
    return NULL;
}

// ---- Stores

// Whatever changed a store's rows would keep a server from seeing that it has them already.
static struct error *load_source(struct labelled_profile *all, struct input_settings *input,
                                 struct invocation *call, const struct labelling *labelling,
                                 u64 max_stack)
{
    struct filter rest = input->filter;
    rest.spans.count = rest.where.count = 0;
    if (input->more_count || !filter_is_empty(&rest) || labelling->given_count || max_stack ||
        input->no_inline || input->no_demangle || input->frames)
        return error_remedy(error_new("a store's profiles are sent by themselves, and as they are"),
                            "Choose among them with --since, --time and --where.");
    TRY(source_read(input, call, input->path, all));
    for (u32 set = 0; set < all->label_sets.entries.count; set++)
        if (!labelling->cmdlines && *labelled_value(all, set, LABEL_CMDLINE))
            return error_remedy(
                error_new("these profiles have command lines, which may hold secrets"),
                "To send them all the same, add --cmdlines.");
    vec_each (interval, &all->intervals) {
        if (!interval->sender) { // a sum of several
            interval->sender = hash_bytes(input->path, strcspn(input->path, "?"));
            interval->sequence = interval->start ^ hash_u64(interval->end);
        }
    }
    return NULL;
}

// ---- Sending

// Sends the intervals from `first` to `end`, whose rows start at `*row`, which is moved past them.
static struct error *send_some(struct backend *backend, const struct labelled_profile *all,
                               size_t first, size_t end, size_t *row)
{
    scoped(labelled_deinit) struct labelled_profile batch = {0};
    scoped(labelled_copier_deinit) struct labelled_copier copier = {&batch, all};
    const struct labelled_row *rows = all->rows.items;
    size_t at = *row;
    for (; at < all->rows.count && rows[at].interval < end; at++)
        vec_push(&batch.rows, labelled_copy_row(&copier, rows[at]))->interval -= first;
    while (first < end)
        vec_push(&batch.intervals, all->intervals.items[first++]);
    labelled_compact(&batch);
    TRY(backend_deliver(backend, &batch));
    *row = at;
    return NULL;
}

static struct error *send_all(struct backend *backend, const struct labelled_profile *all)
{
    for (size_t first = 0, row = 0; first < all->intervals.count;) {
        size_t end = MIN(first + backend->batch_max, all->intervals.count);
        struct error *error = send_some(backend, all, first, end, &row);
        if (error && error->number != EMSGSIZE)
            return error;
        first = succeeded(error) ? end : first;
        note_progress(backend->notes, "Sending", first, all->intervals.count);
    }
    note_progress_end(backend->notes);
    return NULL;
}

struct error *send_inputs(struct input_settings *input, struct invocation *call,
                          const struct labelling *labelling, u64 max_stack, const string_vec *urls)
{
    autofree struct backend *backends = xcalloc(urls->count, sizeof *backends);
    struct error *error = NULL;
    for (size_t i = 0; i < urls->count && !error; i++)
        error = backend_open(&backends[i], urls->items[i], call->notes);
    scoped(labelled_deinit) struct labelled_profile all = {0};
    error = error
                ?: (input->source ? load_source : load_recordings)(&all, input, call, labelling,
                                                                   max_stack);
    labelled_compact(&all);

    // One that fails does not keep the others from their copy.
    bool is_loaded = !error;
    for (size_t i = 0; i < urls->count; i++) {
        struct error *failure = is_loaded ? send_all(&backends[i], &all) : NULL;
        if (is_loaded && !failure)
            console_say(call->console, "[ stethos export: sent %" PRIu64 " samples to %s ]",
                        labelled_total(&all).samples, backends[i].url.shown);
        if (error && failure)
            note_warning(call->notes, "%s", failure->cause);
        error = error_first(error, failure);
        backend_close(&backends[i]);
    }
    return error;
}
