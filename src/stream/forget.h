// Lets a stream that runs for weeks forget what it no longer needs, while its events stay open.
//
// Call these from a sink's tick. Afterwards the ids of frames and functions, and the pointers to
// threads' names, that were handed out before are valid only with the handover. Every sink's
// `renew` has then been called.
//
// A binary is released once it has been neither mapped nor asked for between two calls, and no
// table of frames holds it. So what is still running, or runs again and again, is read only once.
#pragma once

#include "stream/stream.h"

// What a stream has given away. It holds the binaries that its names point into.
struct handover {
    struct frames frames; // resolved
    struct interner comms;
};

// Starts afresh with no frames, and releases the tasks, compiled code and binaries that nothing
// refers to. `handover` gets all the frames so far under the ids that they had, or is NULL.
void stream_forget(struct stream *stream, struct handover *handover);
// The same, but the frames in binaries that are still in use stay, under new ids and unresolved.
// `handover` gets only the others, and not under their ids either.
void stream_forget_idle(struct stream *stream, struct handover *handover);
// Any thread may call it, at any time before the stream is deinitialised.
void handover_deinit(struct handover *handover);

// For a sink that has no rhythm of its own: whether so much has been learnt since the last call
// that another is worth its cost, so many `times` over.
bool stream_has_grown(const struct stream *stream, unsigned times);
