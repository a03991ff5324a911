// Every record passes through a stream, whether it comes from the kernel or from a file. The stream
// puts records in time order, applies them to its tasks and mappings, turns context switches into
// waits, and applies the filter. Sinks then get each as a *moment*, whose addresses can be named. A
// recording or a live session owns the stream; stream/sink.h runs it.
#pragma once

#include "events/tracepoint.h"
#include "perfdata/sample.h"
#include "stream/identities.h"
#include "stream/language_frames.h"
#include "stream/order.h"
#include "stream/quality.h"
#include "stream/shown.h"
#include "stream/tasks.h"
#include "stream/unsampled.h"
#include "symbols/language_table.h"
#include "unwind/reads.h"

struct copier;
struct critical_path;
struct early_walks;
struct filter;
struct shaping;
struct shard;
struct sieve;
struct sink;
struct summary;
struct waits;

enum moment_kind {
    MOMENT_SELECTED,   // a sample that the filter lets through
    MOMENT_UNSELECTED, // one that it leaves out, but that counts towards the total of percentages
    MOMENT_OUTSIDE,    // one outside the chosen times and CPUs, which is as if never taken
    MOMENT_OTHER,      // any other record
};

struct moment {
    struct record record;
    struct sample sample;  // only the task, time and CPU unless the record is a sample
    struct thread *thread; // NULL for a record that is not the kernel's
    frame_id frame;        // of a sample's instruction
    enum moment_kind kind;
};

// A sample's call chain, innermost first.
struct callchain {
    step_vec steps;
    size_t first_walked;    // of the steps, those from here on were found in a copy of the stack
    bool was_walked;        // now or by its recorder, and not by the kernel alone
    bool truncated;         // known to stop short of the thread's entry point
    bool outgrew;           // because the copy of the stack ended
    enum language language; // of the frames that were found among the native ones
};

struct stream_options {
    struct symbol_options symbols;
    struct frame_detail detail;
    enum frame_choice shown_frames;
    bool hides_inlined;           // of a language's frames
    bool hides_unsampled;         // even from sinks that take stand-ins, as perf has no such entry
    bool split_groups;            // yield a sample for each counter that a group's leader read
    struct buffer *copied_chunks; // for copying a recording: gets the chunks of our extension
};

enum {
    BATCH_MAX = 32
};

// The sizes of the tables that grow as a stream runs.
struct footprint {
    size_t images, copied, frames, comms;
};

struct stream {
    const char *name; // of its source, for messages
    struct header *header;
    struct notes *notes;
    struct tracepoints tracepoints;
    struct kernel_namer kernel_namer; // for put_tracepoint()
    struct images images;
    struct frames frames;
    struct tasks tasks;
    struct identities identities;
    struct shaping *shaping;    // NULL unless the filter has a shape
    struct critical_path *path; // owned; set it before a run whose filter asks for it
    struct language_table languages;
    struct walker walker;
    struct quality quality; // of all that has passed; stream_quality() gives that of what is shown
    struct shown shown;
    struct unsampled unsampled;
    u64 filtered_out, damaged_samples;
    u32_vec unwound; // for each event, whether its recorder walked the user stacks

    // Its source sets these.
    struct record_source *source;
    struct error *(*run)(struct stream *stream); // see stream_run()
    const struct header *raw_header;             // of the source's records; usually `header`
    struct copier *copier;                       // if the records come from a drain
    struct early_walks *early_walks;             // if that walks stacks
    struct sieve *sieve;                         // or NULL
    struct waits *waits;                         // or NULL
    struct summary *summary;                     // owned; NULL unless the records are sums
    bool has_kernel_names;                       // stored with it, so none need be read ahead
    struct buffer own_records; // made on the way, as `header` describes them; they come next
    struct shard *shard;       // while it has only some of the samples: see stream/shards.h
    // If set, it is asked before the source. True if it has made records of `order` ready.
    bool (*refill)(struct stream *stream, struct order *order);

    // The rest is private.
    const struct filter *filter; // or NULL
    struct sink *sinks;
    bool has_run, is_flipped, skips_frames, yields_stand_ins;
    struct moment batch[BATCH_MAX], plain_batch[BATCH_MAX];
    struct block *batch_blocks[BATCH_MAX];
    size_t batch_block_count;
    size_t own_given;       // bytes
    struct moment deferred; // comes after the own records that it caused; its type is 0 if none
    struct stream_options options;
    const struct arch *archs[2]; // of wide and of narrow processes
    struct image *unknown[PERF_RECORD_MISC_CPUMODE_MASK + 1];
    struct order order;
    struct block *held;
    bool owes_round, drained;
    struct read_tracer tracer;
    struct quality shown_quality;
    struct map counter_by_id;
    VEC(struct counter_state) counters;
    struct moment group; // the sample whose counters are being yielded
    size_t group_next;
    struct callchain ahead; // see stream_trace_ahead()
    const u8 *ahead_of;     // the record that it is of, or NULL
    struct footprint kept;  // when it last forgot
};

struct counter_state {
    u64 value, throttled_at;
};

// Do not move a stream afterwards.
void stream_init(struct stream *stream, struct header *header, struct record_source *source,
                 const struct stream_options *options, struct notes *notes);
// Frees what only running needs. Its frames, names and quality stay until stream_deinit().
void stream_close(struct stream *stream);
void stream_deinit(struct stream *stream);

// Gives away its table of frames, and is left an empty one with the same settings.
struct frames stream_take_frames(struct stream *stream);

// ---- For stream/sink.c

// The next record, or as many samples as are at hand; valid until the next call. `count` is 0 at
// the end. Ends of rounds are passed on, after the records that they released.
MUST_CHECK struct error *stream_next_batch(struct stream *stream, const struct moment **moments,
                                           size_t *count);
// Whether there are records to give that need nothing more from the source.
bool stream_has_own_records(const struct stream *stream);

// ---- For sinks

// An event's format, or NULL.
const struct tracepoint *stream_tracepoint(const struct stream *stream,
                                           const struct recorded_event *event);
// The field that FIELD or EVENT.FIELD names in an event, or NULL.
const struct trace_field *event_field(const struct stream *stream,
                                      const struct recorded_event *event, const char *name);
// The first event that is this tracepoint, or NULL. A pipe's are known only once it has been read.
const struct recorded_event *stream_find_tracepoint(const struct stream *stream, const char *name);
// Starts reading the kernel's names, if they are likely to be needed.
void stream_expect_naming(struct stream *stream);

// The frame of an address in a thread. `cpumode` is a PERF_RECORD_MISC_ mode.
frame_id stream_locate(struct stream *stream, struct thread *thread, u16 cpumode,
                       process_addr address, bool is_return);
// The same for an address of unknown mode, such as the end of a branch.
frame_id stream_locate_any(struct stream *stream, struct thread *thread, process_addr address);

#define TRUNCATED_LABEL "[truncated]" // at the root of a stack that was cut short

// A frame that is only a name, such as that one.
frame_id stream_label(struct stream *stream, const char *name);

// The kind of process that a sample's registers are of; NULL if there are none that can be walked.
static inline const struct arch *stream_arch(const struct stream *stream,
                                             const struct registers *registers)
{
    return registers->abi ? stream->archs[registers->abi == PERF_SAMPLE_REGS_ABI_32] : NULL;
}

// Finds a sample's call chain: from its chain, its branch stack or its copy of the stack. One that
// has none gets its instruction alone.
void stream_callchain(struct stream *stream, const struct moment *moment,
                      struct callchain *callchain);

// For stream.c. Where a language's frames may decide what a sample is charged to, its chain is
// found as it is taken in, and kept for stream_callchain(). Such a sample starts its batch.
void stream_trace_ahead(struct stream *stream, struct moment *moment);

// Counts stacks that were cut short for a fault in an image's code.
void stream_count_cuts(struct stream *stream, struct image *image, u64 count);

// Whether the filter leaves out some times or CPUs.
bool stream_shows_a_stretch(const struct stream *stream);
// The quality of the samples shown, by the frames that have been resolved. Each call renews it.
const struct quality *stream_quality(struct stream *stream);

static inline bool moment_is_stand_in(const struct moment *moment)
{
    return moment->record.size == sizeof(struct perf_event_header);
}

static inline bool event_has_stacks(const struct recorded_event *event)
{
    return event->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
}
