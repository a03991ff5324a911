#include "fleet/clickhouse/schema.h"

#include "base/slice.h"

#include <errno.h>

#define LOCAL "_local"

enum {
    FIRST_VERSION_WITH_TTL = 20
};

// Each is a ReplacingMergeTree, which keeps one of the rows that have the same key.
static const struct table_layout {
    const char *name, *columns;
    const char *version; // the column whose greatest value wins; without one, the last row does
    const char *keys;
    const char *shard_key; // rows with one key must be on one shard
    unsigned granularity;
} tables[] = {
    {TABLE_FRAMES,
     "id UInt64, expires Date, function String, file String, binary String, build_id String, "
     "line UInt32, origin UInt8, inlined UInt8",
     "expires", "ORDER BY id", "id", 256},
    {TABLE_STACKS, "id UInt64, expires Date, frames Array(UInt64)", "expires", "ORDER BY id", "id",
     256},
    {TABLE_PROFILES,
     "slot UInt32, service String, start_ns UInt64, end_ns UInt64, sender UInt64, "
     "sequence UInt64, series UInt64, expires Date, "
     "label_keys Array(String), label_values Array(String), thread String, pid Int32, "
     "event String, state UInt8, is_clock UInt8, "
     "stacks Array(UInt64), samples Array(UInt64), periods Array(UInt64), "
     "lost_samples UInt64, dropped_profiles UInt64, dropped_samples UInt64, dropped_period UInt64",
     "", "PARTITION BY expires ORDER BY (slot, service, start_ns, sender, sequence, series)",
     "sender", 1024},
};

struct error *schema_survey(struct clickhouse_client *client, struct schema_survey *survey)
{
    struct bytes rows;
    TRY(clickhouse_select(client, &rows,
                          "SELECT name, engine FROM system.tables WHERE database = '%s'",
                          client->http->url->database));
    *survey = (struct schema_survey){0};
    size_t found = 0;
    while (rows.left) {
        autofree char *name = get_row_string(&rows);
        autofree char *engine = get_row_string(&rows);
        u64 version;
        if (starts_with(name, "profiles_v") &&
            slice_to_u64(slice_of(name + strlen("profiles_v")), &version))
            survey->latest_version = MAX(survey->latest_version, version);
        for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
            found += streq(name, tables[i].name);
            survey->has_plain_tables |=
                streq(name, tables[i].name) && !streq(engine, "Distributed");
        }
        survey->has_local_tables |= streq(name, TABLE_FRAMES LOCAL);
    }
    survey->is_whole = found == ARRAY_SIZE(tables);
    return clickhouse_check_rows(rows);
}

// ---- Making tables

static struct error *has_replicas(struct clickhouse_client *client, const char *cluster,
                                  bool *is_replicated)
{
    struct bytes rows;
    TRY(clickhouse_select(
        client, &rows, "SELECT toUInt64(max(replica_num)) FROM system.clusters WHERE cluster = %s",
        cluster));
    u64 replicas = rows.left ? get_u64(&rows) : 0;
    TRY(clickhouse_check_rows(rows));
    *is_replicated = replicas > 1;
    return replicas ? NULL
                    : error_remedy(error_new("it knows no cluster %s", cluster),
                                   "SELECT DISTINCT cluster FROM system.clusters lists them.");
}

// Rows are read until the day on which they expire, and deleted two days later, so that none goes
// under a query, whatever the time zones.
static struct error *make_table(struct clickhouse_client *client, const struct table_layout *table,
                                const char *ending, bool is_replicated)
{
    const char *database = client->http->url->database;
    autofree char *engine =
        is_replicated
            ? xasprintf("ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/%s/%s', "
                        "'{replica}'%s%s)",
                        database, table->name, *table->version ? ", " : "", table->version)
            : xasprintf("ReplacingMergeTree(%s)", table->version);
    return clickhouse_run(
        client,
        "CREATE TABLE IF NOT EXISTS `%s`.%s%s (%s) ENGINE = %s %s%s SETTINGS index_granularity = "
        "%u",
        database, table->name, ending, table->columns, engine, table->keys,
        client->version >= FIRST_VERSION_WITH_TTL ? " TTL expires + INTERVAL 2 DAY" : "",
        table->granularity);
}

static struct error *make_tables(struct clickhouse_client *client)
{
    const struct backend_url *url = client->http->url;
    autobuffer struct buffer cluster = {0};
    bool is_replicated = false;
    if (url->cluster) {
        put_sql_string(&cluster, url->cluster);
        TRY(has_replicas(client, buffer_string(&cluster), &is_replicated));
    }
    TRY(clickhouse_run(client, "CREATE DATABASE IF NOT EXISTS `%s`", url->database));
    for (const struct table_layout *table = tables; table < tables + ARRAY_SIZE(tables); table++) {
        TRY(make_table(client, table, url->cluster ? LOCAL : "", is_replicated));
        if (url->cluster)
            TRY(clickhouse_run(client,
                               "CREATE TABLE IF NOT EXISTS `%s`.%s (%s) "
                               "ENGINE = Distributed(%s, '%s', '%s" LOCAL "', %s)",
                               url->database, table->name, table->columns, buffer_string(&cluster),
                               url->database, table->name, table->shard_key));
    }
    return NULL;
}

// ---- Retention, for a server that cannot see to it

static struct error *delete_expired(struct clickhouse_client *client, const char *table)
{
    const char *database = client->http->url->database;
    autofree char *is_old = xasprintf("toUInt16(expires) + 2 <= %u", today());
    struct bytes rows;
    TRY(clickhouse_select(client, &rows,
                          "SELECT 1 FROM system.mutations WHERE database = '%s' AND table = '%s' "
                          "AND NOT is_done",
                          database, table));
    if (rows.left) // another writer was first
        return NULL;
    TRY(clickhouse_select(client, &rows, "SELECT 1 FROM `%s`.%s WHERE %s LIMIT 1", database, table,
                          is_old));
    return rows.left ? clickhouse_run(client, "ALTER TABLE `%s`.%s DELETE WHERE %s", database,
                                      table, is_old)
                     : NULL;
}

static void apply_retention(struct clickhouse_client *client, bool is_local, struct notes *notes)
{
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        autofree char *table = xasprintf("%s%s", tables[i].name, is_local ? LOCAL : "");
        struct error *error = delete_expired(client, table);
        if (error)
            note_warning(notes, "cannot delete the expired rows of %s in %s: %s", table,
                         client->http->url->shown, error->cause);
        error_free(error);
    }
}

// ---- Preparing

static struct error *prepare_server(struct clickhouse_client *client, struct notes *notes)
{
    const struct backend_url *url = client->http->url;
    struct schema_survey survey;
    TRY(clickhouse_connect(client));
    TRY(schema_survey(client, &survey));
    if (survey.latest_version > SCHEMA_VERSION && !survey.is_whole)
        return error_remedy(error_new("its tables are of version %" PRIu64 ", and ours of %d",
                                      survey.latest_version, SCHEMA_VERSION),
                            "Upgrade stethos, or use another database.");
    if (url->cluster && survey.has_plain_tables)
        return error_remedy(
            error_new("its tables in %s were made without a cluster", url->database),
            "Use another database for the cluster, or drop that one.");
    if (!url->cluster && survey.has_local_tables && !survey.is_whole)
        return error_remedy(
            error_new("its tables in %s are for a cluster, and some are missing", url->database),
            "Add ?cluster=NAME to the URL.");
    if (!survey.is_whole)
        return make_tables(client);
    if (client->version < FIRST_VERSION_WITH_TTL)
        apply_retention(client, survey.has_local_tables, notes);
    return NULL;
}

// A server that cannot be connected to is passed over. Writers start at random among them, and so
// share them out.
struct error *schema_prepare(struct clickhouse_client *client, struct notes *notes)
{
    struct http_client *http = client->http;
    const string_vec *servers = &http->url->servers;
    size_t first = hash_u64(clock_now()) % servers->count, ready = servers->count;
    struct error *error = NULL;
    for (size_t i = 0; i < servers->count; i++) {
        http->server = (first + i) % servers->count;
        error_free(error);
        error = prepare_server(client, notes);
        if (error && servers->count > 1)
            error = error_context(error, "%s", servers->items[http->server]);
        if (error && (client->version || error->number != EAGAIN))
            return error;
        ready = error ? ready : http->server;
    }
    if (!error || ready == servers->count)
        return error;
    error_free(error);
    http->server = ready;
    return clickhouse_connect(client);
}
