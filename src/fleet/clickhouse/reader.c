// The server adds up the weights of each stack in each *group*: the rows that the query does not
// tell apart. Only then are the groups described, and the stacks and frames fetched, each once. All
// of those were stored before the weights, so what arrives meanwhile does no harm.
#include "fleet/clickhouse/reader.h"

#include "fleet/clickhouse/schema.h"

#define READ_TIMEOUT (300 * SECOND)
#define MISSING_STACK "[stack missing]"

enum {
    STEPPED_ROWS_MAX = 500000, // about what a page can show in a few seconds
    STEPS_MIN = 10,
    LENGTHS_TRIED_MAX = 1000,
};

struct fetched_stack {
    size_t first, depth; // in `paths`
};

struct clickhouse_reader {
    struct backend_url url;
    struct http_client http;
    struct clickhouse_client client;
    struct notes *notes;

    const struct profile_query *query;
    struct labelled_profile *answer;
    char *profiles;         // the table
    struct buffer when;     // a condition
    struct buffer selected; // likewise, with the labels
    u64 step;               // the length of the answer's intervals; 0 if they are not fixed
    u64 origin;             // where the first of those starts
    struct map interval_by_step;

    // What is known only by its id so far has an index here. Until the end, a row's `stack` is one
    // such, and its `labels` is that of its group.
    struct map groups, stacks, frames;
    u64_vec stack_ids, frame_ids;
    VEC(struct labelled_row) row_by_group;
    VEC(struct fetched_stack) fetched;
    u32_vec paths;
    u32_vec frame_by_index; // the answer's, or NO_ID
    bool lacks_stacks;
};

static void clickhouse_reader_deinit(struct clickhouse_reader *reader)
{
    clickhouse_client_deinit(&reader->client);
    http_close(&reader->http);
    backend_url_deinit(&reader->url);
    free(reader->profiles);
    buffer_free(&reader->when);
    buffer_free(&reader->selected);
    map_deinit(&reader->interval_by_step);
    map_deinit(&reader->groups);
    map_deinit(&reader->stacks);
    map_deinit(&reader->frames);
    vec_free(&reader->stack_ids);
    vec_free(&reader->frame_ids);
    vec_free(&reader->row_by_group);
    vec_free(&reader->fetched);
    vec_free(&reader->paths);
    vec_free(&reader->frame_by_index);
}

static struct error *connect_reader(struct clickhouse_reader *reader)
{
    if (reader->url.kind != BACKEND_CLICKHOUSE)
        return error_remedy(error_new("stethos only sends to such servers"),
                            "Look at the profiles with the server's own tools.");
    TRY(http_open(&reader->http, &reader->url, READ_TIMEOUT));
    reader->client.http = &reader->http;
    TRY(clickhouse_connect_any(&reader->client));
    struct schema_survey survey;
    TRY(schema_survey(&reader->client, &survey));
    if (survey.latest_version > SCHEMA_VERSION)
        return error_remedy(error_new("it has tables of version %" PRIu64 ", and ours are of %d",
                                      survey.latest_version, SCHEMA_VERSION),
                            "Upgrade stethos.");
    if (!survey.is_whole)
        return error_remedy(error_new("it has no tables of profiles in %s", reader->url.database),
                            "An agent makes them, when it is given this URL with --to.");
    if (reader->url.cluster && survey.has_plain_tables)
        return error_new("its tables in %s were made without a cluster", reader->url.database);
    reader->profiles = xasprintf("`%s`." TABLE_PROFILES, reader->url.database);
    put_format(&reader->when, "toUInt16(expires) > %u", today());
    return NULL;
}

// ---- Conditions

static void put_spans(struct buffer *out, const struct profile_query *query)
{
    vec_each (span, &query->spans) {
        u64 earliest = span->start - MIN(span->start, SLOT_LENGTH);
        put_text(out, span == query->spans.items ? " AND (" : " OR ");
        put_format(out,
                   "((slot = 0 OR (slot >= %" PRIu64 " AND slot <= %" PRIu64 ")) "
                   "AND start_ns < %" PRIu64 " AND end_ns > %" PRIu64 ")",
                   earliest / SLOT_LENGTH, span->end / SLOT_LENGTH, span->end, span->start);
    }
    put_char(out, ')');
}

// An absent label gives the empty string.
static void put_label(struct buffer *out, const char *key)
{
    if (streq(key, LABEL_SERVICE)) {
        put_text(out, "service");
        return;
    }
    put_text(out, "label_values[indexOf(label_keys, ");
    put_sql_string(out, key);
    put_text(out, ")]");
}

static void put_conditions(struct buffer *out, const condition_vec *conditions)
{
    vec_each (each, conditions) {
        put_text(out, " AND ");
        put_label(out, each->key);
        put_text(out, each->is_negated ? " NOT IN (" : " IN (");
        put_sql_string(out, each->value);
        vec_each (other, conditions) {
            if (other != each && other->is_negated == each->is_negated &&
                streq(other->key, each->key)) {
                put_text(out, ", ");
                put_sql_string(out, other->value);
            }
        }
        put_char(out, ')');
    }
}

// ---- Time

// `usual` is the median length of an interval.
static struct error *survey_time(struct clickhouse_reader *reader, struct wall_span *extent,
                                 u64 *usual)
{
    struct bytes rows;
    TRY(clickhouse_select(&reader->client, &rows,
                          "SELECT min(start_ns), max(end_ns), "
                          "toUInt64(quantile(0.5)(end_ns - start_ns)) FROM %s WHERE %s "
                          "HAVING count() > 0",
                          reader->profiles, buffer_string(&reader->when)));
    if (rows.left) {
        extent->start = get_u64(&rows);
        extent->end = get_u64(&rows);
        *usual = get_u64(&rows);
    }
    rows.overrun |= extent->start > extent->end || extent->end > INT64_MAX || *usual > INT64_MAX;
    return clickhouse_check_rows(rows);
}

static struct error *count_selected(struct clickhouse_reader *reader, const char *aggregate,
                                    u64 *count)
{
    struct bytes rows;
    TRY(clickhouse_select(&reader->client, &rows, "SELECT toUInt64(%s) FROM %s WHERE %s", aggregate,
                          reader->profiles, buffer_string(&reader->selected)));
    *count = rows.left ? get_u64(&rows) : 0;
    return clickhouse_check_rows(rows);
}

// In a large fleet nearly every stack is seen in every step, so it gets fewer of them.
static struct error *limit_steps(struct clickhouse_reader *reader, u32 *steps)
{
    u64 stored = 0, distinct = 0;
    TRY(count_selected(reader, "sum(length(stacks))", &stored));
    TRY(stored > STEPPED_ROWS_MAX ? count_selected(reader, "uniqArray(stacks)", &distinct) : NULL);
    if (distinct)
        *steps = MIN(*steps, MAX(STEPPED_ROWS_MAX / distinct, STEPS_MIN));
    return NULL;
}

// A last step that is part empty looks like a fall in the load. So of the lengths that give between
// half and all of the steps, this takes the one that leaves it fullest.
static u64 intervals_in_step(u64 count, u32 steps)
{
    u64 least = MAX(ALIGN_UP(count, steps) / steps, 1), best = least;
    for (u64 each = least; each < least + MIN(least, LENGTHS_TRIED_MAX); each++)
        best = ALIGN_UP(count, each) < ALIGN_UP(count, best) ? each : best;
    return best;
}

// A whole number of the usual intervals, so that every step holds as many as the next.
static struct error *choose_step(struct clickhouse_reader *reader)
{
    u32 steps = reader->query->steps;
    if (steps == 1 || steps == QUERY_EVERY_STEP)
        return NULL;
    struct wall_span extent = {0};
    u64 usual = 0;
    TRY(limit_steps(reader, &steps));
    TRY(survey_time(reader, &extent, &usual));
    usual = MAX(usual, 1);
    reader->origin = extent.start / usual * usual;
    u64 count = ALIGN_UP(extent.end - reader->origin, usual) / usual;
    reader->step = usual * intervals_in_step(count, steps);
    return NULL;
}

// An expression that is the same for the intervals that become one.
static char *step_expression(const struct clickhouse_reader *reader)
{
    if (reader->step)
        return xasprintf("toUInt64(intDiv(greatest(intDiv(start_ns + end_ns, 2), %" PRIu64
                         ") - %" PRIu64 ", %" PRIu64 "))",
                         reader->origin, reader->origin, reader->step);
    return xstrdup(reader->query->steps == 1 ? "toUInt64(0)" : "cityHash64(start_ns, end_ns)");
}

// Reads a step, and the first start and last end in it. Returns its interval.
static u32 read_interval(struct clickhouse_reader *reader, struct bytes *rows)
{
    u64 step = get_u64(rows), start = get_u64(rows), end = get_u64(rows);
    if (reader->step) {
        start = reader->origin + step * reader->step;
        end = start + reader->step;
    }
    if (start >= end || end > INT64_MAX)
        bytes_fail(rows);
    u32 fresh = reader->answer->intervals.count;
    u32 id = map_intern(&reader->interval_by_step, step, fresh);
    if (id == fresh)
        vec_push(&reader->answer->intervals, (struct labelled_interval){start, end});
    struct labelled_interval *interval = &reader->answer->intervals.items[id];
    interval->start = MIN(interval->start, start);
    interval->end = MAX(interval->end, end);
    return id;
}

// A gap may have been sent as it grew, so each of its numbers counts at its greatest.
static struct error *read_losses(struct clickhouse_reader *reader, const char *step)
{
    struct bytes rows;
    TRY(clickhouse_select(
        &reader->client, &rows,
        "SELECT %s AS step, min(start_ns), max(end_ns), sum(a), sum(b), sum(c), sum(d) FROM "
        "(SELECT earliest AS start_ns, latest AS end_ns, a, b, c, d FROM "
        "(SELECT min(start_ns) AS earliest, max(end_ns) AS latest, max(lost_samples) AS a, "
        "max(dropped_profiles) AS b, max(dropped_samples) AS c, max(dropped_period) AS d "
        "FROM %s WHERE service = '' AND series = 0 AND %s GROUP BY sender, sequence)) "
        "GROUP BY step HAVING count() > 0",
        step, reader->profiles, buffer_string(&reader->when)));
    while (rows.left) {
        u32 interval = read_interval(reader, &rows);
        struct labelled_losses *losses = &reader->answer->intervals.items[interval].losses;
        losses->samples = get_u64(&rows);
        losses->profiles = get_u64(&rows);
        losses->dropped.samples = get_u64(&rows);
        losses->dropped.period = get_u64(&rows);
    }
    return clickhouse_check_rows(rows);
}

// ---- Sums and their groups

// The expressions for the keys and for the values of the labels that are kept.
static void put_kept_labels(struct buffer *keys, struct buffer *values,
                            const struct profile_query *query)
{
    if (query->needs_all_labels || !query->labels.count) {
        put_text(keys, query->needs_all_labels ? "label_keys" : "['service']");
        put_text(values, query->needs_all_labels ? "label_values" : "['']");
        return;
    }
    vec_each (key, &query->labels) {
        put_text(keys, key == query->labels.items ? "[" : ", ");
        put_text(values, key == query->labels.items ? "[" : ", ");
        put_sql_string(keys, *key);
        put_label(values, *key);
    }
    put_char(keys, ']');
    put_char(values, ']');
}

static u32 index_of(struct map *indexes, u64 id, u64_vec *ids)
{
    size_t fresh = indexes->count;
    u32 index = map_intern(indexes, id, fresh);
    if (index == fresh && ids)
        vec_push(ids, id);
    return index;
}

// FINAL counts once what was sent twice. A group's hash is joined as an array, so that it is worked
// out for each row and not for each stack. There is no subquery, so each shard adds up its own.
// Both hashes go into one key, which takes a third off the time.
static struct error *read_sums(struct clickhouse_reader *reader, const char *group)
{
    struct bytes rows;
    TRY(clickhouse_select(
        &reader->client, &rows,
        "SELECT bitXor(g, s) AS pair, any(g), sum(n), sum(p) FROM %s FINAL ARRAY JOIN "
        "arrayResize(emptyArrayUInt64(), length(stacks), %s) AS g, stacks AS s, samples AS n, "
        "periods AS p PREWHERE %s GROUP BY pair",
        reader->profiles, group, buffer_string(&reader->selected)));
    while (rows.left) {
        u64 pair = get_u64(&rows), hash = get_u64(&rows);
        struct labelled_row row = {.labels = index_of(&reader->groups, hash, NULL)};
        row.stack = index_of(&reader->stacks, pair ^ hash, &reader->stack_ids);
        row.weight.samples = get_u64(&rows);
        row.weight.period = get_u64(&rows);
        vec_push(&reader->answer->rows, row);
    }
    return clickhouse_check_rows(rows);
}

static u32 read_text_column(struct clickhouse_reader *reader, struct bytes *rows)
{
    autofree char *text = get_row_string(rows);
    return labelled_add_text(reader->answer, text);
}

static void read_texts(string_vec *texts, struct bytes *rows)
{
    for (u64 count = get_varint(rows); count && !rows->overrun; count--)
        vec_push(texts, get_row_string(rows));
}

static u32 read_labels(struct clickhouse_reader *reader, struct bytes *rows)
{
    scoped(string_vec_free) string_vec keys = {0}, values = {0};
    read_texts(&keys, rows);
    read_texts(&values, rows);
    struct profile_label labels[LABELS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < MIN(keys.count, values.count) && count < LABELS_MAX; i++)
        if (is_label_key(keys.items[i]) && *values.items[i])
            labels[count++] = (struct profile_label){keys.items[i], values.items[i]};
    return labelled_add_labels(reader->answer, labels, count);
}

static void read_group(struct clickhouse_reader *reader, struct bytes *rows)
{
    u32 group = map_get(&reader->groups, get_u64(rows));
    struct labelled_row row = {read_interval(reader, rows)};
    struct labelled_event event = {read_text_column(reader, rows)};
    event.state = get_u8(rows);
    event.is_clock = get_u8(rows) != 0;
    if (event.state >= STATE_COUNT)
        bytes_fail(rows);
    row.event = labelled_add_event(reader->answer, event);
    row.thread = read_text_column(reader, rows);
    row.pid = (i32)(get_u32(rows) & INT32_MAX);
    row.labels = read_labels(reader, rows);
    if (group != NO_ID)
        reader->row_by_group.items[group] = row;
}

static struct error *read_groups(struct clickhouse_reader *reader, const char *step)
{
    autobuffer struct buffer keys = {0}, values = {0};
    put_kept_labels(&keys, &values, reader->query);
    const char *pid = reader->query->needs_pids ? "pid" : "toInt32(0)";
    autofree char *group = xasprintf("cityHash64(%s, event, state, is_clock, thread, %s, %s, %s)",
                                     step, pid, buffer_string(&keys), buffer_string(&values));
    TRY(read_sums(reader, group));
    struct bytes rows;
    TRY(clickhouse_select(&reader->client, &rows,
                          "SELECT %s AS g, any(%s), min(start_ns), max(end_ns), any(event), "
                          "any(state), any(is_clock), any(thread), any(%s), any(%s), any(%s) "
                          "FROM %s WHERE series != 0 AND %s GROUP BY g",
                          group, step, pid, buffer_string(&keys), buffer_string(&values),
                          reader->profiles, buffer_string(&reader->selected)));
    vec_extend(&reader->row_by_group, reader->groups.count, 0xff);
    while (rows.left)
        read_group(reader, &rows);
    TRY(clickhouse_check_rows(rows));
    vec_each (row, &reader->row_by_group)
        if (row->interval == NO_ID)
            return error_remedy(error_new("some profiles vanished while they were being read"),
                                "A replica may be behind the others. Try again.");
    return NULL;
}

// ---- Stacks and frames

static void read_stack(void *context, struct bytes *rows)
{
    struct clickhouse_reader *reader = context;
    u32 stack = map_get(&reader->stacks, get_u64(rows));
    u64 depth = get_varint(rows);
    const u8 *ids = get_array(rows, depth, sizeof(u64));
    if (!ids || stack == NO_ID || reader->fetched.items[stack].depth)
        return;
    reader->fetched.items[stack] = (struct fetched_stack){reader->paths.count, depth};
    for (size_t i = 0; i < depth; i++)
        vec_push(&reader->paths,
                 index_of(&reader->frames, load_u64(ids + i * sizeof(u64)), &reader->frame_ids));
}

static void read_frame(void *context, struct bytes *rows)
{
    struct clickhouse_reader *reader = context;
    u32 index = map_get(&reader->frames, get_u64(rows));
    struct labelled_frame frame = {read_text_column(reader, rows)};
    frame.file = read_text_column(reader, rows);
    frame.binary = read_text_column(reader, rows);
    frame.build_id = read_text_column(reader, rows);
    frame.line = get_u32(rows);
    u8 origin = get_u8(rows);
    frame.origin = origin < ORIGIN_COUNT ? origin : ORIGIN_NATIVE; // a later stethos may know more
    frame.inlined = get_u8(rows) != 0;
    if (index != NO_ID)
        reader->frame_by_index.items[index] = labelled_add_frame(reader->answer, frame);
}

static struct error *fetch_stacks(struct clickhouse_reader *reader)
{
    const char *database = reader->url.database;
    autofree char *stacks =
        xasprintf("SELECT id, frames FROM `%s`." TABLE_STACKS " WHERE", database);
    autofree char *frames = xasprintf("SELECT id, function, file, binary, build_id, line, origin, "
                                      "inlined FROM `%s`." TABLE_FRAMES " WHERE",
                                      database);
    vec_extend(&reader->fetched, reader->stacks.count, 0);
    TRY(clickhouse_select_ids(&reader->client, stacks, &reader->stack_ids, read_stack, reader));
    vec_extend(&reader->frame_by_index, reader->frames.count, 0xff);
    return clickhouse_select_ids(&reader->client, frames, &reader->frame_ids, read_frame, reader);
}

// The weight is right all the same, so it is shown under a mark.
static u32 missing_frame(struct clickhouse_reader *reader)
{
    struct labelled_profile *answer = reader->answer;
    if (!reader->lacks_stacks)
        note_warning(reader->notes,
                     "%s lacks some stacks, which are shown as " MISSING_STACK
                     ": they were deleted, or a replica is behind",
                     reader->url.shown);
    reader->lacks_stacks = true;
    u32 name = labelled_add_text(answer, MISSING_STACK), none = labelled_add_text(answer, "");
    return labelled_add_frame(answer,
                              (struct labelled_frame){name, none, none, none, 0, ORIGIN_MARK});
}

static stack_id intern_stack(struct clickhouse_reader *reader, const struct fetched_stack *fetched)
{
    struct stacks *stacks = &reader->answer->stacks;
    if (!fetched->depth)
        return stacks_push(stacks, EMPTY_STACK, missing_frame(reader));
    u32 *path = reader->paths.items + fetched->first;
    for (size_t i = 0; i < fetched->depth; i++) {
        u32 frame = reader->frame_by_index.items[path[i]];
        path[i] = frame == NO_ID ? missing_frame(reader) : frame;
    }
    return stacks_intern(stacks, path, fetched->depth);
}

static int compare_paths(const void *left, const void *right, void *context)
{
    const struct clickhouse_reader *reader = context;
    const struct fetched_stack *a = &reader->fetched.items[*(const u32 *)left];
    const struct fetched_stack *b = &reader->fetched.items[*(const u32 *)right];
    const u32 *paths = reader->paths.items;
    for (size_t i = 0; i < MIN(a->depth, b->depth); i++)
        if (paths[a->first + i] != paths[b->first + i])
            return COMPARE(paths[a->first + i], paths[b->first + i]);
    return COMPARE(a->depth, b->depth);
}

// They come in the order of their hashes. Everything after this is faster if stacks that start
// alike are neighbours.
static void finish_rows(struct clickhouse_reader *reader)
{
    autovec u32_vec order = {0};
    for (u32 index = 0; index < reader->fetched.count; index++)
        vec_push(&order, index);
    vec_sort_with(&order, compare_paths, reader);
    autofree stack_id *stack_by_index = xcalloc(order.count, sizeof *stack_by_index);
    vec_each (index, &order)
        stack_by_index[*index] = intern_stack(reader, &reader->fetched.items[*index]);
    vec_each (row, &reader->answer->rows) {
        struct labelled_row whole = reader->row_by_group.items[row->labels];
        whole.stack = stack_by_index[row->stack];
        whole.weight = row->weight;
        *row = whole;
    }
    labelled_compact(reader->answer);
}

// ---- The source

static struct error *answer_query(struct clickhouse_reader *reader)
{
    TRY(connect_reader(reader));
    put_spans(&reader->when, reader->query);
    put_text(&reader->selected, buffer_string(&reader->when));
    put_conditions(&reader->selected, reader->query->where);
    TRY(choose_step(reader));
    autofree char *step = step_expression(reader);
    TRY(read_groups(reader, step));
    TRY(read_losses(reader, step));
    TRY(fetch_stacks(reader));
    finish_rows(reader);
    return NULL;
}

static struct error *read_profiles(const char *input, const struct profile_query *query,
                                   struct labelled_profile *answer, struct notes *notes)
{
    scoped(clickhouse_reader_deinit) struct clickhouse_reader reader = {
        .notes = notes, .query = query, .answer = answer};
    TRY(backend_url_parse(&reader.url, input));
    struct error *error = answer_query(&reader);
    return error ? error_context(error, "cannot read %s", reader.url.shown) : NULL;
}

static struct error *find_extent(const char *input, struct wall_span *extent, struct notes *notes)
{
    scoped(clickhouse_reader_deinit) struct clickhouse_reader reader = {0};
    TRY(backend_url_parse(&reader.url, input));
    u64 usual = 0;
    *extent = (struct wall_span){0};
    struct error *error = connect_reader(&reader) ?: survey_time(&reader, extent, &usual);
    return error ? error_context(error, "cannot read %s", reader.url.shown) : NULL;
}

static struct error *describe(const char *input, char **shown)
{
    scoped(backend_url_deinit) struct backend_url url = {0};
    TRY(backend_url_parse(&url, input));
    *shown = take(url.shown);
    return NULL;
}

const struct profile_source clickhouse_source = {is_url, describe, find_extent, read_profiles};
