#include "commands/input/joining.h"

#include "stream/series.h"

struct error *option_joined_input(void *field, const char *path)
{
    return input_settings_add(field, (char *[]){(char *)path, NULL});
}

#define SETTINGS struct input_settings
const struct option joining_options[] = {
    {OPTION_KIND_VALUE, 'i', "input", 0, "FILE",
     "Read FILE instead of perf.data; - is standard input. Rotated files, or their directory, are "
     "read as one",
     option_joined_input},
    OPTION_FLAG('f', "force", force, "Read a file that belongs to another user"),
    OPTION_JOBS,
    {0},
};

// A file is opened more than once, which a pipe does not allow.
static struct error *add_file(string_vec *paths, const char *path)
{
    struct stat status;
    if (streq(path, "-") || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return error_remedy(error_new("'%s' is not a regular file, so it cannot be joined", path),
                            "Name it alone.");
    vec_push(paths, xstrdup(path));
    return NULL;
}

// Up to the last one that may have something within the chosen times.
static struct error *choose_files(struct input_settings *input, struct invocation *call,
                                  string_vec *paths)
{
    TRY(add_file(paths, input->path));
    size_t needed = 1;
    for (size_t i = 0; i < input->more_count; i++) {
        TRY(add_file(paths, input->more_paths[i]));
        scoped(recording_close) struct recording next = {0};
        TRY(input_settings_open_more(input, call, i, &next));
        if (!string_vec_has(&input->listed, input->more_paths[i]) ||
            !filter_misses(&input->filter, next.stream.header))
            needed = paths->count;
    }
    while (paths->count > needed)
        free(vec_pop(paths));
    return NULL;
}

static struct error *join(struct input_settings *input, struct invocation *call,
                          struct recording *recording)
{
    scoped(string_vec_free) string_vec paths = {0};
    TRY(choose_files(input, call, &paths));
    if (paths.count > 1) {
        struct stream_options options = recording->stream.options;
        recording_close(recording);
        TRY(recording_open_series(recording, &paths, &options, call->notes));
    }
    return filter_prepare(&input->filter, recording->stream.header,
                          string_vec_has(&input->listed, input->path));
}

struct error *input_settings_join(struct input_settings *input, struct invocation *call,
                                  struct recording *recording)
{
    struct error *error = input->more_count ? join(input, call, recording) : NULL;
    if (input->listed.count)
        input->path = recording->reader.input.name;
    input->more_count = 0;
    free(take(input->more_paths));
    string_vec_free(&input->listed);
    return error;
}
