// Lets a stream that runs for weeks forget what it no longer needs, while its events stay open.
//
// Call these from a sink's tick. They invalidate all ids of frames and functions, and all pointers
// to threads' names: the old ones can be used only with the handover. They call every sink's
// `renew` before they return.
//
// A binary is released once it has been neither mapped nor asked for between two calls, and no
// table of frames holds it. So what is still running, or runs again and again, is read only once.
#pragma once

#include "stream/stream.h"

// The frames and thread names that a stream has forgotten. It keeps alive the binaries that their
// names point into.
struct handover {
    struct frames frames; // resolved
    struct interner comms;
};

// Starts afresh with no frames, and releases the tasks, compiled code and binaries that nothing
// refers to. `handover` gets all the frames so far under the ids that they had, or is NULL.
void stream_forget(struct stream *stream, struct handover *handover);
// The same, but the frames in binaries that are still in use stay, under new ids and unresolved.
// `handover` must not be NULL. It gets only the other frames, also under new ids.
void stream_forget_idle(struct stream *stream, struct handover *handover);
// Any thread may call it, at any time before the stream is deinitialised.
void handover_deinit(struct handover *handover);

// Whether the stream has grown enough since it last forgot to make forgetting worth its cost.
// `times` multiplies the thresholds. This is for sinks that do not forget at fixed intervals.
bool stream_has_grown(const struct stream *stream, unsigned times);
