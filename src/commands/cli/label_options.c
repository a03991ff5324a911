#include "commands/cli/label_options.h"

static struct error *option_label_pair(void *field, const char *text)
{
    struct label_settings *settings = container_of(field, struct label_settings, labelling);
    const char *sign = strchr(text, '=');
    autofree char *key = xstrndup(text, sign ? sign - text : 0);
    if (!sign || !is_label_key(key))
        return error_remedy(error_new("'%s' is not KEY=VALUE", text),
                            "A key is a letter, then up to %d letters, digits and underscores.",
                            LABEL_KEY_MAX - 1);
    if (strlen(sign + 1) > LABEL_VALUE_MAX)
        return error_new("the value of %s is longer than %d bytes", key, LABEL_VALUE_MAX);
    size_t at = settings->labelling.given_count;
    if (at == GIVEN_LABELS_MAX)
        return error_new("at most %d labels can be given", GIVEN_LABELS_MAX);
    memcpy(settings->keys[at], key, strlen(key) + 1);
    settings->given[at] = (struct profile_label){settings->keys[at], sign + 1};
    settings->labelling.given = settings->given;
    settings->labelling.given_count++;
    return NULL;
}

#define SETTINGS struct label_settings
const struct option label_options[] = {
    OPTION_PARSED(0, "label", labelling, "KEY=VALUE",
                  "Add a label, or replace one such as host or service; may be repeated",
                  option_label_pair),
    OPTION_FLAG(0, "cmdlines", labelling.cmdlines,
                "Add command lines as a label, although they may hold secrets"),
    {0},
};
