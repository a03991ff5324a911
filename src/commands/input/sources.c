#include "commands/input/sources.h"

#include "fleet/clickhouse/reader.h"
#include "profile/labelled/replay.h"
#include "store/store.h"
#include "views/escape.h"

#include <ctype.h>
#include <unistd.h>

enum {
    VALUES_LISTED_MAX = 12
};

static const struct profile_source *const sources[] = {&clickhouse_source, &store_source};

const struct profile_source *source_named(const char *input)
{
    for (size_t i = 0; input && i < ARRAY_SIZE(sources); i++)
        if (sources[i]->is_named_by(input))
            return sources[i];
    return NULL;
}

// One question to one source.
struct inquiry {
    const struct profile_source *source;
    const char *input;
    char *shown; // the input, for messages
    struct notes *notes;
    condition_vec where;
    time_span_vec spans; // as they were typed
    u64 earlier;         // by how much they are moved
    struct profile_query query;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
    free(inquiry->shown);
    conditions_free(&inquiry->where);
    vec_free(&inquiry->spans);
    vec_free(&inquiry->query.spans);
    string_vec_free(&inquiry->query.labels);
}

static struct error *describe(const char *input, char **shown)
{
    const struct profile_source *source = source_named(input);
    if (source && source->describe)
        return source->describe(input, shown);
    *shown = xstrdup(input);
    return NULL;
}

// ---- Selections

static struct error *parse_selection(struct inquiry *inquiry, const char *text)
{
    if (strchr(text, '='))
        return conditions_parse(&inquiry->where, text);
    if (*text && isalpha((unsigned char)text[strlen(text) - 1]) &&
        parse_duration(text, &inquiry->earlier))
        return NULL;
    // A number by itself would be a time in 1970, and so select everything.
    TRY(strpbrk(text, ",%") ? time_spans_parse(&inquiry->spans, text) : NULL);
    return inquiry->spans.count ? NULL : error_new("'%s' is no part of a store", text);
}

bool is_selection(const struct input_settings *input, const char *path)
{
    scoped(inquiry_deinit) struct inquiry trial = {0};
    return input->source && !source_named(path) && access(path, F_OK) != 0 &&
           succeeded(parse_selection(&trial, path));
}

// ---- The query

// A selection has been parsed, and has its way.
static struct error *add_filter(struct inquiry *inquiry, const struct filter *filter)
{
    condition_vec *where = &inquiry->where;
    bool selects_label = where->count, selects_time = inquiry->spans.count;
    vec_each (text, &filter->where) {
        TRY(conditions_parse(where, *text));
        if (selects_label && streq(vec_last(where)->key, where->items->key)) {
            free(vec_last(where)->key);
            free(vec_pop(where).value);
        }
    }
    vec_each (span, &filter->spans)
        if (!selects_time)
            vec_push(&inquiry->spans, *span);
    return inquiry->earlier && !inquiry->spans.count
               ? error_remedy(error_new("there is no range of time to move back"),
                              "Choose one with --since or --time.")
               : NULL;
}

static struct error *choose_times(struct inquiry *inquiry)
{
    struct wall_span extent = {0};
    vec_each (span, &inquiry->spans) {
        if (time_span_needs_extent(span) && !extent.end)
            TRY(inquiry->source->extent(inquiry->input, &extent, inquiry->notes));
        time_span_fit_wall(span, extent.start, extent.end);
        // A span that is open at its end is moved back from now.
        u64 end = MIN(span->end, inquiry->earlier ? clock_read(CLOCK_REALTIME) : INT64_MAX);
        u64 start = span->start - MIN(inquiry->earlier, span->start);
        end -= MIN(inquiry->earlier, end);
        vec_push(&inquiry->query.spans, (struct wall_span){start, MAX(end, start + 1)});
    }
    if (!inquiry->spans.count)
        vec_push(&inquiry->query.spans, (struct wall_span){0, INT64_MAX});
    return NULL;
}

static void need_label(struct profile_query *query, const char *key)
{
    if (is_label_key(key) && !string_vec_has(&query->labels, key))
        vec_push(&query->labels, xstrdup(key));
}

static void choose_detail(struct profile_query *query, const struct input_settings *input)
{
    const struct input_needs *needs = &input->needs;
    query->steps = needs->steps ?: QUERY_EVERY_STEP;
    query->needs_all_labels = !needs->steps;
    query->needs_pids = !needs->steps || needs->pids || input->filter.pids.count;
    for (size_t list = 0; list < ARRAY_SIZE(needs->keys); list++)
        for (size_t i = 0; needs->keys[list] && i < needs->keys[list]->count; i++) {
            const char *key = needs->keys[list]->items[i];
            key += *key == '+';
            need_label(query, key);
            query->needs_pids |= streq(key, "pid") || streq(key, "tgid") || streq(key, "tid");
            query->steps = streq(key, "time") ? QUERY_EVERY_STEP : query->steps;
        }
    if (query->steps > 1) {
        need_label(query, LABEL_SERVICE);
        need_label(query, LABEL_PROCESS);
    }
    if (query->needs_pids)
        need_label(query, LABEL_PROCESS);
    vec_each (rule, &input->filter.shape.rules)
        need_label(query, rule->kind == SHAPE_HOST      ? LABEL_HOST
                          : rule->kind == SHAPE_CGROUPS ? LABEL_CGROUP
                          : rule->kind == SHAPE_CMDLINE || rule->kind == SHAPE_LABEL_CMDLINE
                              ? LABEL_CMDLINE
                              : "");
}

// ---- Empty answers

// The values that a label has, or the keys that there are if it has none.
static struct error *list_labels(struct error *error, const struct labelled_profile *all,
                                 const char *key)
{
    scoped(interner_deinit) struct interner values = {0}, keys = {0};
    scoped(map_deinit) struct map seen = {0};
    vec_each (row, &all->rows) {
        struct profile_label labels[LABELS_MAX];
        size_t fresh = seen.count;
        if (map_intern(&seen, row->labels, fresh) != fresh)
            continue;
        for (size_t i = 0, count = labelled_labels(all, row->labels, labels); i < count; i++) {
            intern(&keys, labels[i].key);
            if (streq(labels[i].key, key))
                intern(&values, labels[i].value);
        }
    }
    const struct interner *listed = values.entries.count ? &values : &keys;
    autobuffer struct buffer list = {0};
    for (size_t i = 0; i < MIN(listed->entries.count, VALUES_LISTED_MAX); i++) {
        put_text(&list, i ? ", " : "");
        put_printable(&list, interned(listed, i));
    }
    if (listed->entries.count > VALUES_LISTED_MAX)
        put_format(&list, " and %zu more", listed->entries.count - VALUES_LISTED_MAX);
    return listed == &values
               ? error_remedy(error, "The values of %s are %s.", key, buffer_string(&list))
               : error_remedy(error, "There is no label %s, only %s.", key, buffer_string(&list));
}

static struct error *explain_labels(struct inquiry *inquiry, bool *is_explained)
{
    struct profile_query wider = inquiry->query;
    wider.where = &(condition_vec){0};
    wider.steps = 1;
    wider.needs_all_labels = true;
    scoped(labelled_deinit) struct labelled_profile all = {0};
    *is_explained = true;
    TRY(inquiry->source->read(inquiry->input, &wider, &all, inquiry->notes));
    if (!(*is_explained = all.rows.count))
        return NULL;
    struct error *error = error_new("no profile in %s has those labels%s", inquiry->shown,
                                    inquiry->spans.count ? " at those times" : "");
    vec_each (condition, &inquiry->where)
        error = list_labels(error, &all, condition->key);
    return error;
}

static struct error *explain_nothing(struct inquiry *inquiry)
{
    bool is_explained = false;
    struct error *error = inquiry->where.count ? explain_labels(inquiry, &is_explained) : NULL;
    if (is_explained)
        return error;
    struct wall_span extent = {0};
    TRY(inquiry->source->extent(inquiry->input, &extent, inquiry->notes));
    if (!extent.end)
        return error_remedy(error_new("%s has no profiles yet", inquiry->shown),
                            "An agent hands one over every ten seconds.");
    autobuffer struct buffer range = {0};
    put_wall_time(&range, extent.start);
    put_char(&range, ',');
    put_wall_time(&range, extent.end);
    return error_remedy(error_new("%s has no samples%s", inquiry->shown,
                                  inquiry->spans.count ? " at those times" : ""),
                        "Its profiles are from %s.", buffer_string(&range));
}

// ---- Reading

struct error *source_read(struct input_settings *input, struct invocation *call, const char *path,
                          struct labelled_profile *answer)
{
    scoped(inquiry_deinit) struct inquiry inquiry = {source_named(path), path,
                                                     .notes = call->notes};
    if (!inquiry.source) {
        TRY(parse_selection(&inquiry, path));
        inquiry.source = source_named(inquiry.input = input->source);
    }
    TRY(describe(inquiry.input, &inquiry.shown));
    inquiry.query.where = &inquiry.where;
    TRY(add_filter(&inquiry, &input->filter));
    TRY(choose_times(&inquiry));
    choose_detail(&inquiry.query, input);
    TRY(inquiry.source->read(inquiry.input, &inquiry.query, answer, call->notes));
    struct error *error = answer->rows.count ? NULL : explain_nothing(&inquiry);
    return error && inquiry.input != path ? error_context(error, "%s", path) : error;
}

static struct error *check_options(const struct input_settings *input, const char *name)
{
    if (input->needs.records || input->only_recordings || input->copied_chunks)
        return error_remedy(
            error_new("%s holds sums of named stacks, and this needs the samples themselves", name),
            "Read it with report, flame, view, diff, collapse, script, sql or export.");
    const struct symbol_options *symbols = &input->symbols;
    const char *option = input->filter.tids.count   ? "--tid"
                         : input->filter.cpus.count ? "--cpu"
                         : input->frames            ? "--frames"
                         : input->no_demangle       ? "--no-demangle"
                         : symbols->symfs           ? "--symfs"
                         : symbols->kallsyms        ? "--kallsyms"
                         : symbols->vmlinux         ? "--vmlinux"
                                                    : NULL;
    return option
               ? error_remedy(error_new("%s does not apply to %s, which holds sums of named stacks",
                                        option, name),
                              "Leave it out.")
               : NULL;
}

struct error *source_open(struct input_settings *input, struct invocation *call, const char *path,
                          const struct stream_options *options, struct recording *recording)
{
    autofree char *name = NULL;
    TRY(describe(path, &name));
    TRY(check_options(input, name));
    scoped(labelled_deinit) struct labelled_profile answer = {0};
    TRY(source_read(input, call, path, &answer));
    TRY(labelled_replay(&answer, name, recording, options, call->notes));
    // The query has chosen the times. The rest is for telling that an input is given twice.
    vec_each (span, &input->filter.spans) {
        span->start = 0;
        span->end = UINT64_MAX;
    }
    struct stat *status = &recording->reader.input.status;
    if (stat(path, status) != 0)
        *status = (struct stat){.st_ino = hash_bytes(path, strlen(path))};
    return NULL;
}
