#include "commands/input/merging.h"
#include "symbols/files/search.h"
#include "symbols/kernel/kernel.h"
#include "views/export/tar.h"

#include <unistd.h>

struct archive_settings {
    struct input_settings input;
    const char *output;
};

#define SETTINGS struct archive_settings
static const struct option options[] = {
    OPTION_GROUP(input_options, input, NULL),
    OPTION('o', "output", output, "FILE",
           "Write to FILE instead of the recording's name with .tar.zst; - is standard output"),
    OPTION_VERBOSITY,
    OPTION_GROUP(locating_options, input, "Where the binaries are"),
    OPTION_ALWAYS(0, "all", NULL),
    OPTION_REFUSED(0, "unpack", "Use 'tar xf FILE': the binaries are found beside the recording."),
    {0},
};

struct archive {
    struct tar tar;
    struct interner entries;
    struct notes *notes;
    i64 time;
};

static void archive_deinit(struct archive *archive)
{
    tar_deinit(&archive->tar);
    interner_deinit(&archive->entries);
}

static void add_once(struct archive *archive, const char *name, struct bytes contents)
{
    size_t known = archive->entries.entries.count;
    if (intern(&archive->entries, name) == known)
        tar_add(&archive->tar, name, contents, archive->time);
}

static void add_kept(struct archive *archive, const struct build_id *id, enum kept_kind kind,
                     struct bytes contents)
{
    autofree char *entry = perf_cache_entry(id, kind), *name = xasprintf(PERF_CACHE "/%s", entry);
    if (id->size)
        add_once(archive, name, contents);
}

static void add_binary(struct archive *archive, const struct binary *binary, enum kept_kind kind)
{
    if (binary)
        add_kept(archive, &binary->build_id, kind, binary_contents(binary));
}

// The names are in a recording of ours, or else in kallsyms. A vmlinux goes only if it was named.
static void add_kernel(struct archive *archive, struct image *kernel)
{
    if (kernel->all->options.vmlinux)
        add_binary(archive, image_binary(kernel), KEPT_BINARY);
    autofree char *path = kernel->stored.present ? NULL : kernel_list_path(kernel->all);
    autobuffer struct buffer list = {0};
    if (path && read_file(path, &list, GIB) == 0)
        add_kept(archive, &kernel->build_id, KEPT_KALLSYMS, bytes_of(list.data, list.size));
}

static void add_image(struct archive *archive, struct image *image)
{
    const struct binary *binary = image_binary(image);
    if (image->key.kind == IMAGE_FILE && !binary)
        note_warning(archive->notes, "%s %s, so it is left out%s", image->key.path,
                     image->build_id.size ? "was not found" : "has no build id to know it by",
                     image->stored.present ? "; the recording has its names" : "");
    autofree char *name = archived_path(image);
    if (image->key.kind != IMAGE_VDSO && image->unidentified)
        add_once(archive, name, binary_contents(binary));
    else
        add_binary(archive, binary, image->key.kind == IMAGE_VDSO ? KEPT_VDSO : KEPT_BINARY);
    add_binary(archive, image_debug(image), KEPT_DEBUG);
    add_binary(archive, image_shared_debug(image), KEPT_DEBUG);
}

// It is as private as the recording in it, from the moment it exists.
static struct error *open_output(struct output *out, const char *path)
{
    TRY(output_open_as(out, path, FILE_PRIVATE));
    if (isatty(out->fd))
        return error_remedy(error_new("an archive cannot go to a terminal"),
                            "Name a file with -o.");
    return NULL;
}

static struct error *write_archive(struct invocation *call, struct recording *recording,
                                   const char *name, const char *path)
{
    const struct input *input = &recording->reader.input;
    const struct stream *stream = &recording->stream;
    scoped(output_abandon) struct output out = {0};
    TRY(open_output(&out, path));
    TRY(recording_walk_all(recording));

    scoped(archive_deinit) struct archive archive = {.notes = call->notes,
                                                     .time = input->status.st_mtime};
    tar_init(&archive.tar, &out, call->notes);
    tar_add(&archive.tar, name, bytes_of(input->mapping, input->size), archive.time);
    if (stream->images.kernel)
        add_kernel(&archive, stream->images.kernel);
    for (size_t id = 0; id < stream->frames.by_image.count; id++) {
        struct image *image = frames_image(&stream->frames, id);
        if (image && image->key.kind != IMAGE_KERNEL)
            add_image(&archive, image);
    }
    tar_finish(&archive.tar);
    TRY(output_close(&out));
    console_say(call->console, "[ stethos archive: wrote %.3f MB to %s: %s and %zu other files ]",
                (double)archive.tar.written / MIB, streq(path, "-") ? "standard output" : path,
                name, archive.entries.entries.count);
    if (!streq(path, "-"))
        console_say(call->console, "[ To read it: tar xf %s && stethos report -i %s ]",
                    path_base(path), name);
    return NULL;
}

static struct error *run(struct invocation *call)
{
    struct archive_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (*call->words && !settings.input.path)
        settings.input.path = *call->words++;
    if (*call->words)
        return usage_error(call, error_new("an archive holds one recording"));
    const char *path = settings.input.path = settings.input.path ?: "perf.data";

    scoped(recording_close) struct recording recording = {0};
    settings.input.only_recordings = true;
    TRY(input_settings_open(&settings.input, call, false, &recording));
    if (!recording_is_one_file(&recording))
        return error_remedy(error_new("%s is a directory of several files", path),
                            "Join them first: stethos inject -i %s -o joined.data", path);
    if (!recording.reader.input.mapping)
        return error_remedy(error_new("%s is not a plain file", recording.reader.input.name),
                            "Save the recording first, and name it.");
    const char *name = streq(path, "-") ? "perf.data" : path_base(path);
    autofree char *usual = xasprintf("%s.tar.zst", streq(path, "-") ? name : path);
    const char *output = settings.output ?: usual;
    TRY(write_archive(call, &recording, name, output));
    warn_of_quality(call, &recording, false);
    return NULL;
}

static const struct command archive_command = {
    .name = "archive",
    .group = GROUP_INSPECT,
    .summary = "Pack a recording with its binaries, for another machine",
    .usage = "[OPTION]... [FILE]",
    .description =
        "Another machine needs the binaries to annotate a recording, and to name the samples in\n"
        "one that perf made. Once the archive is unpacked, stethos finds them beside the\n"
        "recording; perf finds them with '--buildid-dir .debug'.",
    .examples = "stethos archive\nstethos archive old.data -o - | ssh laptop tar x --zstd",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(archive_command);
