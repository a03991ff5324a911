// The stage of the stream that applies a filter's shape to each sample that its other criteria
// select. Sinks then get the sample's new weight, frame, call chain and thread name as usual.
#pragma once

#include "stream/shaper.h"
#include "stream/stream.h"

// The rules that are about tasks are asked once for each run of samples that have the same text.
struct task_verdict {
    const char *text;
    bool matches;
};

struct shaping {
    struct shaper shaper;
    struct callchain callchain;
    const u8 *callchain_of; // the record that it is of, or NULL

    // The rest is private.
    u64 epoch; // of the frames and names that are cached
    struct task_verdict verdicts[SHAPE_RULES_MAX];
    struct thread thread; // a copy of the sample's, under another name
    struct kept_share share;
    const struct recorded_event *first_event;
};

// Before the first record. The shape must outlive the stream.
void shaping_begin(struct stream *stream, const struct shape *shape);
void shaping_destroy(struct shaping *shaping);

// Takes a selected sample, which must start its batch, and says what it is now.
enum moment_kind shaping_apply(struct stream *stream, struct moment *moment);

// The process that a sample is of, which for a stand-in has to be looked up.
const struct process *moment_process(const struct stream *stream, const struct moment *moment);
// Its cgroup, interned; or NULL.
const char *moment_cgroup(const struct stream *stream, const struct moment *moment);
// The name of the machine that it is from, or "".
const char *moment_host(const struct stream *stream, const struct moment *moment);
