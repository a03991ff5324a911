#include "commands/input/merging.h"

#include "profile/merge.h"

static struct error *option_input(void *field, const char *path)
{
    struct input_settings *input = field;
    if (!input->path) {
        input->path = path;
        return NULL;
    }
    input->more_paths = xreallocarray(input->more_paths, input->more_count + 1, sizeof path);
    input->more_paths[input->more_count++] = path;
    return NULL;
}

#define SETTINGS struct input_settings
const struct option merging_options[] = {
    {OPTION_KIND_VALUE, 'i', "input", 0, "FILE",
     "Read FILE instead of perf.data; - is standard input. Several are merged by name",
     option_input},
    OPTION_FLAG('f', "force", force, "Read a file that belongs to another user"),
    {0},
};

void input_settings_deinit(struct input_settings *input)
{
    filter_deinit(&input->filter);
    free(take(input->more_paths));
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

struct error *input_settings_load(struct input_settings *input, struct invocation *call,
                                  struct recording *first, struct profile *profile,
                                  const struct profile_request *request)
{
    if (input->more_count)
        images_share(&first->stream.images, &first->stream.images);
    scoped(interner_deinit) struct interner files = {0};
    TRY(check_new(&files, first));
    TRY(profile_load(profile, &first->stream, request));
    scoped(function_index_deinit) struct function_index functions = {0};
    struct recording *last = first;
    for (size_t i = 0; i < input->more_count; i++) {
        struct input_settings next = *input;
        next.path = input->more_paths[i];
        last = last->merged = xcalloc(1, sizeof *last);
        TRY(input_settings_open(&next, call, false, last));
        TRY(check_new(&files, last));
        images_share(&last->stream.images, &first->stream.images);
        last->stream.frames.detail = first->stream.frames.detail;
        scoped(profile_deinit) struct profile more = {0};
        TRY(profile_load(&more, &last->stream, request));
        profile_merge(profile, &more, &functions);
        recording_close_file(last);
    }
    return NULL;
}
