#include "profile/labelled/query.h"

struct error *conditions_parse(condition_vec *conditions, const char *text)
{
    const char *sign = strchr(text, '=');
    bool is_negated = sign && sign > text && sign[-1] == '!';
    autofree char *key = xstrndup(text, sign ? sign - text - is_negated : 0);
    if (!sign || !is_label_key(key))
        return error_new("'%s' is not KEY=VALUE or KEY!=VALUE, such as service=api", text);
    vec_push(conditions, (struct label_condition){take(key), xstrdup(sign + 1), is_negated});
    return NULL;
}

void conditions_free(condition_vec *conditions)
{
    vec_each (condition, conditions) {
        free(condition->key);
        free(condition->value);
    }
    vec_free(conditions);
}

static bool allows(const condition_vec *conditions, const char *key, const char *value)
{
    vec_each (each, conditions)
        if (!each->is_negated && streq(each->key, key) && streq(each->value, value))
            return true;
    return false;
}

bool conditions_hold(const condition_vec *conditions, const struct labelled_profile *profile,
                     u32 label_set)
{
    vec_each (each, conditions) {
        const char *value = labelled_value(profile, label_set, each->key);
        if (each->is_negated ? streq(value, each->value) : !allows(conditions, each->key, value))
            return false;
    }
    return true;
}

bool query_covers(const struct profile_query *query, u64 start, u64 end)
{
    vec_each (span, &query->spans)
        if (start < span->end && end > span->start)
            return true;
    return false;
}
