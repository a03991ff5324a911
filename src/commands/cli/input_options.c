#include "commands/cli/input_options.h"

#include "base/parallel.h"
#include "base/parse.h"
#include "base/sudo.h"
#include "commands/input/sources.h"
#include "host/cpus.h"
#include "perfdata/features.h"
#include "profile/foreign/foreign.h"
#include "views/escape.h"
#include "views/text/quality.h"

#include <errno.h>
#include <unistd.h>

#define DEFAULT_PATH "perf.data"

enum {
    HIGHEST_PID = 1 << 22
};

// Demangled names have commas of their own, inside brackets. An operator's sign is no bracket.
struct error *option_names(void *field, const char *text)
{
    string_vec *names = field;
    int depth = 0;
    for (const char *at = text;; at++) {
        if (starts_with(at, "operator"))
            at += strlen("operator") + strspn(at + strlen("operator"), "<>=-");
        depth += *at && strchr("<([", *at) ? 1 : *at && strchr(">)]", *at) ? -1 : 0;
        if (*at && (*at != ',' || depth > 0))
            continue;
        if (at > text)
            vec_push(names, xstrndup(text, at - text));
        if (!*at)
            return names->count ? NULL : error_new("the list is empty");
        text = at + 1;
    }
}

struct error *option_cpus(void *field, const char *text)
{
    return parse_ranges(text, HIGHEST_CPU, field)
               ? NULL
               : error_new("'%s' is not a list of CPUs such as 0,2-3", text);
}

struct error *option_ids(void *field, const char *text)
{
    return parse_ranges(text, HIGHEST_PID, field)
               ? NULL
               : error_new("'%s' is not a list of ids such as 12,34", text);
}

struct error *option_time(void *field, const char *text)
{
    const struct filter *filter = field;
    return filter->spans.count && !filter->time_text ? error_new("it does not go with --since")
                                                     : filter_parse_time(field, text);
}

static struct error *option_since(void *field, const char *text)
{
    struct filter *filter = field;
    return filter->spans.count ? error_new("it does not go with --time or another --since")
                               : time_spans_parse_since(&filter->spans, text);
}

static struct error *option_where(void *field, const char *text)
{
    scoped(conditions_free) condition_vec trial = {0};
    TRY(conditions_parse(&trial, text));
    vec_push((string_vec *)field, xstrdup(text));
    return NULL;
}

struct error *option_existing(void *field, const char *path)
{
    return access(path, R_OK) == 0 ? option_string(field, path)
                                   : error_errno(errno, "cannot read %s", path);
}

struct error *option_frames(void *field, const char *text)
{
    return pick_name(
        field, text,
        NAMES([FRAMES_LANGUAGE] = "language", [FRAMES_ALL] = "all", [FRAMES_NATIVE] = "native"));
}

struct error *option_jobs(void *field, const char *text)
{
    int jobs;
    if (!parse_int(text, &jobs) || jobs < 1 || jobs > THREADS_MAX)
        return error_new("'%s' is not a number of threads from 1 to %d", text, THREADS_MAX);
    parallel_set_width(jobs);
    return NULL;
}

#define SETTINGS struct input_settings

const struct option input_options[] = {
    OPTION('i', "input", path, "FILE",
           "Read FILE instead of " DEFAULT_PATH "; - is standard input"),
    OPTION_FLAG('f', "force", force, "Read a file that belongs to another user"),
    OPTION_JOBS,
    {0},
};

const struct option locating_options[] = {
    OPTION_PARSED(0, "symfs", symbols.symfs, "DIR", "Look for binaries and debug files under DIR",
                  option_existing),
    OPTION_PARSED(0, "kallsyms", symbols.kallsyms, "FILE",
                  "Name the kernel from a copy of /proc/kallsyms", option_existing),
    OPTION_PARSED('k', "vmlinux", symbols.vmlinux, "FILE", "Name the kernel from its ELF file",
                  option_existing),
    {0},
};

const struct option naming_options[] = {
    OPTION_FRAMES(frames),
    OPTION_FLAG(0, "no-inline", no_inline, "Leave out inlined calls"),
    OPTION_FLAG(0, "no-demangle", no_demangle, "Show names as the linker has them"),
    OPTION_ALWAYS(0, "demangle-kernel", NULL),
    {OPTION_KIND_GROUP, .group = locating_options},
    OPTION_MOOT(VALUE, 0, "addr2line"),
    OPTION_MOOT(VALUE, 0, "addr2line-style"),
    OPTION_MOOT(VALUE, 0, "unwind-style"),
    OPTION_REFUSED(0, "itrace",
                   "Instruction traces are not decoded. The file's samples are read without it."),
    OPTION_REFUSED(0, "stitch-lbr", "Record with -g for whole stacks."),
    {0},
};

const struct option sample_filter_options[] = {
    OPTION_PARSED(0, "comms", filter.comms, "NAMES", "Only threads with these names", option_names),
    OPTION_PARSED(0, "dsos", filter.dsos, "NAMES", "Only samples taken in these binaries",
                  option_names),
    OPTION_PARSED(0, "symbols", filter.symbols, "NAMES", "Only samples taken in these functions",
                  option_names),
    OPTION_PARSED(
        0, "time", filter, "SPAN",
        "Only START,END: in seconds, as +5s,+8s from the start, as 10:02,10:03 or as dates. Or a "
        "share: 10%/2 is the second tenth, and so is 10%-20%",
        option_time),
    OPTION_PARSED(0, "since", filter, "WHEN",
                  "Only the recent past, as in 10m or 2h; or from a time or date on", option_since),
    OPTION_PARSED(0, "where", filter.where, "KEY=VALUE",
                  "Of an agent's profiles, only those with this label; or KEY!=VALUE",
                  option_where),
    OPTION_GROUP(identity_options, filter.shape, NULL),
    {0},
};

const struct option filter_options[] = {
    {OPTION_KIND_GROUP, .group = sample_filter_options},
    OPTION_PARSED(0, "pid", filter.pids, "PIDS", "Only these processes", option_ids),
    OPTION_PARSED(0, "tid", filter.tids, "TIDS", "Only these threads", option_ids),
    OPTION_PARSED(0, "cpu", filter.cpus, "CPUS", "Only these CPUs, as in 0,2-3", option_cpus),
    {0},
};

const struct option switch_options[] = {
    OPTION(0, "switch-on", filter.switch_on, "EVENT", "Only the samples that follow one of EVENT"),
    OPTION(0, "switch-off", filter.switch_off, "EVENT", "Up to the next of this one"),
    OPTION_FLAG(0, "show-on-off-events", filter.shows_switches, "Count those two as well"),
    {0},
};

static struct error *check_owner(const struct input *input)
{
    if (!S_ISREG(input->status.st_mode) || is_own_user(input->status.st_uid))
        return NULL;
    return error_remedy(error_new("%s belongs to another user", input->name),
                        "Add -f to read it all the same.");
}

static struct error *open_input(struct input_settings *input, struct invocation *call,
                                bool prefer_stdin, struct recording *recording)
{
    prefer_stdin |= call->as_perf;
    bool from_stdin =
        !input->path && stdin_has_data() && (prefer_stdin || access(DEFAULT_PATH, F_OK) != 0);
    struct stream_options options = {
        .symbols = input->symbols,
        .detail = {.inlines = !input->no_inline, .mangled = input->no_demangle},
        .shown_frames = input->copied_chunks
                            ? FRAMES_RECORDED
                            : frames_chosen(input->frames ?: input->usual_frames, call),
        .hides_inlined = input->no_inline,
        .hides_unsampled = call->as_perf,
        .split_groups = !input->copied_chunks,
        .copied_chunks = input->copied_chunks,
    };
    const char *path = input->path ?: DEFAULT_PATH;
    if (input->path && (source_named(path) || is_selection(input, path)))
        return source_open(input, call, path, &options, recording);
    struct error *error = recording_open(recording, from_stdin ? "-" : path, &options, call->notes);
    if (error && from_stdin && !call->as_filter && recording->reader.input.window.left == 0 &&
        !recording->reader.position) {
        // An empty pipe is what a job that has no input gets.
        error_free(error);
        recording_close(recording);
        error = recording_open(recording, path, &options, call->notes);
    }
    if (error && error->number == NOT_A_RECORDING && !input->copied_chunks &&
        !input->only_recordings &&
        !(input->reads_text && input_is_plain_text(&recording->reader.input)))
        error = recording_import(recording, error, &options, call->notes);
    if (error && error->number == ENOENT)
        return error_remedy(
            error, "Make a recording with 'stethos record -g COMMAND', or name one with -i.");
    if (error && error->number == EACCES)
        return error_remedy(error, "Recordings are private: read it as the user who made it.");
    TRY(error);
    TRY(input->force ? NULL : check_owner(&recording->reader.input));
    bool is_listed = string_vec_has(&input->listed, path);
    TRY(filter_prepare(&input->filter, recording->stream.header, is_listed));
    if (!is_listed || !input->more_count ||
        !filter_misses(&input->filter, recording->stream.header))
        return NULL;
    recording_close(recording);
    input->path = input->more_paths[0];
    memmove(input->more_paths, input->more_paths + 1, --input->more_count * sizeof path);
    return open_input(input, call, prefer_stdin, recording);
}

const char *input_settings_path(const struct input_settings *input,
                                const struct recording *recording)
{
    return streq(recording->reader.input.name, "standard input") ? "-" : input->path ?: DEFAULT_PATH;
}

struct error *input_settings_open(struct input_settings *input, struct invocation *call,
                                  bool prefer_stdin, struct recording *recording)
{
    TRY(open_input(input, call, prefer_stdin, recording));
    return prepare_wakers(&input->filter, recording, input_settings_path(input, recording),
                          call->notes);
}

void warn_if_doubtful(struct invocation *call, const struct quality *quality)
{
    autobuffer struct buffer line = {0};
    if (quality_is_doubtful(quality)) {
        put_quality(&line, quality);
        note_warning(call->notes, "%s", buffer_string(&line));
    } else if (quality->kept.kept_samples || quality->path) {
        put_printable(&line, quality->path ?: "");
        put_text(&line, quality->path && quality->kept.kept_samples ? "; " : "");
        if (quality->kept.kept_samples)
            put_kept_share(&line, quality);
        console_say(call->console, "[ stethos %s: %s ]", call->command->name, buffer_string(&line));
    }
}

void warn_of_quality(struct invocation *call, struct recording *recording, bool all)
{
    const struct quality *quality = recording_quality(recording);
    for (const struct recording *each = recording; each; each = each->merged) {
        if (call->as_perf && each->reader.lost_its_end)
            call->status = PERF_FAILURE;
        if (each->reader.cut_short && !each->reader.damaged)
            note_warning(call->notes,
                         "%s was cut short: its recorder did not finish, or its end is missing.\n"
                         "All its whole records were read.",
                         each->reader.input.name);
    }
    warn_of_idle_rules(call->notes, recording);
    if (all)
        warn_if_doubtful(call, quality);
}

void warn_without_stacks(struct invocation *call, const struct recording *recording)
{
    if (!(header_sample_types(recording->stream.header) & PERF_SAMPLE_CALLCHAIN))
        note_warning(call->notes, "the recording has no stacks: record with -g to see callers");
}

static bool was_recorded_by_pid(const struct header *header)
{
    autovec feature_words options = feature_options(header);
    vec_each (option, &options)
        if (starts_with(*option, "-p") || streq(*option, "-gp") || starts_with(*option, "--pid"))
            return true;
    return false;
}

struct error *check_filtered(struct invocation *call, struct recording *recording)
{
    struct error *nothing = no_samples(recording);
    if (recording->stream.filter && recording->stream.quality.samples && !call->as_perf)
        return nothing;
    warn_of(call->notes, nothing);
    return NULL;
}

struct error *no_samples(struct recording *recording)
{
    const char *name = recording->reader.input.name;
    u64 count = 0;
    for (const struct recording *each = recording; each; each = each->merged)
        count += each->stream.quality.samples;
    if (count) {
        struct error *error = explain_empty_filter(
            error_new("none of the %" PRIu64 " samples in %s%s passes the filters", count, name,
                      recording->merged ? " and the other files" : ""),
            recording);
        return error->remedy
                   ? error
                   : error_remedy(error, "'stethos script' shows their names, ids and times.");
    }
    if (recording->reader.header.features[FEATURE_STAT].present)
        return error_remedy(error_new("%s holds counts, not samples", name),
                            "'stethos stat report' shows them.");
    if (was_recorded_by_pid(&recording->reader.header))
        return error_remedy(error_new("%s has no samples", name),
                            "If children of the process do the work, use --tree in place of -p.\n"
                            "If it only waits, --off-cpu shows where.");
    return error_remedy(
        error_new("%s has no samples", name),
        "Record for longer, or more often with -F. A program that only waits is not sampled.");
}
