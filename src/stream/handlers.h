// A sink that hands the samples of chosen tracepoints to functions, with the fields they ask for by
// name, so that an analysis follows whatever layout the recorded kernel had.
//
//     static void on_free(void *context, const struct traced *event)
//     {
//         forget(context, event->values[0]);
//     }
//
//     static const struct trace_handler table[] = {{"kmem:kfree", on_free, {"ptr"}}, {0}};
//     scoped(handlers_deinit) struct handlers handlers = {table, &mine};
//     TRY(handlers_read(&handlers, stream));
#pragma once

#include "stream/filter.h"
#include "stream/sink.h"

enum {
    TRACED_FIELDS_MAX = 8
};

struct traced {
    const struct moment *moment;
    const struct tracepoint *tracepoint;
    const struct trace_field *fields[TRACED_FIELDS_MAX]; // NULL for one that it lacks
    u64 values[TRACED_FIELDS_MAX];                       // of those that are integers; else 0
};

struct trace_handler {
    const char *event;
    void (*handle)(void *context, const struct traced *event);
    const char *fields[TRACED_FIELDS_MAX]; // "name"; "?name" if a kernel may lack it
    const char *unless;                    // an event that, if recorded, takes this one's place
};

struct integer_field {
    size_t word;           // the offset of eight bytes that hold it
    u8 index, above, rest; // the last two count the word's bits
    bool is_signed, swap;
};

struct handler_binding {
    bool is_bound;
    const struct trace_handler *handler; // NULL if none wants the event
    struct traced traced;
    size_t size_needed, integer_count;
    struct integer_field integers[TRACED_FIELDS_MAX];
};

struct handlers {
    const struct trace_handler *table; // ends with a zeroed one
    void *context;
    const struct filter *filter; // or NULL; only samples that it covers are handled
    // If set, gets the kernel's records that are not samples, such as PERF_RECORD_LOST.
    void (*other)(void *context, const struct moment *moment);
    // If set, gets the samples that no handler wants, in order among those that one does.
    void (*other_sample)(void *context, const struct moment *moment);
    const int *stop; // if set, reading ends once it is not 0: an output's `failure`

    // The rest is private.
    struct sink sink;
    struct stream *stream;
    VEC(struct handler_binding) by_event;
};

// Runs the stream into them. A sample too short for its format counts as damaged.
MUST_CHECK struct error *handlers_read(struct handlers *handlers, struct stream *stream);
// Their sink, for a caller that has others too.
struct sink *handlers_sink(struct handlers *handlers, struct stream *stream);
void handlers_deinit(struct handlers *handlers);

// A field that is a string, without its NUL; empty if the tracepoint lacks it.
static inline struct bytes traced_text(const struct traced *event, size_t field)
{
    return event->fields[field] ? trace_field_bytes(event->fields[field], event->moment->sample.raw)
                                : bytes_of("", 0);
}
