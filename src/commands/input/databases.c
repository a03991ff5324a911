#include "commands/input/databases.h"

#include "analysis/sql/sqlite.h"

struct error *load_sql_tables(struct input_settings *input, struct invocation *call,
                              struct sql_request wanted, struct recording *first,
                              struct sql_tables *tables)
{
    TRY(input_settings_open(input, call, true, first));
    first->stream.frames.detail.lines = wanted.lines;
    struct profile_request request = sql_tables_request(tables);
    request.max_stack = wanted.max_stack;
    request.filter = &input->filter;
    TRY(input_settings_load(input, call, first, &tables->profile, &request));
    if (tables->profile.tallies.count == 0) {
        warn_of_quality(call, first, true);
        return no_samples(first);
    }
    sql_tables_finish(tables);
    return NULL;
}

struct error *export_sqlite(struct input_settings *input, struct invocation *call, u64 max_stack,
                            struct recording *first, struct output *out)
{
    scoped(sql_tables_deinit) struct sql_tables tables = {
        .has_cmdlines = shape_find(&input->filter.shape, SHAPE_LABEL_CMDLINE) != NULL};
    scoped(database_close) sqlite3 *database = NULL;
    TRY(database_open(&database));
    TRY(load_sql_tables(input, call, (struct sql_request){max_stack, true}, first, &tables));
    TRY(database_store(database, &tables.relations));
    sqlite3_int64 size;
    void *image = sqlite.sqlite3_serialize(database, "main", &size, 0);
    if (!image)
        return error_remedy(error_new("the database would be over 2 GB, or does not fit in memory"),
                            "Export a part with --time or --pid, or query it with 'stethos sql'.");
    output_write(out, image, size);
    sqlite.sqlite3_free(image);
    return NULL;
}
