// A table that SQL can read, whatever holds its rows.
#pragma once

#include "base/vec.h"

// In the order in which SQLite sorts them.
enum sql_type {
    SQL_NULL,
    SQL_INTEGER,
    SQL_TEXT,
};

// Within a column, equal texts are equal pointers.
struct sql_value {
    enum sql_type type;
    union {
        i64 integer;
        const char *text;
    };
};

struct sql_column {
    const char *name;
    enum sql_type type; // of its values that are not null
    bool is_key;        // an exported database has an index on it
};

struct relation {
    const char *name;
    VEC(struct sql_column) columns;
    size_t rows;
    struct sql_value (*value)(const struct relation *relation, size_t row, size_t column);
    // Makes the rows of a table that is costly and often not needed; or NULL.
    void (*fill)(struct relation *relation);
    void *owner;
};

typedef VEC(struct relation *) relation_vec;

static inline void relation_fill(struct relation *relation)
{
    if (relation->fill)
        take(relation->fill)(relation);
}

static inline struct sql_value sql_integer(i64 integer)
{
    return (struct sql_value){SQL_INTEGER, .integer = integer};
}

static inline struct sql_value sql_integer_if(bool is_known, i64 integer)
{
    return is_known ? sql_integer(integer) : (struct sql_value){SQL_NULL};
}

static inline struct sql_value sql_text(const char *text)
{
    return (struct sql_value){text ? SQL_TEXT : SQL_NULL, .text = text};
}

// ---- Orders

enum {
    ORDER_KEYS_MAX = 8
};

struct order_keys {
    u32 count;
    struct {
        u32 column, is_descending;
    } keys[ORDER_KEYS_MAX];
};

// A relation's rows, sorted. Rows that tie form a group, and keep their order within it.
struct row_order {
    struct order_keys by;
    u32_vec rows;
    u32_vec starts; // where each group starts in `rows`, and then where the last ends
};

// Takes time in step with the rows, since only one row of each group is ever compared.
void row_order_init(struct row_order *order, const struct relation *relation,
                    const struct order_keys *by);
// In an ascending order by one column: the group that has this value there, or NO_ID.
u32 row_order_find(const struct row_order *order, const struct relation *relation,
                   struct sql_value value);
void row_order_deinit(struct row_order *order);
