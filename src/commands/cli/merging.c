#include "commands/cli/merging.h"

#include "base/file.h"
#include "profile/merge.h"

static struct error *option_input(void *field, const char *path)
{
    struct input_settings *input = field;
    if (!input->path)
        input->path = path;
    else if (input->more_count == ARRAY_SIZE(input->more_paths))
        return error_new("at most %d recordings can be merged", INPUTS_MOST);
    else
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

struct error *input_settings_add(struct input_settings *input, char *const *words)
{
    for (; *words; words++)
        TRY(option_input(input, *words));
    return NULL;
}

static struct error *check_new(const struct recording *first, const struct recording *last)
{
    const struct input *input = &last->reader.input;
    for (const struct recording *each = first; each != last; each = each->merged)
        if (is_same_file(&each->reader.input.status, &input->status))
            return error_remedy(error_new("%s is given twice", input->name),
                                "Name it once, or its samples would count double.");
    return NULL;
}

struct error *input_settings_load(struct input_settings *input, struct invocation *call,
                                  struct recording *first, struct profile *profile,
                                  const struct profile_request *request)
{
    TRY(profile_load(profile, &first->stream, request));
    struct recording *last = first;
    for (size_t i = 0; i < input->more_count; i++) {
        struct input_settings next = *input;
        next.path = input->more_paths[i];
        last = last->merged = xcalloc(1, sizeof *last);
        TRY(input_settings_open(&next, call, false, last));
        TRY(check_new(first, last));
        last->stream.frames.detail = first->stream.frames.detail;
        scoped(profile_deinit) struct profile more = {0};
        TRY(profile_load(&more, &last->stream, request));
        profile_merge(profile, &more);
    }
    return NULL;
}
