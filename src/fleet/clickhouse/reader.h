// ClickHouse as an input: -i clickhouse://HOST:PORT/DATABASE.
#pragma once

#include "profile/labelled/query.h"

extern const struct profile_source clickhouse_source;
