// Profiles that other tools made. A reader of each format fills a `struct foreign_profile`, which
// is then made into a recording in memory. So it takes the road of any other, to every command.
#pragma once

#include "base/line_reader.h"
#include "stream/recording.h"

enum {
    FOREIGN_EVENTS_MAX = 256,
    FOREIGN_INLINED_MAX = 1000, // calls at one place
};

// The `type` of an event that is no clock. No kernel has it.
#define FOREIGN_EVENT_TYPE UINT32_C(0x7fffffff)

// Its texts are ids in the profile's `texts`.
struct foreign_call {
    u32 function;
    u32 file; // or NO_ID
    u32 line;
};

struct foreign_sample {
    u64 time;            // or NO_FOREIGN_TIME
    u64 period, count;   // it stands for `count` samples, which weigh `period` together
    size_t first, depth; // of its `places` in `chains`, innermost first
    u32 event, comm;
    i32 pid, tid, cpu; // -1 if unknown
    u32 tag;           // if the profile has tags
};

#define NO_FOREIGN_TIME UINT64_MAX

// Zero-initialise all but the first part.
struct foreign_profile {
    const char *name; // of its file
    struct notes *notes;
    bool has_tags; // which its records get as their `cgroup`

    struct header header;
    struct interner texts;
    u32_vec chains;
    VEC(struct foreign_sample) samples;

    // The rest is private.
    struct interner binaries;
    struct interner places; // each is a binary and its calls
    u64_vec addresses;      // that are made up for those
};

void foreign_deinit(struct foreign_profile *profile);

// A clock's periods are nanoseconds.
u32 foreign_event(struct foreign_profile *profile, const char *name, bool is_clock);
// `path` may be empty.
u32 foreign_binary(struct foreign_profile *profile, struct slice path, bool is_kernel);
// A place in code: the calls that were inlined there, innermost first, and last the real function.
u32 foreign_place(struct foreign_profile *profile, u32 binary, const struct foreign_call *calls,
                  size_t count);
// The name for code that has none: "[libc.so.6]".
u32 foreign_unknown(struct foreign_profile *profile, u32 binary);

static inline u32 foreign_text(struct foreign_profile *profile, struct slice text)
{
    return intern_bytes(&profile->texts, text.at, strnlen(text.at, slice_size(text)));
}

// Makes the recording, which must be zeroed or closed. Close it whether or not this works.
MUST_CHECK struct error *foreign_open(struct foreign_profile *profile, struct recording *recording,
                                      const struct stream_options *options);
// The image of a binary, among those of that recording.
struct image *foreign_image(const struct foreign_profile *profile, struct images *images,
                            u32 binary);

// ---- Formats

// By its start alone, which no text and no recording has.
bool looks_like_pprof(struct bytes contents);
// Whether it is text, and not a pprof that merely starts without a NUL, as Go's do.
bool input_is_plain_text(struct input *input);
MUST_CHECK struct error *foreign_read_pprof(struct foreign_profile *profile, struct bytes contents);
MUST_CHECK struct error *foreign_read_script(struct foreign_profile *profile,
                                             struct line_reader *reader);
MUST_CHECK struct error *foreign_read_folded(struct foreign_profile *profile,
                                             struct line_reader *reader);

// Reopens what recording_open() has just found NOT_A_RECORDING, if it is in one of those formats.
// That `refusal` is returned if it is not, and freed otherwise.
MUST_CHECK struct error *recording_import(struct recording *recording, struct error *refusal,
                                          const struct stream_options *options,
                                          struct notes *notes);
