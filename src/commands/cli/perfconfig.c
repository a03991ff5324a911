#include "commands/cli/perfconfig.h"

#include "base/sudo.h"
#include "views/output.h"

#include <errno.h>
#include <unistd.h>

#define BLANKS " \t\r"
#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

void perfconfig_deinit(struct perfconfig *config)
{
    vec_each (setting, &config->settings) {
        free(setting->key);
        free(setting->value);
    }
    vec_free(&config->settings);
    buffer_free(&config->text);
}

const struct setting *perfconfig_find(const struct perfconfig *config, const char *key)
{
    vec_each (setting, &config->settings)
        if (strcasecmp(setting->key, key) == 0)
            return setting;
    return NULL;
}

// ---- Reading

// Up to a comment or the end of the line, without its quotes and the blanks around it.
static char *scan_value(const char *at)
{
    struct buffer value = {0};
    size_t kept = 0;
    bool is_quoted = false;
    for (at += strspn(at, BLANKS); *at && *at != '\n' && (is_quoted || !strchr("#;", *at)); at++) {
        if (*at == '"')
            is_quoted = !is_quoted;
        else
            put_char(&value, *(at += *at == '\\' && (at[1] == '"' || at[1] == '\\')));
        kept = is_quoted || !strchr(BLANKS, *at) ? value.size : kept;
    }
    value.size = kept;
    return buffer_take(&value);
}

static bool ends_line(const char *at)
{
    return strchr("#;\n", at[strspn(at, BLANKS)]);
}

// False if the line is neither blank, a section nor a setting.
static bool read_line(struct perfconfig *config, size_t start, size_t end, char **section)
{
    const char *at = config->text.data + start;
    at += strspn(at, BLANKS);
    bool opens = *at == '[';
    int length = (int)strspn(at + opens, KEY_LETTERS);
    const char *rest = at + opens + length + strspn(at + opens + length, BLANKS);
    if (opens) {
        free(*section);
        *section = xstrndup(at + 1, length);
        return length && *rest == ']' && ends_line(rest + 1);
    }
    if (!length || !*section || (*rest != '=' && !ends_line(rest)))
        return ends_line(at);
    struct setting read = {xasprintf("%s.%.*s", *section, length, at),
                           *rest == '=' ? scan_value(rest + 1) : xstrdup("true"), start, end};
    struct setting *place = (struct setting *)perfconfig_find(config, read.key)
                                ?: vec_push(&config->settings, (struct setting){0});
    free(place->key);
    free(place->value);
    *place = read;
    return true;
}

struct error *perfconfig_read(struct perfconfig *config, const char *path)
{
    enum {
        SIZE_MAX_KB = 64
    };
    config->text.size = 0;
    struct stat status;
    if (stat(path, &status) != 0 || S_ISCHR(status.st_mode)) // /dev/null turns settings off
        return NULL;
    if (!is_own_user(status.st_uid))
        return error_remedy(error_new("%s belongs to another user", path),
                            "Set PERF_CONFIG=/dev/null to do without it.");
    int failure = read_file(path, &config->text, SIZE_MAX_KB * KIB);
    if (failure)
        return failure == EFBIG ? error_new("%s is larger than %d KB", path, SIZE_MAX_KB)
                                : error_errno(failure, "cannot read %s", path);
    const char *text = buffer_string(&config->text);
    if (strlen(text) != config->text.size)
        return error_remedy(error_new("%s is not plain text", path), "Save it as UTF-8.");
    autofree char *section = NULL;
    size_t start = starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    for (size_t line = 1; start < config->text.size; line++) {
        size_t end = start + strcspn(text + start, "\n");
        if (!read_line(config, start, end, &section))
            return error_remedy(error_new("%s:%zu: this is no setting", path, line),
                                "Write [SECTION], and under it NAME = VALUE.");
        start = end + 1;
    }
    return NULL;
}

char *perfconfig_path(void)
{
    const char *chosen = getenv("PERF_CONFIG"), *home = getenv("HOME");
    return chosen ? xstrdup(chosen) : home && *home ? xasprintf("%s/.perfconfig", home) : NULL;
}

static bool is_false(const char *value)
{
    return strcasecmp(value, "false") == 0 || strcasecmp(value, "no") == 0 ||
           strcasecmp(value, "off") == 0 || streq(value, "0") || !*value;
}

static bool is_true(const char *value)
{
    return strcasecmp(value, "true") == 0 || strcasecmp(value, "yes") == 0 ||
           strcasecmp(value, "on") == 0 || strtol(value, NULL, 10) != 0;
}

struct error *perfconfig_read_all(struct perfconfig *config)
{
    bool is_chosen = getenv("PERF_CONFIG");
    if (!is_chosen && !is_true(getenv("PERF_CONFIG_NOSYSTEM") ?: ""))
        TRY(perfconfig_read(config, SYSTEM_PERFCONFIG));
    autofree char *path = perfconfig_path();
    return path && (is_chosen || !is_true(getenv("PERF_CONFIG_NOGLOBAL") ?: ""))
               ? perfconfig_read(config, path)
               : NULL;
}

// ---- Writing

static void put_setting(struct buffer *out, const char *name, const char *value)
{
    bool is_plain = !value[strcspn(value, "#;\"\\" BLANKS)];
    put_format(out, "\t%s = %s", name, is_plain ? "" : "\"");
    for (; *value; value++)
        put_format(out, strchr("\"\\", *value) ? "\\%c" : "%c", *value);
    put_text(out, is_plain ? "" : "\"");
}

struct error *perfconfig_set(const char *path, const char *key, const char *value)
{
    const char *dot = strchr(key, '.');
    if (!dot || dot == key || !dot[1] || key[strspn(key, KEY_LETTERS)] || strchr(value, '\n'))
        return error_new("'%s' is not SECTION.NAME, with a value of one line", key);
    if (!*value)
        return error_new("the value for %s is empty", key);
    scoped(perfconfig_deinit) struct perfconfig config = {0};
    TRY(perfconfig_read(&config, path));
    const char *old = buffer_string(&config.text);
    const struct setting *same = perfconfig_find(&config, key), *neighbour = NULL;
    vec_each (setting, &config.settings)
        neighbour = strncasecmp(setting->key, key, dot - key + 1) == 0 ? setting : neighbour;

    struct output out;
    TRY(output_open_file(&out, path));
    struct buffer *text = &out.text;
    put_bytes(text, old, same ? same->start : neighbour ? neighbour->end : config.text.size);
    if (!same && text->size && !ends_with(buffer_string(text), "\n"))
        put_char(text, '\n');
    if (!neighbour)
        put_format(text, "[%.*s]\n", (int)(dot - key), key);
    put_setting(text, dot + 1, value);
    put_text(text, same ? old + same->end : neighbour ? old + neighbour->end : "\n");
    return output_close(&out);
}

// ---- Following

// A flag that ends in "=" takes the value. Otherwise the value is true or false.
static const struct {
    const char *key, *command, *flag, *otherwise;
} meanings[] = {
    {"annotate.disassembler_style", "annotate", "--disassembler-style="},
    {"annotate.hide_src_code", "annotate", "--no-source"},
    {"annotate.show_nr_samples", "annotate", "--show-nr-samples"},
    {"annotate.show_total_period", "annotate", "--show-total-period"},
    {"core.proc-map-timeout", "record", "--proc-map-timeout="},
    {"diff.compute", "diff", "--compute="},
    {"diff.order", "diff", "--order="},
    {"report.children", "report", "--children", "--no-children"},
    {"report.group", "report", NULL, "--no-group"},
    {"report.percent-limit", "report", "--percent-limit="},
    {"report.sort_order", "report", "--sort="},
    {"stat.big-num", "stat", "--big-num", "--no-big-num"},
    {"stat.no-csv-summary", "stat", "--no-csv-summary"},
    {"top.children", "top", "--children", "--no-children"},
    {"tui.annotate", "annotate", NULL, "--stdio"},
    {"tui.report", "report", NULL, "--stdio"},
    {"tui.top", "top", NULL, "--stdio"},
};

static bool add_flag(const struct setting *setting, const char *command, string_vec *flags,
                     struct notes *notes)
{
    for (size_t i = 0; i < ARRAY_SIZE(meanings); i++) {
        if (strcasecmp(meanings[i].key, setting->key) != 0 || !streq(meanings[i].command, command))
            continue;
        bool takes_value = ends_with(meanings[i].flag ?: "", "=");
        const char *flag =
            takes_value || is_true(setting->value) ? meanings[i].flag : meanings[i].otherwise;
        if (!takes_value && !is_true(setting->value) && !is_false(setting->value))
            note_warning(notes, "the setting %s is neither true nor false, and is not followed",
                         setting->key);
        else if (flag)
            vec_push(flags, xasprintf("%s%s", flag, takes_value ? setting->value : ""));
        return true;
    }
    return false;
}

struct error *perfconfig_flags(const char *command, string_vec *flags, struct notes *notes)
{
    scoped(perfconfig_deinit) struct perfconfig config = {0};
    TRY(perfconfig_read_all(&config));
    bool has_graphs = streq(command, "report") || streq(command, "top") || streq(command, "record");
    autofree char *section = xasprintf("%s.", command);
    vec_each (setting, &config.settings)
        if (!add_flag(setting, command, flags, notes) &&
            (starts_with(setting->key, section) ||
             (has_graphs && starts_with(setting->key, "call-graph."))))
            note_warning(notes, "the setting %s is not supported: give the flag instead",
                         setting->key);
    return NULL;
}
