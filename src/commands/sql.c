#include "base/line_reader.h"
#include "commands/input/databases.h"
#include "views/text/query.h"

struct sql_settings {
    struct input_settings input;
    const char *script;
    bool csv, json, schema;
    u64 max_stack;
};

#define SETTINGS struct sql_settings
static const struct option options[] = {
    OPTION_GROUP(merging_options, input, NULL),
    OPTION(0, "file", script, "FILE", "Take the query from FILE"),
    OPTION_FLAG(0, "schema", schema, "List the tables and their columns"),
    OPTION_FLAG(0, "csv", csv, "Write CSV, with a line of headings"),
    OPTION_FLAG(0, "json", json, "Write a JSON array, with an object for each row"),
    OPTION_PARSED(0, "max-stack", max_stack, "N", "Use only the innermost N frames",
                  option_positive),
    OPTION_VERBOSITY,
    OPTION_GROUP(filter_options, input, "Filters"),
    OPTION_SHAPING(input.filter),
    OPTION_GROUP(naming_options, input, "Names"),
    {0},
};

static void settings_deinit(struct sql_settings *settings)
{
    input_settings_deinit(&settings->input);
}

static struct error *read_script(const char *path, struct buffer *query)
{
    scoped(input_deinit) struct input input = {0};
    TRY(input_open(&input, path));
    if (!input_is_text(&input))
        return error_remedy(error_new("%s has no query in it", input.name),
                            "Name recordings with -i.");
    struct line_reader reader;
    TRY(line_reader_init(&reader, &input));
    for (struct slice line; line_reader_next(&reader, &line); put_char(query, '\n'))
        put_bytes(query, line.at, slice_size(line));
    return line_reader_finish(&reader, "SQL", NULL);
}

static struct error *answer(sqlite3 *database, const relation_vec *relations, const char *query,
                            enum query_form form, struct output *out)
{
    TRY(database_attach(database, relations));
    size_t statements = 0;
    for (const char *rest = query; *rest;) {
        scoped(statement_close) sqlite3_stmt *statement = NULL;
        TRY(database_prepare(database, relations, query, &rest, &statement));
        if (statement)
            TRY(print_query(out, database, statement, form));
        statements += statement != NULL;
    }
    return statements ? NULL : error_status(error_new("the query is empty"), STATUS_USAGE);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct sql_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (settings.csv + settings.json + settings.schema > 1)
        return usage_error(call, error_new("choose one of --csv, --json and --schema"));
    if (settings.script && settings.schema)
        return usage_error(call, error_new("--schema runs no query"));
    autobuffer struct buffer text = {0};
    if (settings.script)
        TRY(read_script(settings.script, &text));
    else if (!settings.schema && !*call->words)
        return usage_error(call, error_new("give a query, such as 'SELECT count(*) FROM samples'"));
    else if (!settings.schema)
        put_text(&text, *call->words++);
    TRY(input_settings_add(&settings.input, call->words));
    const char *query = buffer_string(&text);

    scoped(recording_close) struct recording recording = {0};
    scoped(sql_tables_deinit) struct sql_tables tables = {.has_cmdlines = true};
    scoped(database_close) sqlite3 *database = NULL;
    TRY(database_open(&database));
    // Only `frames` has lines, and no query reads a table without naming it.
    struct sql_request request = {settings.max_stack, strcasestr(query, "frames") != NULL};
    TRY(load_sql_tables(&settings.input, call, request, &recording, &tables));
    warn_of_quality(call, &recording, true);

    struct output out;
    output_open_paged(&out);
    struct error *error = NULL;
    enum query_form form = settings.csv ? QUERY_CSV : settings.json ? QUERY_JSON : QUERY_TABLE;
    if (settings.schema)
        print_schema(&out, &tables.relations);
    else
        error = answer(database, &tables.relations, query, form, &out);
    return error_first(error, output_close(&out));
}

static const struct command sql = {
    .name = "sql",
    .group = GROUP_SHOW,
    .summary = "Ask any question of recordings, in SQL",
    .usage = "[OPTION]... QUERY [FILE]...\n"
             "[OPTION]... --schema [FILE]...",
    .description =
        "Runs QUERY in SQLite, on these tables. Times are in nanoseconds.\n"
        "  samples    id time pid tid comm cpu stack event period state function binary process\n"
        "  frames     stack depth function binary file line inlined kernel\n"
        "  stacks     stack folded\n"
        "  processes  process pid comm program cmdline cgroup first_time last_time host recording\n"
        "Each tracepoint has a table of its fields too, such as sched_switch.",
    .examples =
        "stethos sql 'SELECT function, count(*) n FROM samples GROUP BY 1 ORDER BY n DESC'\n"
        "stethos sql --csv 'SELECT fd, sum(count) FROM sys_enter_write GROUP BY fd'\n"
        "stethos sql --schema -i trace.data",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(sql);
