// SQL over ClickHouse's HTTP interface, for any version from 18.16 on. Rows travel as RowBinary:
// numbers are little-endian, and a string or an array follows its length, a varint.
#pragma once

#include "fleet/http.h"

// Set `http` and zero the rest.
struct clickhouse_client {
    struct http_client *http;
    u64 version;            // the major one; 0 until it is connected
    struct buffer settings; // for the query string
    struct buffer answer;
};

// Asks the current server for its version, and works out which settings it must be sent.
MUST_CHECK struct error *clickhouse_connect(struct clickhouse_client *client);
// Likewise with the first of the URL's servers that answers, from the current one on.
MUST_CHECK struct error *clickhouse_connect_any(struct clickhouse_client *client);
void clickhouse_client_deinit(struct clickhouse_client *client);

// A statement without results.
MUST_CHECK PRINTF(2, 3) struct error *clickhouse_run(struct clickhouse_client *client,
                                                     const char *format, ...);
// The rows are valid until the next request.
MUST_CHECK PRINTF(3, 4) struct error *clickhouse_select(struct clickhouse_client *client,
                                                        struct bytes *rows, const char *format,
                                                        ...);
// `table` has its database, and may have a list of columns. Without rows nothing is sent.
MUST_CHECK struct error *clickhouse_insert(struct clickhouse_client *client, const char *table,
                                           struct bytes rows);
// An error if reading went beyond the rows.
MUST_CHECK struct error *clickhouse_check_rows(struct bytes rows);

// Is given the rows for some of the ids.
typedef void row_reader(void *context, struct bytes *rows);
// Runs "QUERY id IN (...)" for a few thousand at a time, and calls `read_row` while there are rows.
// It sorts the ids, so that each request is for one range of a table's key.
MUST_CHECK struct error *clickhouse_select_ids(struct clickhouse_client *client, const char *query,
                                               u64_vec *ids, row_reader *read_row, void *context);

// A literal, whatever bytes the text has.
void put_sql_string(struct buffer *out, const char *text);

static inline void put_row_string(struct buffer *out, const char *text)
{
    put_varint(out, strlen(text));
    put_text(out, text);
}

// The caller frees it.
static inline char *get_row_string(struct bytes *rows)
{
    struct bytes text = get_slice(rows, get_varint(rows));
    return xstrndup(text.left ? (const char *)text.at : "", text.left);
}
