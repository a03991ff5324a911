// A sink is whatever consumes a stream: an analysis, a printer, or the writer of a file. It never
// knows whether the records come from the kernel or from a recording.
//
//     struct counter { struct sink sink; u64 samples; };
//
//     static struct error *count(struct sink *sink, const struct moment *moments, size_t n)
//     {
//         container_of(sink, struct counter, sink)->samples += n;
//         return NULL;
//     }
//
//     struct counter counter = {.sink.records = count};
//     TRY(stream_run(stream, filter, &counter.sink));
#pragma once

#include "stream/stream.h"

// What a sink takes, besides the samples that the filter selects.
enum sink_input {
    TAKES_UNSELECTED = 1 << MOMENT_UNSELECTED,
    TAKES_OUTSIDE = 1 << MOMENT_OUTSIDE,
    TAKES_OTHER_RECORDS = 1 << MOMENT_OTHER,
    TAKES_STAND_INS = 1 << 4, // see stream/unsampled.h
    TAKES_ROUNDS = 1 << 5,    // with the other records, each RECORD_FINISHED_ROUND
    TAKES_EVERY_RECORD = TAKES_UNSELECTED | TAKES_OUTSIDE | TAKES_OTHER_RECORDS,
};

// A sink sets one of these to steer the source. If sinks set different ones, the one that comes
// later in this list applies.
enum sink_wish {
    SINK_GOES_ON,
    SINK_WANTS_CUT, // a tick at which all the time until then has been delivered; it is then reset
    SINK_STOPS,     // end as on Ctrl-C: what is on its way is still delivered
    SINK_SITS_OUT,  // no more records; a command that is being measured is still waited for
    SINK_LEAVES,    // no more records; such a command is left to run on
};

struct tick {
    u64 settled;      // no older record is to come; 0 if that is unknown
    bool is_cut;      // waits that go on have been delivered up to now, and the quality is current
    bool is_snapshot; // it is a cut that the user asked for, by a signal or through --control
};

// Any of the functions may be NULL. An error from one ends the run, and `end` is then not called.
struct sink {
    // Before the first record. A pipe may describe its events later, but before their samples.
    struct error *(*begin)(struct sink *sink, struct stream *stream);
    // Moments in time order, valid during the call. No task or mapping changes within one batch.
    struct error *(*records)(struct sink *sink, const struct moment *moments, size_t count);
    // Whenever the source may have to wait for more, so this is the time to flush. A file that is
    // all there has no ticks.
    struct error *(*tick)(struct sink *sink, const struct tick *tick);
    struct error *(*end)(struct sink *sink);

    unsigned takes;      // enum sink_input
    bool needs_no_frame; // of a sample's instruction, which saves a reader of tracepoints much time
    enum sink_wish wish;
    struct sink *next; // gets each batch after this one; or NULL
    // The stream is forgetting (stream/forget.h): the names of threads that the sink keeps must be
    // interned in the tasks' `comms` again. May be NULL.
    void (*renew)(struct sink *sink);
    // How to share its work on a large file among threads (stream/shards.h), or NULL.
    const struct splitting *splitting;
};

// Runs the stream's source to its end, or until a sink has had enough. `filter` may be NULL, and
// must outlive the stream, since the quality follows it. A stream runs once.
MUST_CHECK struct error *stream_run(struct stream *stream, const struct filter *filter,
                                    struct sink *sinks);

// ---- For sources, whose `run` calls these between sinks_begin() and sinks_end()

struct delivery {
    size_t size; // of the records, in bytes
    bool changed_tasks, ended_round, ended_stream;
};

MUST_CHECK struct error *sinks_begin(struct stream *stream);
// Gives the sinks the next batch.
MUST_CHECK struct error *sinks_deliver(struct stream *stream, struct delivery *delivery);
MUST_CHECK struct error *sinks_tick(struct stream *stream, struct tick tick);
MUST_CHECK struct error *sinks_end(struct stream *stream);
enum sink_wish sinks_wish(const struct stream *stream);
