// For --overwrite: holds the newest records back until they are asked for.
//
// Older ones are dropped, but their mappings, forks and exits are first applied to a second stream.
// That stream describes the tasks as they were before the first record that is kept, so a file's
// size does not depend on how long its recorder ran.
#pragma once

#include "stream/stream.h"

struct recent {
    struct buffer records;     // add to its end
    struct frames frames;      // of the samples that were released, in the recorder's images
    u64 dropped, released;     // samples
    u64 first_time, last_time; // of those released

    // The rest is private.
    size_t size_max;
    size_t start; // the records before it have gone
    struct images *images;
    struct stream past;
    struct callchain callchain;
    u64 time;     // of the last record that has gone
    u64 lost;     // by the kernel, in the time that was dropped
    bool has_gap; // the file does not know the tasks as `past` does
};

// `header` describes the records as they are written. Do not move it afterwards.
void recent_init(struct recent *recent, size_t size_max, struct header *header,
                 struct images *images, struct bytes unwound);
// Does nothing if it is still zeroed.
void recent_deinit(struct recent *recent);

// Drops the oldest records, until the rest are within its size.
void recent_trim(struct recent *recent);
// Moves the records to `out`, after a description of the tasks if it needs one. Trim it first.
void recent_release(struct recent *recent, struct buffer *out);
// What is released next goes to another file.
void recent_start_file(struct recent *recent);
// Whether a record later than `time` has gone, and so all up to then.
bool recent_has_passed(const struct recent *recent, u64 time);
// Forgets the binaries and tasks that ended before the records that are held.
void recent_forget(struct recent *recent);
