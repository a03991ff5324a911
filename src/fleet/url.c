#include "fleet/url.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/parse.h"
#include "base/slice.h"
#include "stream/time_span.h"

#include <ctype.h>

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const struct backend_scheme {
    const char *name, *secret_variable;
} schemes[BACKEND_KIND_COUNT] = {
    [BACKEND_CLICKHOUSE] = {"clickhouse", "STETHOS_CLICKHOUSE_PASSWORD"},
    [BACKEND_PYROSCOPE] = {"pyroscope", "STETHOS_PYROSCOPE_TOKEN"},
    [BACKEND_OTLP] = {"otlp", "STETHOS_OTLP_TOKEN"},
};

void backend_url_deinit(struct backend_url *url)
{
    char *texts[] = {url->shown,       url->path,    url->database, url->user,
                     url->secret_file, url->ca_file, url->tenant,   url->cluster};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        free(texts[i]);
    string_vec_free(&url->servers);
    *url = (struct backend_url){0};
}

static bool is_made_of(struct slice text, const char *characters)
{
    for (const char *at = text.at; at < text.end; at++)
        if (!strchr(characters, *at))
            return false;
    return text.at < text.end;
}

// Takes what comes before a separator, and the separator too. Without one it takes all.
static struct slice take_until(struct slice *text, char separator)
{
    const char *found = memchr(text->at, separator, slice_size(*text));
    struct slice before = {text->at, found ?: text->end};
    text->at = found ? found + 1 : text->end;
    return before;
}

// With each %NN decoded, or NULL if it would then have a control character.
static char *decoded(struct slice text)
{
    autobuffer struct buffer plain = {0};
    for (const char *at = text.at; at < text.end; at++) {
        u8 c = *at;
        if (c == '%' && text.end - at > 2 && isxdigit((u8)at[1]) && isxdigit((u8)at[2])) {
            c = slice_hex((struct slice){at + 1, at + 3});
            at += 2;
        }
        if (iscntrl(c))
            return NULL;
        put_char(&plain, (char)c);
    }
    return buffer_take(&plain);
}

static struct error *error_has_secret(const struct backend_url *url)
{
    return error_remedy(error_new("a URL may not hold a secret, since every user can read it"),
                        "Put it in $%s, or in a file that ?%s_file=PATH names.",
                        url->secret_variable,
                        url->kind == BACKEND_CLICKHOUSE ? "password" : "token");
}

// ---- Settings

enum {
    FOR_CLICKHOUSE = 1 << BACKEND_CLICKHOUSE,
    FOR_OTHERS = 1 << BACKEND_PYROSCOPE | 1 << BACKEND_OTLP,
    FOR_ALL = FOR_CLICKHOUSE | FOR_OTHERS,
};

#define SETTING(key, kinds, field, ...)                                \
    {                                                                  \
        key, kinds, offsetof(struct backend_url, field), ##__VA_ARGS__ \
    }

static const struct url_setting {
    const char *key;
    unsigned kinds;
    size_t offset;
    bool (*parse)(const char *text, u64 *number); // NULL for text
    u64 min, max;
    const char *range;
} settings[] = {
    SETTING("password_file", FOR_CLICKHOUSE, secret_file),
    SETTING("token_file", FOR_OTHERS, secret_file),
    SETTING("ca_file", FOR_ALL, ca_file),
    SETTING("tenant", FOR_OTHERS, tenant),
    SETTING("cluster", FOR_CLICKHOUSE, cluster),
    SETTING("retention", FOR_CLICKHOUSE, retention, parse_duration, DAY, 3650 * DAY,
            "a time from 1d to 3650d"),
    SETTING("every", FOR_CLICKHOUSE, every, parse_duration, 0, 600 * SECOND, "a time up to 600s"),
    SETTING("timeout", FOR_ALL, timeout, parse_duration, MILLISECOND, DAY, "a time from 1ms to 1d"),
    SETTING("spool_size", FOR_ALL, spool_size, parse_size, 32 * KIB, 1024 * GIB,
            "a size from 32K to 1024G"),
};

static struct error *set(struct backend_url *url, const struct url_setting *setting,
                         struct slice text)
{
    void *field = (char *)url + setting->offset;
    autofree char *value = decoded(text);
    if (!value || !*value)
        return error_new("the URL's %s is empty, or has a control character", setting->key);
    if (!setting->parse) {
        free(*(char **)field);
        *(char **)field = take(value);
        return NULL;
    }
    u64 *number = field;
    if (!setting->parse(value, number) || *number < setting->min || *number > setting->max)
        return error_new("the URL's %s is not %s", setting->key, setting->range);
    return NULL;
}

static struct error *parse_setting(struct backend_url *url, struct slice text)
{
    struct slice key = take_until(&text, '=');
    if (slice_is(key, "password") || slice_is(key, "token"))
        return error_has_secret(url);
    autobuffer struct buffer known = {0};
    for (const struct url_setting *each = settings; each < settings + ARRAY_SIZE(settings);
         each++) {
        if (!(each->kinds & 1 << url->kind))
            continue;
        if (slice_is(key, each->key))
            return set(url, each, text);
        put_format(&known, "%s%s", known.size ? ", " : "", each->key);
    }
    struct error *error = text.at < text.end && is_made_of(key, WORD_CHARACTERS)
                              ? error_new("the URL has the unknown setting '%.*s'", SLICE(key))
                              : error_new("what follows the URL's ? is not KEY=VALUE");
    return error_remedy(error, "The settings of %s are %s.", schemes[url->kind].name,
                        buffer_string(&known));
}

// ---- The address

bool is_url(const char *text)
{
    size_t scheme = strspn(text, WORD_CHARACTERS "+-");
    return scheme && starts_with(text + scheme, "://");
}

static struct error *parse_scheme(struct backend_url *url, const char *text, struct slice *rest)
{
    for (url->kind = 0; url->kind < BACKEND_KIND_COUNT; url->kind++) {
        if (!starts_with(text, schemes[url->kind].name))
            continue;
        const char *after = text + strlen(schemes[url->kind].name);
        url->has_tls = starts_with(after, "+https://");
        if (url->has_tls || starts_with(after, "+http://") ||
            (url->kind == BACKEND_CLICKHOUSE && starts_with(after, "://"))) {
            *rest = slice_of(strstr(after, "://") + strlen("://"));
            url->secret_variable = schemes[url->kind].secret_variable;
            return NULL;
        }
    }
    return error_remedy(error_new("the URL names no back end that stethos knows"),
                        "Write clickhouse://HOST:8123/DATABASE, pyroscope+http://HOST:4040 or "
                        "otlp+http://HOST:4318. For TLS, the scheme ends in +https.");
}

static struct error *parse_server(struct backend_url *url, struct slice text)
{
    const char *colon = memrchr(text.at, ':', slice_size(text));
    bool has_port = colon && !slice_ends(text, "]");
    struct slice host = {text.at, has_port ? colon : text.end};
    bool is_ipv6 =
        slice_starts(host, "[") && slice_ends(host, "]") &&
        is_made_of((struct slice){host.at + 1, host.end - 1}, "0123456789abcdefABCDEF:.");
    u64 port =
        url->kind != BACKEND_CLICKHOUSE ? (url->has_tls ? 443 : 80) : (url->has_tls ? 8443 : 8123);
    if (!is_ipv6 && !is_made_of(host, WORD_CHARACTERS ".-"))
        return error_new("the URL's host is neither a name nor an address");
    if (has_port &&
        (!slice_to_u64((struct slice){colon + 1, text.end}, &port) || !port || port > UINT16_MAX))
        return error_new("the URL's port is not a number from 1 to 65535");
    vec_push(&url->servers, xasprintf("%.*s:%" PRIu64, SLICE(host), port));
    return NULL;
}

static struct error *parse_authority(struct backend_url *url, struct slice text)
{
    const char *sign = memrchr(text.at, '@', slice_size(text));
    if (sign) {
        url->user = decoded((struct slice){text.at, sign});
        if (!url->user || !*url->user)
            return error_new("the URL's user is empty, or has a control character");
        if (strchr(url->user, ':'))
            return error_has_secret(url);
        text.at = sign + 1;
    }
    do
        TRY(parse_server(url, take_until(&text, ',')));
    while (text.at < text.end);
    if (url->servers.count > 1 && url->kind != BACKEND_CLICKHOUSE)
        return error_remedy(error_new("the URL has several hosts"), "Give a --to for each.");
    return NULL;
}

// The text has no slash at its start.
static struct error *parse_path(struct backend_url *url, struct slice text)
{
    while (slice_ends(text, "/"))
        text.end--;
    if (url->kind == BACKEND_CLICKHOUSE) {
        if (!is_made_of(text, WORD_CHARACTERS) || is_digit(*text.at))
            return error_remedy(error_new("the URL does not end in the name of a database"),
                                "Write clickhouse://HOST:8123/stethos. The name may have letters, "
                                "digits and underscores.");
        url->database = xstrndup(text.at, slice_size(text));
        text.at = text.end;
    }
    if (text.at < text.end && !is_made_of(text, WORD_CHARACTERS "/.-~%+=:,"))
        return error_new("the URL's path has a character that must be written as %%NN");
    url->path = xasprintf("%s%.*s", text.at < text.end ? "/" : "", SLICE(text));
    return NULL;
}

struct error *backend_url_parse(struct backend_url *url, const char *text)
{
    struct slice rest = {0};
    TRY(parse_scheme(url, text, &rest));
    struct slice address = take_until(&rest, '?'), path = address;
    TRY(parse_authority(url, take_until(&path, '/')));
    TRY(parse_path(url, path));
    url->retention = 30 * DAY;
    url->spool_size = 256 * MIB;
    while (rest.at < rest.end)
        TRY(parse_setting(url, take_until(&rest, '&')));
    if (url->ca_file && !url->has_tls)
        return error_remedy(error_new("the URL has a ca_file, but does not ask for TLS"),
                            "Start it with %s+https://.", schemes[url->kind].name);
    url->shown = xstrndup(text, address.end - text);
    return NULL;
}
