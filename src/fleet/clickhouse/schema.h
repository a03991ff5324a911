// Our tables, which docs/clickhouse.md describes. Their names end in the version of their layout.
//
// Every row has the day on which it expires, so writers need not agree on the retention.
#pragma once

#include "base/clock.h"
#include "base/notes.h"
#include "fleet/clickhouse/client.h"

#define SCHEMA_VERSION 1
#define TABLE_PROFILES "profiles_v1"
#define TABLE_STACKS "stacks_v1"
#define TABLE_FRAMES "frames_v1"

// The key of the profiles starts with a slot of time, within which a service's rows are together.
#define SLOT_LENGTH (600 * SECOND)

// An interval that is longer than a slot is in slot 0, which every query reads.
static inline u32 slot_of(u64 start, u64 end)
{
    return end - start > SLOT_LENGTH ? 0 : start / SLOT_LENGTH;
}

// As ClickHouse's Date: in days since 1970.
static inline u32 today(void)
{
    return clock_read(CLOCK_REALTIME) / DAY;
}

// What the current server has in our database.
struct schema_survey {
    u64 latest_version; // 0 if it has no tables of ours
    // These are about the present version.
    bool is_whole;
    bool has_plain_tables; // under the names that are read and written
    bool has_local_tables; // under Distributed ones
};

MUST_CHECK struct error *schema_survey(struct clickhouse_client *client,
                                       struct schema_survey *survey);
// Makes the tables that any of the URL's servers lack, and on an old version deletes what has
// expired. One server at least must answer, and the client is left connected to one that does.
MUST_CHECK struct error *schema_prepare(struct clickhouse_client *client, struct notes *notes);
