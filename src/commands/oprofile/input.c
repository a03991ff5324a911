#include "commands/oprofile/input.h"

#include "base/parse.h"
#include "commands/cli/input_options.h"
#include "commands/oprofile/sessions.h"
#include "views/text/quality.h"

#include <errno.h>

static struct error *option_demangling(void *field, const char *text)
{
    return pick_name(
        field, text,
        NAMES([DEMANGLE_NORMAL] = "normal", [DEMANGLE_SMART] = "smart", [DEMANGLE_NONE] = "none"));
}

static struct error *option_merge(void *field, const char *text)
{
    unsigned *bits = field;
    // In the order of their bits.
    TRY(pick_names(bits, text, NAMES("lib", "cpu", "tid", "tgid", "unitmask", "all")));
    *bits = *bits >> 5 ? UINT32_MAX : *bits;
    return NULL;
}

struct error *option_op_threshold(void *field, const char *text)
{
    return parse_percentage(text, field)
               ? NULL
               : error_new("'%s' is not a percentage from 0 to 100", text);
}

#define SETTINGS struct op_input
const struct option op_input_options[] = {
    OPTION_PARSED('i', "include-symbols", request.symbols, "GLOBS", "Only these symbols",
                  option_names),
    OPTION_PARSED('e', "exclude-symbols", request.symbols_out, "GLOBS", "All symbols but these",
                  option_names),
    OPTION_FLAG('x', "exclude-dependent", request.own_code_only,
                "Leave out libraries, the kernel and its modules"),
    OPTION_PARSED('m', "merge", request.merge, "KINDS",
                  "Add up what was kept apart: lib, cpu, tid, tgid, unitmask or all", option_merge),
    OPTION_PARSED('D', "demangle", request.demangling, "HOW",
                  "normal (the default), smart (without parameters) or none", option_demangling),
    OPTION(0, "session-dir", session_directory, "DIR", "Read DIR instead of " SESSION_DIRECTORY),
    OPTION('p', "image-path", image_paths, "DIRS", "Also look for binaries in these directories"),
    OPTION('R', "root", root, "DIR", "Look for binaries and debug files under DIR"),
    OPTION_PARSED('V', "verbose", common.verbosity, "LEVEL", "Say where files are sought",
                  option_op_verbose),
    OPTION_GROUP(op_common_options, common, NULL),
    {0},
};

void op_input_deinit(struct op_input *input)
{
    string_vec_free(&input->request.symbols);
    string_vec_free(&input->request.symbols_out);
    string_vec_free(&input->image_paths);
}

static void close_last(struct op_profile *profile)
{
    struct recording *recording = vec_pop(&profile->recordings);
    recording_close(recording);
    free(recording);
}

static void warn_of_flaws(struct invocation *call, struct recording *recording)
{
    warn_of_quality(call, recording, false);
    const struct quality *quality = recording_quality(recording);
    if (!quality_is_doubtful(quality))
        return;
    autobuffer struct buffer line = {0};
    put_quality_briefly(&line, quality);
    put_remedies_for_oprofile(&line, quality);
    note_warning(call->notes, "%s", buffer_string(&line));
}

static struct error *add_recording(struct op_profile *profile, const struct op_input *input,
                                   struct invocation *call, const char *path, u64 *samples)
{
    struct recording *recording = *vec_push(&profile->recordings, xcalloc(1, sizeof *recording));
    struct stream_options options = {
        .symbols = {.symfs = input->root, .directories = &input->image_paths},
        .shown_frames = FRAMES_NATIVE,
        .split_groups = true};
    struct error *error = recording_open(recording, path, &options, call->notes);
    if (error && error->number == EACCES)
        return error_remedy(error, "Recordings are private: read it as the user who made it.");
    TRY(error);
    TRY(op_samples_add(&profile->op_samples, recording));
    warn_of_flaws(call, recording);
    *samples += recording->stream.quality.samples;
    if (!profile->keeps_recordings)
        close_last(profile);
    return NULL;
}

struct error *op_profile_load(struct op_profile *profile, const struct op_input *input,
                              struct invocation *call)
{
    struct op_spec *spec = &profile->spec;
    profile->op_samples = (struct op_samples){&input->request, spec};
    if (!spec->sessions.count)
        vec_push(&spec->sessions, xstrdup("current"));
    vec_each (name, &spec->sessions) {
        bool is_repeat =
            string_vec_has(&(string_vec){spec->sessions.items, name - spec->sessions.items}, *name);
        if (!is_repeat && !matches_any(&spec->sessions_out, *name))
            TRY(session_list(input->session_directory, *name, &profile->paths));
    }
    u64 samples = 0;
    vec_each (path, &profile->paths)
        TRY(add_recording(profile, input, call, *path, &samples));
    if (profile->op_samples.counts.count)
        return op_samples_finish(&profile->op_samples);
    return samples || !profile->paths.count
               ? error_remedy(
                     error_new("no sample matches the specification and the options"),
                     "Plain 'stethos opreport' shows the events and images that there are.")
               : error_remedy(error_new("the profile has no samples"),
                              "Profile for longer, or give --events a lower count.");
}

void op_profile_deinit(struct op_profile *profile)
{
    while (profile->recordings.count)
        close_last(profile);
    vec_free(&profile->recordings);
    op_samples_deinit(&profile->op_samples);
    op_spec_deinit(&profile->spec);
    string_vec_free(&profile->paths);
}

char *op_command_line(const struct invocation *call)
{
    struct buffer line = {0};
    char **word = call->whole_line + 1;
    for (word += *word && streq(*word, call->command->name); *word; word++)
        put_format(&line, " %s", *word);
    return buffer_take(&line);
}
