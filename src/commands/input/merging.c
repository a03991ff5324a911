#include "commands/input/merging.h"

#include "base/new_file.h"
#include "commands/input/sources.h"
#include "profile/merge.h"

static void add_path(struct input_settings *input, const char *path)
{
    if (!input->path) {
        input->path = path;
        return;
    }
    input->more_paths = xreallocarray(input->more_paths, input->more_count + 1, sizeof path);
    input->more_paths[input->more_count++] = path;
}

static bool is_recording(const char *path)
{
    autoclose int fd = open_regular(path);
    return fd >= 0 && holds_recording(fd);
}

// The name that a file had before it was packed. For the caller to free.
static char *unpacked_name(const char *name)
{
    bool is_packed = ends_with(name, ".gz") || ends_with(name, ".xz") || ends_with(name, ".zst");
    return xstrndup(name, is_packed ? (size_t)(strrchr(name, '.') - name) : strlen(name));
}

// Rotated files have the time in their names, so they come in order. The one that is still being
// written has none yet, and is the latest.
static bool add_directory(struct input_settings *input, const char *directory)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "%s", directory);
    size_t before = input->listed.count;
    scoped(interner_deinit) struct interner taken = {0};
    for (int is_stamped = 1; is_stamped >= 0; is_stamped--)
        vec_each (name, &names) {
            autofree char *path =
                xasprintf("%s%s%s", directory, ends_with(directory, "/") ? "" : "/", *name);
            autofree char *plain = unpacked_name(*name);
            const char *ending = strrchr(plain, '.') ?: ".";
            size_t known = taken.entries.count;
            if (is_stamped == (strspn(ending + 1, "0123456789") > 0) && is_recording(path) &&
                intern(&taken, plain) == known)
                add_path(input, *vec_push(&input->listed, take(path)));
        }
    return input->listed.count > before;
}

static struct error *option_input(void *field, const char *path)
{
    struct input_settings *input = field;
    struct stat status;
    input->source = source_named(path) ? path : input->source;
    bool is_folder = path != input->source && stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
                     !is_recording_directory(path);
    if (!is_folder || !add_directory(field, path)) // opening one without recordings says so
        add_path(field, path);
    return NULL;
}

#define SETTINGS struct input_settings
const struct option merging_options[] = {
    {OPTION_KIND_VALUE, 'i', "input", 0, "FILE",
     "Read FILE instead of perf.data; - is standard input. Several, or all in a directory, are "
     "merged by name. An agent's store is read too",
     option_input},
    OPTION_FLAG('f', "force", force, "Read a file that belongs to another user"),
    OPTION_JOBS,
    {0},
};

void input_settings_deinit(struct input_settings *input)
{
    filter_deinit(&input->filter);
    free(take(input->more_paths));
    string_vec_free(&input->listed);
}

struct error *input_settings_add(struct input_settings *input, char *const *words)
{
    for (; *words; words++)
        TRY(option_input(input, *words));
    return NULL;
}

static struct error *check_new(struct interner *files, const struct recording *recording)
{
    const struct input *input = &recording->reader.input;
    const u64 file[] = {input->status.st_dev, input->status.st_ino};
    size_t known = files->entries.count;
    if (intern_bytes(files, file, sizeof file) == known)
        return NULL;
    return error_remedy(error_new("%s is given twice", input->name),
                        "Name it once, or its samples would count double.");
}

struct error *input_settings_open_more(struct input_settings *input, struct invocation *call,
                                       size_t index, struct recording *recording)
{
    struct input_settings next = *input;
    next.path = input->more_paths[index];
    next.more_count = 0;
    if (!string_vec_has(&input->listed, input->path))
        next.listed.count = 0; // the first file starts no series, so each counts from its own start
    TRY(input_settings_open(&next, call, false, recording));
    input->filter.range = next.filter.range;
    return NULL;
}

struct error *input_settings_each(struct input_settings *input, struct invocation *call,
                                  struct recording *first, recording_visitor *visit, void *context)
{
    scoped(interner_deinit) struct interner files = {0};
    TRY(check_new(&files, first));
    TRY(visit(first, context));
    struct recording *last = first;
    for (size_t i = 0; i < input->more_count; i++) {
        struct recording *next = last->merged = xcalloc(1, sizeof *next);
        TRY(input_settings_open_more(input, call, i, next));
        TRY(check_new(&files, next));
        if (string_vec_has(&input->listed, input->more_paths[i]) &&
            filter_misses(&input->filter, next->stream.header)) {
            recording_close(next);
            free(take(last->merged));
            continue;
        }
        TRY(visit(last = next, context));
        recording_close_file(next);
    }
    return NULL;
}

struct profile_merging {
    struct recording *first;
    struct profile *profile;
    const struct profile_request *request;
    struct function_index functions;
};

static struct error *merge_recording(struct recording *recording, void *context)
{
    struct profile_merging *merging = context;
    struct stream *stream = &recording->stream, *first = &merging->first->stream;
    if (stream == first)
        return profile_load(merging->profile, stream, merging->request);
    images_share(&stream->images, &first->images);
    stream->frames.detail = first->frames.detail;
    scoped(profile_deinit) struct profile more = {0};
    TRY(profile_load(&more, stream, merging->request));
    profile_merge(merging->profile, &more, &merging->functions);
    return NULL;
}

struct error *input_settings_load(struct input_settings *input, struct invocation *call,
                                  struct recording *first, struct profile *profile,
                                  const struct profile_request *request)
{
    if (input->more_count)
        images_share(&first->stream.images, &first->stream.images);
    struct profile_merging merging = {first, profile, request};
    struct error *error = input_settings_each(input, call, first, merge_recording, &merging);
    function_index_deinit(&merging.functions);
    return error;
}
