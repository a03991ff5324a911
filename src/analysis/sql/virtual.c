// Relations as SQLite's virtual tables. Copying a million rows into SQLite takes longer than most
// queries, and so does its sort; so it reads them in place, and gets them sorted and looked up.
#include "analysis/sql/sqlite.h"
#include "base/statistics.h"

#include <math.h>

struct virtual_table {
    sqlite3_vtab base;
    struct relation *relation;
    VEC(struct row_order *) orders; // that plans have named, each sorted when it is first used
};

struct virtual_cursor {
    sqlite3_vtab_cursor base;
    const struct relation *relation;
    const u32 *rows; // NULL for the relation's own order
    size_t at, end;
};

enum {
    PLAN_SCAN = -1 // any other plan is an index into `orders`
};

static int table_connect(sqlite3 *database, void *relation, int count, const char *const *words,
                         sqlite3_vtab **table, char **failure)
{
    autobuffer struct buffer schema = {0};
    put_create_table(&schema, relation);
    int status = sqlite.sqlite3_declare_vtab(database, buffer_string(&schema));
    if (status == SQLITE_OK)
        *table =
            xmemdup(&(struct virtual_table){.relation = relation}, sizeof(struct virtual_table));
    return status;
}

static int table_disconnect(sqlite3_vtab *base)
{
    struct virtual_table *table = container_of(base, struct virtual_table, base);
    vec_each (order, &table->orders) {
        row_order_deinit(*order);
        free(*order);
    }
    vec_free(&table->orders);
    free(table);
    return SQLITE_OK;
}

// ---- Plans

static int plan_of(struct virtual_table *table, const struct order_keys *by)
{
    vec_each (order, &table->orders)
        if (memcmp(&(*order)->by, by, sizeof *by) == 0)
            return (int)(order - table->orders.items);
    vec_push(&table->orders, xmemdup(&(struct row_order){*by}, sizeof(struct row_order)));
    return (int)table->orders.count - 1;
}

// The constraint to look rows up by, or -1. A key narrows them down best.
static int best_equality(const struct relation *relation, sqlite3_index_info *info)
{
    int best = -1;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->usable && constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            constraint->iColumn >= 0 && streq(sqlite.sqlite3_vtab_collation(info, i), "BINARY") &&
            (best < 0 || relation->columns.items[constraint->iColumn].is_key))
            best = i;
    }
    return best;
}

static bool get_order_keys(const sqlite3_index_info *info, struct order_keys *by)
{
    for (; (int)by->count < MIN(info->nOrderBy, ORDER_KEYS_MAX); by->count++) {
        if (info->aOrderBy[by->count].iColumn < 0)
            return false;
        by->keys[by->count].column = info->aOrderBy[by->count].iColumn;
        by->keys[by->count].is_descending = info->aOrderBy[by->count].desc;
    }
    return by->count && (int)by->count == info->nOrderBy;
}

static int table_plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
    struct virtual_table *table = container_of(base, struct virtual_table, base);
    struct relation *relation = table->relation;
    relation_fill(relation);
    struct order_keys by = {0};
    size_t rows = relation->rows;
    int equality = best_equality(relation, info);
    if (equality >= 0) {
        by = (struct order_keys){1, {{info->aConstraint[equality].iColumn}}};
        info->aConstraintUsage[equality].argvIndex = 1;
        rows = relation->columns.items[by.keys[0].column].is_key ? MIN(rows / 8, 10) : rows / 4;
    } else {
        info->orderByConsumed = get_order_keys(info, &by);
    }
    info->idxNum = equality >= 0 || info->orderByConsumed ? plan_of(table, &by) : PLAN_SCAN;
    info->estimatedRows = (i64)rows + 1;
    info->estimatedCost = (double)rows + 1;
    return SQLITE_OK;
}

// ---- Cursors

static struct virtual_cursor *cursor_of(sqlite3_vtab_cursor *base)
{
    return container_of(base, struct virtual_cursor, base);
}

static int cursor_open(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    *cursor = xcalloc(1, sizeof(struct virtual_cursor));
    return SQLITE_OK;
}

static int cursor_close(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

// SQLite checks each row itself, so a value that it would first convert just gets them all.
static void look_up(struct virtual_cursor *cursor, const struct row_order *order,
                    sqlite3_value *wanted)
{
    enum sql_type type = cursor->relation->columns.items[order->by.keys[0].column].type;
    int given = sqlite.sqlite3_value_type(wanted);
    if (given != SQLITE_NULL && given != (type == SQL_TEXT ? SQLITE_TEXT : SQLITE_INTEGER))
        return;
    struct sql_value value = type == SQL_TEXT
                                 ? sql_text((const char *)sqlite.sqlite3_value_text(wanted))
                                 : sql_integer(sqlite.sqlite3_value_int64(wanted));
    u32 group = given == SQLITE_NULL ? NO_ID : row_order_find(order, cursor->relation, value);
    cursor->at = group == NO_ID ? 0 : order->starts.items[group];
    cursor->end = group == NO_ID ? 0 : order->starts.items[group + 1];
}

static int cursor_start(sqlite3_vtab_cursor *base, int plan, const char *text, int count,
                        sqlite3_value **values)
{
    struct virtual_table *table = container_of(base->pVtab, struct virtual_table, base);
    struct virtual_cursor *cursor = cursor_of(base);
    *cursor = (struct virtual_cursor){*base, table->relation, .end = table->relation->rows};
    if (plan == PLAN_SCAN)
        return SQLITE_OK;
    struct row_order *order = table->orders.items[plan];
    struct order_keys by = order->by;
    if (!order->starts.count)
        row_order_init(order, table->relation, &by);
    cursor->rows = order->rows.items;
    if (count)
        look_up(cursor, order, values[0]);
    return SQLITE_OK;
}

static int cursor_next(sqlite3_vtab_cursor *base)
{
    cursor_of(base)->at++;
    return SQLITE_OK;
}

static int cursor_has_ended(sqlite3_vtab_cursor *base)
{
    return cursor_of(base)->at >= cursor_of(base)->end;
}

static size_t cursor_row(const struct virtual_cursor *cursor)
{
    return cursor->rows ? cursor->rows[cursor->at] : cursor->at;
}

static int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
    const struct virtual_cursor *cursor = cursor_of(base);
    struct sql_value value = cursor->relation->value(cursor->relation, cursor_row(cursor), column);
    if (value.type == SQL_INTEGER)
        sqlite.sqlite3_result_int64(result, value.integer);
    else if (value.type == SQL_TEXT)
        sqlite.sqlite3_result_text(result, value.text, -1, SQLITE_STATIC);
    return SQLITE_OK;
}

static int cursor_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid)
{
    *rowid = (i64)cursor_row(cursor_of(base)) + 1;
    return SQLITE_OK;
}

// ---- percentile(VALUE, PERCENT)

struct percentile_state {
    VEC(double) values;
    double percent;
};

static bool is_number(sqlite3_value *value)
{
    int type = sqlite.sqlite3_value_type(value);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void percentile_step(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    struct percentile_state *state = sqlite.sqlite3_aggregate_context(context, sizeof *state);
    double percent = sqlite.sqlite3_value_double(arguments[1]);
    if (!state || sqlite.sqlite3_value_type(arguments[0]) == SQLITE_NULL)
        return;
    if (!is_number(arguments[0]) || !is_number(arguments[1]) || percent < 0 || percent > 100) {
        sqlite.sqlite3_result_error(context, "percentile() takes numbers, the second from 0 to 100",
                                    -1);
        return;
    }
    state->percent = percent;
    vec_push(&state->values, sqlite.sqlite3_value_double(arguments[0]));
}

static void percentile_finish(sqlite3_context *context)
{
    struct percentile_state *state = sqlite.sqlite3_aggregate_context(context, 0);
    if (!state || !state->values.count)
        return;
    sort_doubles(state->values.items, state->values.count);
    double value =
        sorted_percentile(state->values.items, state->values.count, state->percent / 100);
    if (value == floor(value) && fabs(value) < 0x1p53)
        sqlite.sqlite3_result_int64(context, (i64)value);
    else
        sqlite.sqlite3_result_double(context, value);
    vec_free(&state->values);
}

struct error *database_attach(sqlite3 *database, const relation_vec *relations)
{
    // A module whose xCreate is its xConnect is itself a table.
    static const sqlite3_module module = {
        .xCreate = table_connect,
        .xConnect = table_connect,
        .xBestIndex = table_plan,
        .xDisconnect = table_disconnect,
        .xDestroy = table_disconnect,
        .xOpen = cursor_open,
        .xClose = cursor_close,
        .xFilter = cursor_start,
        .xNext = cursor_next,
        .xEof = cursor_has_ended,
        .xColumn = cursor_column,
        .xRowid = cursor_rowid,
    };
    vec_each (relation, relations)
        if (sqlite.sqlite3_create_module(database, (*relation)->name, &module, *relation))
            return database_error(database);
    return sqlite.sqlite3_create_function(database, "percentile", 2, SQLITE_UTF8, NULL, NULL,
                                          percentile_step, percentile_finish)
               ? database_error(database)
               : NULL;
}
