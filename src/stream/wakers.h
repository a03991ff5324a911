// Who ended each sleep of a --wall or --off-cpu recording.
//
// A sleep is a sample at its end (stream/waits.h), and its waker follows the sample's last field,
// where other readers do not look. A sleep that lasts is written in parts, of which only the last
// can name the waker.
#pragma once

#include "perfdata/states.h"
#include "stream/stream.h"

// Recordings hold these numbers.
enum waker_kind {
    WAKER_UNKNOWN, // the wake-up was lost, or the kernel had no names to tell its kind by
    WAKER_PENDING, // another part of this sleep follows
    WAKER_NONE,    // it slept on when the recording ended
    WAKER_THREAD,  // of the target. The sender of a packet on loopback is one
    WAKER_OUTSIDE, // any other task
    WAKER_TIMER,
    WAKER_DISK,
    WAKER_NETWORK,
    WAKER_INTERRUPT, // of any other kind
    WAKER_KIND_COUNT,
};

enum {
    WAKER_COMM_SIZE = 16,
    WAKERS_MARK = 1, // in `config2` of the sleeps' event
};

struct waker {
    enum waker_kind kind;
    bool in_iowait;                 // the kernel counted the sleep as one for I/O
    i32 pid, tid;                   // of a WAKER_THREAD
    char comm[WAKER_COMM_SIZE + 1]; // of that or a WAKER_OUTSIDE
    u64 earlier;                    // nanoseconds of this sleep that were in earlier parts
    struct bytes chain;             // as a sample's; empty unless it is a thread or an interrupt
    const struct recorded_event *event; // of the sleep
};

static inline bool event_has_wakers(const struct recorded_event *event)
{
    return attr_state(&event->attr) == STATE_SLEEPING && event->attr.config2 == WAKERS_MARK;
}

bool header_has_wakers(const struct header *header);

// False unless the moment is a sleep of a recording that has wakers.
MUST_CHECK bool moment_waker(const struct moment *moment, struct waker *waker);
// Appends it to the sample whose record begins at `start`, with as much of the chain as fits.
void encode_waker(struct buffer *out, size_t start, const struct waker *waker);

// The waker's stack, which may have no steps. Call it while its sleep is the current moment.
void stream_waker_callchain(struct stream *stream, const struct waker *waker,
                            struct callchain *callchain);
// "[woken by worker]", "[woken by a timer]" and so on.
void put_waker(struct buffer *out, const struct waker *waker);

// For stream.c: filter_clip() for a filter that shows wakers. The last part of a sleep stands for
// all of it, and on a critical path each sample weighs its share of that.
bool wakers_clip(struct stream *stream, struct moment *moment);
// For callchain.c: continues a sleep's chain with the label and the stack of its waker.
void callchain_add_waker(struct stream *stream, const struct moment *moment,
                         struct callchain *callchain);
