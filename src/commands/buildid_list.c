#include "commands/cli/input_options.h"
#include "commands/input/binaries.h"
#include "host/kernel.h"
#include "views/escape.h"
#include "views/output.h"

#include <unistd.h>

struct buildid_list_settings {
    struct input_settings input;
    bool with_hits, kernel;
};

#define SETTINGS struct buildid_list_settings
static const struct option options[] = {
    OPTION_GROUP(input_options, input, NULL),
    OPTION_FLAG('H', "with-hits", with_hits, "Only the binaries that samples were taken in"),
    OPTION_FLAG('k', "kernel", kernel, "Show the running kernel's build id instead"),
    OPTION_VERBOSITY,
    OPTION_REFUSED('m', "kernel-maps", "Use -k for the kernel, and a recording for its modules."),
    {0},
};

static void put_entry(struct buffer *text, const struct build_id *id, const char *path)
{
    put_format(text, "%-40s ", build_id_text(id).hex);
    put_printable(text, path);
    put_char(text, '\n');
}

static struct error *list_recording(struct buffer *text, struct buildid_list_settings *settings,
                                    struct invocation *call)
{
    scoped(recording_close) struct recording recording = {0};
    settings->input.frames = FRAMES_NATIVE;
    settings->input.needs.records = true;
    TRY(input_settings_open(&settings->input, call, false, &recording));
    autovec build_id_vec binaries = {0};
    TRY(list_binaries(&binaries, &recording, settings->with_hits));
    vec_each (entry, &binaries)
        put_entry(text, &entry->id, entry->path);
    warn_of_quality(call, &recording, false);
    return NULL;
}

static struct error *list(struct buffer *text, struct buildid_list_settings *settings,
                          struct invocation *call)
{
    struct binary *binary = settings->input.path ? binary_open(settings->input.path) : NULL;
    if (!settings->kernel && !binary)
        return list_recording(text, settings, call);
    struct build_id id = settings->kernel ? host_kernel_build_id() : binary->build_id;
    binary_destroy(binary);
    if (!id.size)
        return error_new("%s has no build id",
                         settings->kernel ? "this kernel" : settings->input.path);
    put_format(text, "%s\n", build_id_text(&id).hex);
    return NULL;
}

static struct error *run(struct invocation *call)
{
    struct buildid_list_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    struct error *error = list(&out.text, &settings, call);
    return error_first(error, output_close(&out));
}

static const struct command buildid_list = {
    .name = "buildid-list",
    .group = GROUP_INSPECT,
    .summary = "List the build ids of a recording's binaries, or show one binary's",
    .usage = "[OPTION]...",
    .examples = "stethos buildid-list\nstethos buildid-list -i /bin/ls",
    .options = options,
    .run = run,
};
COMMAND(buildid_list);
