#include "stream/handlers.h"

enum {
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 8 * KIB,
};

// An integer is cut from the word that ends with it, or else from the first.
static struct integer_field place_integer(const struct trace_field *field, size_t index)
{
    size_t size = field->element_size, end = MAX(field->offset + size, sizeof(u64));
    size_t word = end - sizeof(u64), before = field->offset - word;
    bool big_endian = field->swap != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    size_t above = big_endian ? before : sizeof(u64) - before - size;
    return (struct integer_field){
        word, index, 8 * above, 8 * (sizeof(u64) - size), field->is_signed, field->swap};
}

static struct error *bind_fields(struct handler_binding *binding)
{
    struct traced *traced = &binding->traced;
    for (size_t i = 0; i < TRACED_FIELDS_MAX && binding->handler->fields[i]; i++) {
        const char *name = binding->handler->fields[i];
        bool optional = *name == '?';
        const struct trace_field *field = tracepoint_field(traced->tracepoint, name + optional);
        if (!field && !optional)
            return error_remedy(
                error_new("the recorded %s has no field '%s'", traced->tracepoint->name, name),
                "'stethos script' shows the fields that it has.");
        if (!(traced->fields[i] = field))
            continue;
        size_t end = (size_t)field->offset + MAX(field->size, field->element_size);
        binding->size_needed = MAX(binding->size_needed, MAX(end, sizeof(u64)));
        if (field->kind == TRACE_INTEGER && field->place == TRACE_FIXED)
            binding->integers[binding->integer_count++] = place_integer(field, i);
    }
    return NULL;
}

static struct error *bind(const struct handlers *handlers, const struct stream *stream,
                          const struct recorded_event *event, struct handler_binding *binding)
{
    const struct tracepoint *tracepoint = stream_tracepoint(stream, event);
    binding->is_bound = true;
    binding->traced.tracepoint = tracepoint;
    // One that was recorded twice would be counted twice.
    if (!tracepoint || stream_find_tracepoint(stream, tracepoint->name) != event)
        return NULL;
    for (const struct trace_handler *handler = handlers->table; handler->event; handler++) {
        if (!streq(handler->event, tracepoint->name) ||
            (handler->unless && stream_find_tracepoint(stream, handler->unless)))
            continue;
        if (!event->attr.freq && event->attr.sample_period > 1)
            note_warning(stream->notes,
                         "only one %s in %" PRIu64 " was recorded, so these figures are wrong.\n"
                         "Record without -c.",
                         handler->event, (u64)event->attr.sample_period);
        else if (event->attr.freq)
            note_warning(stream->notes,
                         "not every %s was recorded, so these figures may be wrong.\n"
                         "Record without -F.",
                         handler->event);
        binding->handler = handler;
        return bind_fields(binding);
    }
    return NULL;
}

static inline void decode(struct handler_binding *binding, const u8 *raw)
{
    for (size_t i = 0; i < binding->integer_count; i++) {
        const struct integer_field *integer = &binding->integers[i];
        u64 word = load_u64(raw + integer->word);
        word = (integer->swap ? __builtin_bswap64(word) : word) << integer->above;
        binding->traced.values[integer->index] =
            integer->is_signed ? (u64)((i64)word >> integer->rest) : word >> integer->rest;
    }
}

static inline struct error *handle(struct handlers *handlers, struct stream *stream,
                                   const struct moment *moment)
{
    // A batch is decoded too quickly to hide the memory's delay, so its CPU's later records are
    // asked for here, a few at a time.
    __builtin_prefetch(moment->record.data + PREFETCH_DISTANCE);
    __builtin_prefetch(moment->record.data + PREFETCH_DISTANCE + CACHE_LINE);
    const struct sample *sample = &moment->sample;
    vec_extend(&handlers->by_event, sample->event->index + 1, 0);
    struct handler_binding *binding = &handlers->by_event.items[sample->event->index];
    if (unlikely(!binding->is_bound))
        TRY(bind(handlers, stream, sample->event, binding));
    if (!binding->handler) {
        if (handlers->other_sample)
            handlers->other_sample(handlers->context, moment);
        return NULL;
    }
    if (unlikely(sample->raw.left < binding->size_needed)) {
        stream->quality.damaged_records++;
        return NULL;
    }
    binding->traced.moment = moment;
    decode(binding, sample->raw.at);
    binding->handler->handle(handlers->context, &binding->traced);
    return NULL;
}

static struct error *dispatch(struct sink *sink, const struct moment *moments, size_t count)
{
    struct handlers *handlers = container_of(sink, struct handlers, sink);
    if (unlikely(moments->kind == MOMENT_OTHER)) {
        if (moments->thread)
            handlers->other(handlers->context, moments);
        return NULL;
    }
    for (const struct moment *moment = moments; moment < moments + count; moment++)
        TRY(handle(handlers, handlers->stream, moment));
    if (handlers->stop && *handlers->stop)
        sink->wish = SINK_SITS_OUT;
    return NULL;
}

struct sink *handlers_sink(struct handlers *handlers, struct stream *stream)
{
    handlers->stream = stream;
    handlers->sink = (struct sink){
        .records = dispatch,
        .takes = TAKES_UNSELECTED | (handlers->filter ? 0 : TAKES_OUTSIDE) |
                 (handlers->other ? TAKES_OTHER_RECORDS : 0),
        .needs_no_frame = true,
    };
    return &handlers->sink;
}

struct error *handlers_read(struct handlers *handlers, struct stream *stream)
{
    return stream_run(stream, handlers->filter, handlers_sink(handlers, stream));
}

void handlers_deinit(struct handlers *handlers)
{
    vec_free(&handlers->by_event);
}
