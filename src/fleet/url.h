// The address of a back end, with its settings: see docs/fleet.md.
//
//     KIND[+http|+https]://[USER@]HOST[:PORT][,HOST[:PORT]]...[/PATH][?KEY=VALUE[&KEY=VALUE]...]
//
// It never holds a secret. Somebody may still type one into it, so no error quotes the text.
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum backend_kind {
    BACKEND_CLICKHOUSE,
    BACKEND_PYROSCOPE,
    BACKEND_OTLP,
    BACKEND_KIND_COUNT,
};

struct backend_url {
    enum backend_kind kind;
    bool has_tls;
    char *shown;        // for messages: all but the settings
    string_vec servers; // HOST:PORT; only ClickHouse may have several
    char *path;         // "" or "/a/b". For ClickHouse it is ""
    char *database;     // for ClickHouse: letters, digits and underscores

    // These may be NULL.
    char *user, *secret_file, *ca_file, *tenant, *cluster;

    const char *secret_variable; // that has the password or token, if no file does
    u64 timeout;                 // of a request; 0 if none was given
    u64 every;                   // the least time between batches
    u64 retention;
    u64 spool_size;
};

// Whether the text starts with any scheme. One that is misspelt must not be shown as a file's name.
bool is_url(const char *text);
// Fills a zeroed one. Call backend_url_deinit() whether or not this works.
MUST_CHECK struct error *backend_url_parse(struct backend_url *url, const char *text);
void backend_url_deinit(struct backend_url *url);
