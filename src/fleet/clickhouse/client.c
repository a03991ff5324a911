#include "fleet/clickhouse/client.h"

#include "base/interner.h"
#include "base/statistics.h"
#include "fleet/gzip.h"

#include <ctype.h>
#include <errno.h>

enum {
    IDS_AT_ONCE = 10000, // a query may have 256 KiB
    CODE_UNKNOWN_TABLE = 60,
    CODE_NO_SHARD = 279,
};

// A user's profile may say otherwise. One that may not change settings is then refused, unless the
// setting is only for speed.
static const struct server_setting {
    const char *name, *value;
    enum {
        FOR_READING,
        FOR_WRITING,
        FOR_SPEED,
    } purpose;
} wanted_settings[] = {
    // An answer is whole, or else an error.
    {"skip_unavailable_shards", "0"},
    {"read_overflow_mode", "throw"},
    {"read_overflow_mode_leaf", "throw"},
    {"group_by_overflow_mode", "throw"},
    {"result_overflow_mode", "throw"},
    {"timeout_overflow_mode", "throw"},
    {"timeout_overflow_mode_leaf", "throw"},
    {"set_overflow_mode", "throw"},
    {"limit", "0"},
    // A profile that was sent again on another day is in two partitions.
    {"do_not_merge_across_partitions_select_final", "0"},
    // Rows have been stored when the server says so.
    {"insert_distributed_sync", "1", FOR_WRITING},
    {"distributed_foreground_insert", "1", FOR_WRITING}, // its later name
    {"wait_for_async_insert", "1", FOR_WRITING},
    // Each row has long arrays, and the usual 65,536 rows would fit in no cache.
    {"max_block_size", "512", FOR_SPEED},
};

void clickhouse_client_deinit(struct clickhouse_client *client)
{
    buffer_free(&client->settings);
    buffer_free(&client->answer);
}

void put_sql_string(struct buffer *out, const char *text)
{
    put_char(out, '\'');
    for (; *text; text++)
        put_format(out, isalnum((u8)*text) || strchr("_-./ ", *text) ? "%c" : "\\x%02x", (u8)*text);
    put_char(out, '\'');
}

// ---- Requests

static struct error *explain(struct clickhouse_client *client, struct error *error)
{
    const char *said = buffer_string(&client->answer);
    long code = starts_with(said, "Code: ") ? strtol(said + strlen("Code: "), NULL, 10) : 0;
    if (error->number == EFBIG)
        return error_remedy(error, "Ask for less, with --since, --time or --where.");
    if (code == CODE_NO_SHARD)
        return error_context(error, "a shard does not answer");
    if (code == CODE_UNKNOWN_TABLE)
        return error_remedy(error, "Every server of a cluster needs the tables. To make them, send "
                                   "once to clickhouse://HOST,HOST,.../DATABASE?cluster=NAME.");
    return error;
}

// Unless it waits for the end of the query, a server that fails part-way has already said 200.
static struct error *post(struct clickhouse_client *client, const char *parameters,
                          const struct buffer *body, bool is_gzipped)
{
    autofree char *target =
        xasprintf("/?wait_end_of_query=1%s%s", buffer_string(&client->settings), parameters);
    struct http_request request = {target, "application/octet-stream",
                                   bytes_of(body->data, body->size), is_gzipped, GIB};
    struct error *error = http_post(client->http, &request, &client->answer);
    return error ? explain(client, error) : NULL;
}

static struct error *check_silence(const struct clickhouse_client *client)
{
    return clickhouse_check_rows((struct bytes){.overrun = client->answer.size});
}

struct error *clickhouse_run(struct clickhouse_client *client, const char *format, ...)
{
    autobuffer struct buffer sql = {0};
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&sql, format, arguments);
    va_end(arguments);
    TRY(post(client, "", &sql, false));
    return check_silence(client);
}

struct error *clickhouse_select(struct clickhouse_client *client, struct bytes *rows,
                                const char *format, ...)
{
    autobuffer struct buffer sql = {0};
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&sql, format, arguments);
    va_end(arguments);
    put_text(&sql, " FORMAT RowBinary");
    TRY(post(client, "", &sql, false));
    *rows = bytes_of(client->answer.data, client->answer.size);
    return NULL;
}

struct error *clickhouse_insert(struct clickhouse_client *client, const char *table,
                                struct bytes rows)
{
    if (!rows.left)
        return NULL;
    autofree char *sql = xasprintf("INSERT INTO %s FORMAT RowBinary", table);
    autobuffer struct buffer query = {0}, packed = {0};
    put_text(&query, "&query=");
    for (const char *at = sql; *at; at++)
        put_format(&query, isalnum((u8)*at) || strchr("_.", *at) ? "%c" : "%%%02X", (u8)*at);
    put_gzipped(&packed, rows);
    TRY(post(client, buffer_string(&query), &packed, true));
    return check_silence(client);
}

struct error *clickhouse_check_rows(struct bytes rows)
{
    return rows.overrun ? error_remedy(error_new("its answer is not what ClickHouse would give"),
                                       "Check that the URL has the port for HTTP, usually 8123.")
                        : NULL;
}

// A server splits one string several times faster than it parses as many literals.
struct error *clickhouse_select_ids(struct clickhouse_client *client, const char *query,
                                    u64_vec *ids, row_reader *read_row, void *context)
{
    sort_u64s(ids);
    for (size_t first = 0; first < ids->count; first += IDS_AT_ONCE) {
        autobuffer struct buffer list = {0};
        for (size_t i = first; i < MIN(ids->count, first + IDS_AT_ONCE); i++) {
            put_text(&list, i > first ? "," : "");
            put_decimal(&list, ids->items[i], 0, 0);
        }
        struct bytes rows;
        TRY(clickhouse_select(client, &rows,
                              "%s id IN (SELECT toUInt64(arrayJoin(splitByChar(',', '%s'))))",
                              query, buffer_string(&list)));
        while (rows.left)
            read_row(context, &rows);
        TRY(clickhouse_check_rows(rows));
    }
    return NULL;
}

// ---- Connecting

// A setting that the server lacks would be an error, so only those that it lists are sent.
static void put_settings(struct buffer *out, const struct interner *differing, bool is_read_only)
{
    for (size_t i = 0; i < ARRAY_SIZE(wanted_settings); i++) {
        const struct server_setting *each = &wanted_settings[i];
        if (interner_find(differing, each->name, strlen(each->name)) != NO_ID &&
            (each->purpose == FOR_READING || !is_read_only))
            put_format(out, "&%s=%s", each->name, each->value);
    }
}

struct error *clickhouse_connect(struct clickhouse_client *client)
{
    client->version = client->settings.size = 0;
    autobuffer struct buffer differs = {0};
    for (size_t i = 0; i < ARRAY_SIZE(wanted_settings); i++)
        put_format(&differs, " OR (name = '%s' AND value != '%s')", wanted_settings[i].name,
                   wanted_settings[i].value);
    struct bytes rows;
    TRY(clickhouse_select(client, &rows,
                          "SELECT version(), name, value FROM system.settings "
                          "WHERE name = 'readonly'%s",
                          buffer_string(&differs)));
    scoped(interner_deinit) struct interner differing = {0};
    bool is_read_only = false;
    u64 major = 0;
    while (rows.left) {
        autofree char *version = get_row_string(&rows);
        autofree char *name = get_row_string(&rows);
        autofree char *value = get_row_string(&rows);
        major = strtoull(version, NULL, 10);
        is_read_only |= streq(name, "readonly") && streq(value, "1");
        intern(&differing, name);
    }
    rows.overrun |= !major;
    TRY(clickhouse_check_rows(rows));
    put_settings(&client->settings, &differing, is_read_only);
    client->version = major;
    return NULL;
}

struct error *clickhouse_connect_any(struct clickhouse_client *client)
{
    struct http_client *http = client->http;
    size_t count = http->url->servers.count;
    for (size_t tries = 1;; tries++) {
        struct error *error = clickhouse_connect(client);
        if (!error || error->number != EAGAIN || tries == count)
            return error;
        error_free(error);
        http->server = (http->server + 1) % count;
    }
}
