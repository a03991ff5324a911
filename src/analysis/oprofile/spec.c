#include "analysis/oprofile/spec.h"

#include "base/buffer.h"
#include "base/parse.h"
#include "base/suggest.h"

#include <fnmatch.h>
#include <unistd.h>

enum {
    HIGHEST_ID = 1 << 22
};

enum tag_kind {
    TAG_WORDS,
    TAG_PATHS,
    TAG_NUMBERS
};

#define TAG(name, kind, field)                            \
    {                                                     \
        name, TAG_##kind, offsetof(struct op_spec, field) \
    }
static const struct tag {
    const char *name;
    enum tag_kind kind;
    size_t offset;
} tags[] = {
    TAG("image", PATHS, images),        TAG("image-exclude", PATHS, images_out),
    TAG("lib-image", PATHS, libraries), TAG("lib-image-exclude", PATHS, libraries_out),
    TAG("session", WORDS, sessions),    TAG("session-exclude", WORDS, sessions_out),
    TAG("event", WORDS, events),        TAG("count", WORDS, counts),
    TAG("unit-mask", WORDS, masks),     TAG("cpu", NUMBERS, cpus),
    TAG("tgid", NUMBERS, tgids),        TAG("tid", NUMBERS, tids),
};

// A recording has paths as the kernel gave them: absolute, and with links resolved.
static void add_real_path(string_vec *paths, const char *pattern)
{
    char *real = realpath(pattern, NULL);
    const char *base = path_base(pattern);
    autofree char *directory = xstrndup(pattern, base - pattern);
    autofree char *real_directory = real || !*directory ? NULL : realpath(directory, NULL);
    if (real || real_directory)
        vec_push(paths, real ?: xasprintf("%s/%s", real_directory, base));
}

// A backslash keeps a comma in a name.
static void add_words(string_vec *words, const char *text, bool are_paths)
{
    autobuffer struct buffer word = {0};
    for (const char *at = text;; at++) {
        if (*at && *at != ',') {
            at += starts_with(at, "\\,");
            put_char(&word, *at);
            continue;
        }
        if (word.size && are_paths)
            add_real_path(words, buffer_string(&word));
        if (word.size)
            vec_push(words, buffer_take(&word));
        if (!*at)
            return;
    }
}

static struct error *unknown_tag(const char *name)
{
    if (streq(name, "archive"))
        return error_remedy(error_new("archive: is not supported"),
                            "A session holds its own names: copy it, and use --session-dir.");
    struct suggestions near = {.typed = name};
    for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
        suggest(&near, tags[i].name);
    return error_suggest(error_new("a profile specification has no tag '%s'", name), &near, "");
}

struct error *op_spec_add(struct op_spec *spec, const char *word)
{
    size_t length = strcspn(word, ":/");
    bool is_tagged = word[length] == ':' && access(word, F_OK) != 0;
    autofree char *name = is_tagged ? xstrndup(word, length) : xstrdup("image");
    const char *values = is_tagged ? word + length + 1 : word;
    for (const struct tag *tag = tags; tag < tags + ARRAY_SIZE(tags); tag++) {
        void *field = (char *)spec + tag->offset;
        if (!streq(tag->name, name))
            continue;
        if (!values[strspn(values, ",")])
            return error_new("%s: needs a value", name);
        if (tag->kind != TAG_NUMBERS)
            add_words(field, values, tag->kind == TAG_PATHS);
        else if (!streq(values, "all") && !parse_ranges(values, HIGHEST_ID, field))
            return error_new("%s: '%s' is not a list of numbers", name, values);
        return NULL;
    }
    return unknown_tag(name);
}

void op_spec_deinit(struct op_spec *spec)
{
    for (const struct tag *tag = tags; tag < tags + ARRAY_SIZE(tags); tag++) {
        void *field = (char *)spec + tag->offset;
        if (tag->kind == TAG_NUMBERS)
            vec_free((int_vec *)field);
        else
            string_vec_free(field);
    }
}

bool matches_any(const string_vec *patterns, const char *text)
{
    vec_each (pattern, patterns)
        if (streq(*pattern, text) || fnmatch(*pattern, text, 0) == 0)
            return true;
    return false;
}

bool path_matches_any(const string_vec *patterns, const char *path)
{
    return matches_any(patterns, path) || matches_any(patterns, path_base(path));
}

static bool has_number(const string_vec *words, u64 number)
{
    u64 value;
    vec_each (word, words)
        if (parse_u64(*word, &value) && value == number)
            return true;
    return false;
}

bool op_spec_selects_event(const struct op_spec *spec, const char *name, const char *mask,
                           u64 count)
{
    u64 number;
    return (!spec->events.count || matches_any(&spec->events, name)) &&
           (!spec->counts.count || has_number(&spec->counts, count)) &&
           (!spec->masks.count || string_vec_has(&spec->masks, mask) ||
            (parse_u64(mask, &number) && has_number(&spec->masks, number)));
}

bool op_spec_selects_image(const struct op_spec *spec, const char *application, const char *image)
{
    return (!spec->images.count || path_matches_any(&spec->images, application) ||
            path_matches_any(&spec->images, image)) &&
           (!spec->libraries.count || path_matches_any(&spec->libraries, image)) &&
           !path_matches_any(&spec->images_out, application) &&
           !path_matches_any(&spec->images_out, image) &&
           !path_matches_any(&spec->libraries_out, image);
}

bool op_spec_selects_task(const struct op_spec *spec, i32 tgid, i32 tid, i32 cpu)
{
    return (!spec->tgids.count || int_vec_has(&spec->tgids, tgid)) &&
           (!spec->tids.count || int_vec_has(&spec->tids, tid)) &&
           (!spec->cpus.count || int_vec_has(&spec->cpus, cpu));
}
