#include "commands/cli/input_options.h"
#include "host/kernel.h"
#include "perfdata/features.h"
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

// A pipe and an unfinished file have no list, so theirs is made from what the samples hit.
static struct error *list_hit(struct buffer *text, struct recording *recording)
{
    struct stream *stream = &recording->stream;
    autovec VEC(bool) listed = {0};
    TRY(stream_run(stream, NULL, &(struct sink){0}));
    vec_extend(&listed, stream->images.list.count, false);
    vec_each (hits, &stream->shown.hits)
        if (hits->samples)
            listed.items[stream->frames.list.items[hits->frame].image->id] = true;
    for (size_t id = 0; id < listed.count; id++) {
        const struct image *image = stream->images.list.items[id];
        if (listed.items[id] && image->key.kind != IMAGE_UNKNOWN && image->key.kind != IMAGE_OTHER)
            put_entry(text, &image->build_id, image->key.path);
    }
    return NULL;
}

static struct error *list_recording(struct buffer *text, struct buildid_list_settings *settings,
                                    struct invocation *call)
{
    scoped(recording_close) struct recording recording = {0};
    settings->input.frames = FRAMES_NATIVE;
    settings->input.needs.records = true;
    TRY(input_settings_open(&settings->input, call, false, &recording));
    struct bytes section = header_feature(recording.stream.header, FEATURE_BUILD_ID);
    if (settings->with_hits || section.overrun)
        TRY(list_hit(text, &recording));
    else
        for (struct build_id_entry entry; get_build_id_entry(&section, &entry);)
            put_entry(text, &entry.id, entry.path);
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
