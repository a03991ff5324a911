#include "commands/cli/annotation_options.h"

#include <errno.h>

struct error *option_directory(void *field, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_errno(errno, "cannot search %s", path);
    if (!S_ISDIR(status.st_mode))
        return error_new("%s is not a directory", path);
    vec_push((string_vec *)field, xstrdup(path));
    return NULL;
}

struct error *option_syntax(void *field, const char *text)
{
    return pick_either(field, text, "att", "intel");
}

static struct error *option_prefix_map(void *field, const char *text)
{
    if (!strchr(text, '=') || ends_with(text, "="))
        return error_new("'%s' is not OLD=NEW", text);
    vec_push((string_vec *)field, xstrdup(text));
    return NULL;
}

struct error *option_basis(void *field, const char *text)
{
    unsigned i = 0;
    TRY(pick_name(&i, text, NAMES("local-period", "local-hits", "global-period", "global-hits")));
    *(struct share_basis *)field = (struct share_basis){.global = i / 2, .hits = i % 2};
    return NULL;
}

#define SETTINGS struct source_search
const struct option source_search_options[] = {
    OPTION_PARSED(0, "source-dir", directories, "DIR",
                  "Look for sources under DIR, by ever shorter ends of their paths; repeatable",
                  option_directory),
    OPTION_PARSED(0, "prefix-map", prefix_maps, "OLD=NEW",
                  "Look under NEW for sources that were compiled under OLD; repeatable",
                  option_prefix_map),
    OPTION(0, "prefix", prefix, "DIR", "Put DIR before the paths of sources"),
    OPTION(0, "prefix-strip", prefix_strip, "N", "With --prefix, drop their first N directories"),
    {0},
};
