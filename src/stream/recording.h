// A perf.data opened as a stream, with what it stores about names and tracepoints put to use.
#pragma once

#include "perfdata/deferred.h"
#include "perfdata/directory.h"
#include "stream/gauges.h"
#include "stream/scout.h"
#include "stream/sink.h"

struct recording {
    struct record_source source;
    struct reader reader;
    struct stream stream;
    struct gauges gauges;     // complete once it has been read
    struct notes *progress;   // set it to NULL while printing to the terminal
    struct recording *merged; // the next whose profile was added to this one's; owned
    bool is_imported;         // so its names are not all in its file

    // The rest is private.
    bool is_reopened; // for a shard
    struct scout scout;
    const struct filter *skipped_outside; // whose times it reads the frames of; NULL to read all
    bool has_waits;
    struct directory directory;
    struct joiner joiner;
    struct record_source *records; // the reader, or the last of these two that is put after it
    struct quality merged_quality;
    size_t named_events;
    size_t time_offset; // the sample_time_offset() of all events, or 0
    bool parsed_tracepoints;
    u64 untrimmed;
};

// "-" is standard input. Do not move it afterwards, and close it whether or not this works.
MUST_CHECK struct error *recording_open(struct recording *recording, const char *path,
                                        const struct stream_options *options, struct notes *notes);
// Once it has been read, lets go of its file and its tasks. The header, the names and the quality
// stay until recording_close().
void recording_close_file(struct recording *recording);
// Does nothing if it is still zeroed.
void recording_close(struct recording *recording);

static inline bool recording_is_one_file(const struct recording *recording)
{
    return !recording->directory.head;
}

// The recording that a stream is of, or NULL for a live one.
static inline struct recording *recording_of(struct stream *stream)
{
    return stream->images.live ? NULL : container_of(stream, struct recording, stream);
}

// Reads to the end and walks every stack, after which the stream has all the frames.
MUST_CHECK struct error *recording_walk_all(struct recording *recording);

// Of the recording together with those merged into it.
const struct quality *recording_quality(struct recording *recording);
// Leaves an event that the command does not show out of that.
void recording_hide_event(struct recording *recording, const char *name);

// ---- For stream/shards.c and stream/pieces.c

// Opens the file of a recording whose samples stand alone once more, for another thread.
MUST_CHECK struct error *recording_open_again(struct recording *recording,
                                              const struct recording *first,
                                              const struct stream_options *options,
                                              struct notes *notes);
// Whether it is one finished, mapped file, in which no sample's meaning depends on an earlier one.
bool recording_samples_stand_alone(const struct recording *recording);
// Whether the chosen times spare it the unpacking of a frame. Its sinks must have begun.
bool recording_passes_over(const struct recording *recording, const struct index_entry *frame);
// An error if its tasks have grown out of all proportion to its file.
MUST_CHECK struct error *recording_check_footprint(const struct recording *recording);
