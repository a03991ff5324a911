// What Pyroscope and OTLP have in common. Each interval goes by itself, as protocol buffers, in as
// many requests as the server's limits call for.
#pragma once

#include "fleet/backend.h"

// A protocol's state.
struct push_progress {
    u64 sender, sequence; // of the interval that is under way
    size_t rows_taken, requests_taken;
};

struct push_format {
    const char *path, *content_type;
    bool is_gzipped;
    // Puts a request's body with the rows from `first` on, one at least. Returns where it stopped.
    // `request` counts those of the interval, from 0.
    size_t (*encode)(struct buffer *body, const struct labelled_profile *profile, size_t first,
                     size_t request);
    // Looks for a refusal in a successful answer. May be NULL.
    struct error *(*check)(struct backend *backend, struct bytes answer);
};

// A protocol's send(). A second try starts with the request that failed.
MUST_CHECK struct error *push_profile(struct backend *backend, const struct push_format *format,
                                      const struct labelled_profile *profile);

// The index after the rows that have the same event and labels as the one at `first`.
size_t push_series_end(const struct labelled_profile *profile, size_t first);
// The mean period of the rows from `first` to `end`.
u64 push_mean_period(const struct labelled_profile *profile, size_t first, size_t end);

// The name of an event's sample type: "cpu", "off_cpu", "runqueue", "page_faults". The caller
// frees it.
char *push_type_name(const struct labelled_profile *profile, u32 event);
const char *push_type_unit(const struct labelled_profile *profile, u32 event);

// A frame's function, or else its binary in brackets. The caller frees it.
char *push_function_name(const struct labelled_profile *profile,
                         const struct labelled_frame *frame);

// A string field of valid UTF-8, cut to at most `size_max` bytes.
void put_string_field(struct buffer *out, unsigned field, const char *text, size_t size_max);
