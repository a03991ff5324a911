#include "commands/cli/command.h"
#include "commands/cli/perfconfig.h"
#include "views/escape.h"
#include "views/output.h"

#include <unistd.h>

struct config_settings {
    bool lists, system, user;
};

#define SETTINGS struct config_settings
static const struct option options[] = {
    OPTION_FLAG('l', "list", lists, "Show every setting, which is the default"),
    OPTION_FLAG(0, "user", user, "Use only ~/.perfconfig"),
    OPTION_FLAG(0, "system", system, "Use only " SYSTEM_PERFCONFIG),
    {0},
};

// All of them if `key` is NULL.
static struct error *show(struct buffer *text, const char *only_path, const char *key)
{
    scoped(perfconfig_deinit) struct perfconfig config = {0};
    TRY(only_path ? perfconfig_read(&config, only_path) : perfconfig_read_all(&config));
    vec_each (setting, &config.settings) {
        if (key && setting != perfconfig_find(&config, key))
            continue;
        put_format(text, "%s=", setting->key);
        put_printable(text, setting->value);
        put_char(text, '\n');
    }
    return NULL;
}

static struct error *follow(struct buffer *text, const struct config_settings *settings,
                            char **words)
{
    autofree char *path = settings->system ? xstrdup(SYSTEM_PERFCONFIG) : perfconfig_path();
    if (!path)
        return error_remedy(error_new("there is no home directory"), "Set HOME or PERF_CONFIG.");
    const char *only_path = settings->system || settings->user ? path : NULL;
    TRY(*words ? NULL : show(text, only_path, NULL));
    for (; *words; words++) {
        const char *equals = strchrnul(*words, '=');
        autofree char *key = xstrndup(*words, equals - *words);
        if (!strchr(key, '.'))
            return error_new("'%s' is not SECTION.NAME", key);
        TRY(*equals ? perfconfig_set(path, key, equals + 1) : show(text, only_path, key));
    }
    return NULL;
}

static struct error *run(struct invocation *call)
{
    struct config_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (settings.system && settings.user)
        return usage_error(call, error_new("--system and --user exclude each other"));
    if (settings.lists && *call->words)
        return usage_error(call, error_new("--list takes no names"));
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    struct error *error = follow(&out.text, &settings, call->words);
    return error_first(error, output_close(&out));
}

static const struct command config_command = {
    .name = "config",
    .group = GROUP_INSPECT,
    .summary = "Show or change ~/.perfconfig, which applies under the name perf",
    .usage = "[OPTION]... [SECTION.NAME[=VALUE]]...",
    .examples = "stethos config report.children=false\nstethos config --list",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(config_command);
