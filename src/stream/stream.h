// The one road that every record takes, from the kernel or from a file: into time order, past the
// tasks and mappings it changes, and out as a moment whose addresses can be named.
//
//     for (struct moment now; !(error = stream_next(stream, &now)) && now.record.type;)
//         if (now.record.type == PERF_RECORD_SAMPLE)
//             stream_trace(stream, &now, &trace);
#pragma once

#include "perfdata/sample.h"
#include "stream/order.h"
#include "stream/quality.h"
#include "stream/shown.h"
#include "stream/tasks.h"
#include "stream/unsampled.h"

struct copier;
struct filter;

struct moment {
    struct record record;
    struct sample sample;  // only the task, time and CPU unless the record is a sample
    struct thread *thread; // NULL for a record that is not the kernel's
    u32 frame;             // of a sample's instruction
};

// A sample's call chain, innermost first.
struct trace {
    step_vec steps;
    size_t first_walked; // of the steps, those from here on were found in a copy of the stack
    bool truncated;      // known to stop short of the thread's entry point
    bool outgrew;        // because the copy of the stack ended
};

struct stream_options {
    struct symbol_options symbols;
    struct frame_detail detail;
    const struct filter *filter;  // which the command applies, and the quality follows; or NULL
    bool hides_unsampled;         // whatever `yields_unsampled` says, as perf has no such entry
    bool split_groups;            // yield a sample for each counter that a group's leader read
    struct buffer *copied_chunks; // for copying a recording: gets the chunks of our extension
};

struct stream {
    struct header *header;
    struct record_source *source;
    struct images images;
    struct frames frames;
    struct tasks tasks;
    struct walker walker;
    struct quality quality; // of all that has passed; stream_quality() gives that of what is shown
    struct shown shown;
    struct unsampled unsampled;
    u32_vec unwound; // for each event, whether its recorder walked the user stacks

    u32 uncounted_from; // the samples of this event and later ones only serve the recorder

    bool skips_frames; // samples' frames are NO_ID, which saves a reader of tracepoints much time

    // Stand-ins for the CPU time that was not sampled come too: from a recording, after all else.
    bool yields_unsampled;

    // The rest is private.
    struct stream_options options;
    const struct arch *archs[2]; // of wide and of narrow processes
    struct image *unknown[PERF_RECORD_MISC_CPUMODE_MASK + 1];
    struct order order;
    struct block *held;
    bool owes_round, drained;
    struct quality judgement;
    struct map counter_by_id;
    VEC(struct counter_state) counters;
    struct moment group; // the sample whose counters are being yielded
    size_t group_next;
};

struct counter_state {
    u64 value, throttled_at;
};

// Do not move a stream afterwards.
void stream_init(struct stream *stream, struct header *header, struct record_source *source,
                 const struct stream_options *options, struct notes *notes);
void stream_deinit(struct stream *stream);

// The next record, valid until the one after; its type is 0 at the end. Ends of rounds are passed
// on, after the records that they released.
MUST_CHECK struct error *stream_next(struct stream *stream, struct moment *moment);

// For a stream that `skips_frames`: as many plain samples as come next and are at hand, up to
// `most`. Decoding them in one loop takes half the time. The moments must be zeroed before their
// first use and serve for nothing else; the caller releases their blocks.
size_t stream_next_plain(struct stream *stream, struct moment *moments, size_t most);

// The frame of an address in a thread. `cpumode` is a PERF_RECORD_MISC_ mode.
u32 stream_locate(struct stream *stream, struct thread *thread, u16 cpumode, u64 address,
                  bool is_return);
// The same for an address of unknown mode, such as the end of a branch.
u32 stream_locate_any(struct stream *stream, struct thread *thread, u64 address);
// For a struct kernel_namer whose context is a stream.
const char *stream_name_kernel_address(void *context, u64 address, u64 *start);

// A frame that is only a name, such as "[truncated]".
u32 stream_label(struct stream *stream, const char *name);

// The kind of process that a sample's registers are of; NULL if there are none that can be walked.
static inline const struct arch *stream_arch(const struct stream *stream,
                                             const struct registers *registers)
{
    return registers->abi ? stream->archs[registers->abi == PERF_SAMPLE_REGS_ABI_32] : NULL;
}

// Finds a sample's call chain: from its chain, its branch stack or its copy of the stack. One that
// has none gets its instruction alone.
void stream_trace(struct stream *stream, const struct moment *moment, struct trace *trace);

// The same for a stream that comes from a drain, whose samples may have copies made by `copier`.
void stream_trace_live(struct stream *stream, const struct moment *moment, struct copier *copier,
                       struct trace *trace);

// These count what did not come through the stream.
void stream_count_sample(struct stream *stream, const struct sample *sample, u32 frame);
void stream_count_lost(struct stream *stream, const struct recorded_event *event, u64 count);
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
