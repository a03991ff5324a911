// What every command that reads a recording shares: which file, how to name it, which samples.
#pragma once

#include "commands/cli/command.h"
#include "commands/cli/shape_options.h"
#include "commands/cli/waker_options.h"
#include "stream/filter.h"
#include "stream/recording.h"

// What a command looks at, so that a source of sums (input/sources.h) can add up the rest. Zeros
// ask for all that it has.
struct input_needs {
    u32 steps;                 // in time; 1 for none
    const string_vec *keys[2]; // of columns, some of which may be labels; or NULL
    bool pids;
    bool records; // so sums will not do
};

// Zero-initialise it.
struct input_settings {
    const char *path;
    const char **more_paths; // see merging.h
    size_t more_count;
    string_vec listed;  // those of the paths that were found in directories
    const char *source; // a store or back end that -i named, or NULL
    struct input_needs needs;
    bool force;
    bool only_recordings; // and no other tool's profile
    bool reads_text;      // itself, so that is left to it as NOT_A_RECORDING
    struct symbol_options symbols;
    bool no_inline, no_demangle;
    enum frame_choice frames;       // 0 for the usual
    enum frame_choice usual_frames; // 0 for that of most commands
    struct filter filter;
    struct buffer *copied_chunks; // see struct stream_options
};

// Each is for an OPTION_GROUP on a `struct input_settings`.
extern const struct option input_options[];         // -i, -f, --jobs
extern const struct option locating_options[];      // --symfs, --kallsyms, --vmlinux
extern const struct option naming_options[];        // those, --no-inline, …
extern const struct option filter_options[];        // --comms, --time, …; they have no letters
extern const struct option sample_filter_options[]; // those, but for --pid, --tid and --cpu
extern const struct option switch_options[];        // --switch-on and --switch-off
// For a command's own letters for those.
option_parser option_names;
option_parser option_cpus;
option_parser option_ids;
option_parser option_existing; // the path of a file that can be read
option_parser option_frames;   // enum frame_choice
option_parser option_time;     // on a `struct filter`
option_parser option_jobs;     // sets parallel_width()

#define OPTION_JOBS                                                                             \
    {                                                                                           \
        OPTION_KIND_VALUE, 0, "jobs", 0, "N", "Read on N threads (one for each CPU, up to 16)", \
            option_jobs                                                                         \
    }

#define OPTION_FRAMES(field)                                                                 \
    OPTION_PARSED(0, "frames", field, "WHICH",                                               \
                  "In Python, Java or JavaScript: language (no interpreter), all or native", \
                  option_frames)

// What --frames means, given or not.
static inline enum frame_choice frames_chosen(enum frame_choice given,
                                              const struct invocation *call)
{
    return given ?: call->as_perf ? FRAMES_AS_PERF : FRAMES_LANGUAGE;
}

// Opens the named file, which may be another tool's profile or a store, or else perf.data. Standard
// input comes before that if it has data and `prefer_stdin` is set; without it, only if there is no
// perf.data. Files of a directory that are outside the chosen times are passed over while there are
// more.
MUST_CHECK struct error *input_settings_open(struct input_settings *input, struct invocation *call,
                                             bool prefer_stdin, struct recording *recording);
// The path that it opened, or "-".
const char *input_settings_path(const struct input_settings *input,
                                const struct recording *recording);

// Warns if the recording was cut short, and with `all`, if anything else in it is in doubt.
void warn_of_quality(struct invocation *call, struct recording *recording, bool all);
// Gives the quality line and its remedies as a warning, if anything is missing.
void warn_if_doubtful(struct invocation *call, const struct quality *quality);
void warn_without_stacks(struct invocation *call, const struct recording *recording);
// For a command that goes on to show nothing: an error if that is the filters' doing.
MUST_CHECK struct error *check_filtered(struct invocation *call, struct recording *recording);
// The error for a recording that has no samples, or none that the filters select.
MAKES_ERROR struct error *no_samples(struct recording *recording);
