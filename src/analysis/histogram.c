#include "analysis/histogram.h"

enum {
    COLUMNS_MOST = 64
};

// Stacks of frames become stacks of *steps*: sites, told apart only as far as the columns and the
// graphs do. That leaves far fewer distinct stacks to walk.
struct step_key {
    u32 code_key; // NO_ID for a step that is no row, such as [truncated]
    u32 label;
};

struct path {
    u32 context_key, self_key, stack;
    u32 table, member;
    struct weight weight;
};

struct row_mark {
    u32 path, visit; // the last path that reached the row, and its visit
};

struct builder {
    struct histogram *histogram;
    struct frames *frames;
    struct buffer text;
    u32_vec table_by_measure, context_keys, step_by_site, self_key_by_frame;
    VEC(struct step_key) steps;
    struct map step_index, row_index;
    struct stacks stacks;
    VEC(struct path) paths;
    VEC(struct row_mark) marks;
    u32_vec chain;
};

static void builder_deinit(struct builder *builder)
{
    buffer_free(&builder->text);
    vec_free(&builder->table_by_measure);
    vec_free(&builder->context_keys);
    vec_free(&builder->step_by_site);
    vec_free(&builder->self_key_by_frame);
    vec_free(&builder->steps);
    map_deinit(&builder->step_index);
    map_deinit(&builder->row_index);
    stacks_deinit(&builder->stacks);
    vec_free(&builder->paths);
    vec_free(&builder->marks);
    vec_free(&builder->chain);
}

// ---- Tables

static char *title_of(const struct histogram *histogram, const struct table *table)
{
    const struct measure *members = histogram->measures.list.items + table->first_measure;
    if (table->member_count == 1)
        return xstrdup(members->name);
    struct buffer title = {0};
    if (!histogram->options.join_all)
        put_format(&title, "%s { ", members->first->group_name ?: "anon group");
    for (u32 i = 0; i < table->member_count; i++)
        put_format(&title, "%s%s", i ? ", " : "", members[i].name);
    put_text(&title, histogram->options.join_all ? "" : " }");
    return buffer_take(&title);
}

static void make_tables(struct builder *builder)
{
    struct histogram *histogram = builder->histogram;
    const struct histogram_options *options = &histogram->options;
    vec_each (measure, &histogram->measures.list) {
        u32 id = measure - histogram->measures.list.items;
        bool follows =
            id && (options->join_all ||
                   (options->join_groups && measure->first->leader == measure[-1].first->leader));
        if (!follows)
            vec_push(&histogram->tables,
                     (struct table){.first_measure = id,
                                    .has_stacks = event_has_stacks(measure->first)});
        vec_last(&histogram->tables)->member_count++;
        vec_push(&builder->table_by_measure, histogram->tables.count - 1);
    }
    vec_each (table, &histogram->tables) {
        table->title = title_of(histogram, table);
        table->wholes = xcalloc(table->member_count, sizeof *table->wholes);
    }
    for (size_t event = 0; event < histogram->profile->totals.count; event++) {
        const struct event_total *total = &histogram->profile->totals.items[event];
        u32 measure = histogram->measures.by_event.items[event];
        struct table *table = &histogram->tables.items[builder->table_by_measure.items[measure]];
        struct weight weight = options->relative ? total->selected : total->all;
        weight_add(&table->whole, weight);
        weight_add(&table->wholes[measure - table->first_measure], weight);
    }
}

// ---- Keys

// A key is a cell for each column, of which those of other kinds are empty, and then a table.
static u32 make_key(struct builder *builder, enum column_kind kind, struct subject subject,
                    u32 table)
{
    struct histogram *histogram = builder->histogram;
    const struct columns *columns = histogram->options.columns;
    struct cell cells[COLUMNS_MOST + 1];
    subject.frames = builder->frames;
    subject.full_paths = histogram->options.full_paths;
    for (size_t i = 0; i < columns->list.count; i++) {
        const struct column *column = &columns->list.items[i];
        cells[i] = (struct cell){0};
        if (column->type->kind != kind ||
            (column->is_field && !subject.context->fields[column->field]))
            continue;
        subject.field = column->field;
        builder->text.size = 0;
        cells[i].identity = column->type->describe(&builder->text, &subject);
        cells[i].text = intern_text(&histogram->texts, buffer_string(&builder->text));
    }
    cells[columns->list.count] = (struct cell){.identity = table};
    return intern_bytes(&histogram->keys, cells, (columns->list.count + 1) * sizeof *cells);
}

struct cell histogram_cell(const struct histogram *histogram, const struct row *row, size_t column)
{
    bool of_code = histogram->options.columns->list.items[column].type->kind == COLUMN_OF_CODE;
    const void *cells = interned(&histogram->keys, of_code ? row->code_key : row->context_key);
    return ((const struct cell *)cells)[column];
}

static u32 make_label(struct builder *builder, struct subject subject)
{
    struct histogram *histogram = builder->histogram;
    struct buffer *text = &builder->text;
    subject.frames = builder->frames;
    subject.full_paths = histogram->options.full_paths;
    text->size = 0;
    if (!put_function_name(text, &subject)) {
        put_format(text, "%#" PRIx64, subject.frame->offset);
    } else if (histogram->options.labels != LABEL_FUNCTION) {
        bool inlined = ends_with(buffer_string(text), " (inlined)");
        text->size -= inlined ? strlen(" (inlined)") : 0;
        const struct function *real = frame_function(builder->frames, subject.frame);
        put_char(text, ' ');
        if (subject.site->file || !real)
            put_source_line(text, &subject);
        else
            put_format(text, "+%" PRIu64, subject.frame->offset - real->symbol.start);
        put_text(text, inlined ? " (inlined)" : "");
    }
    // What follows the NUL is never shown, but keeps addresses apart.
    if (histogram->options.labels == LABEL_ADDRESS) {
        put_char(text, '\0');
        put_u64(text, subject.frame->offset);
    }
    return intern_bytes(&histogram->labels, text->data, text->size);
}

static u32 step_of(struct builder *builder, const struct frame *frame, u32 site)
{
    u32 *step = &builder->step_by_site.items[site];
    if (*step != NO_ID)
        return *step;
    const struct histogram *histogram = builder->histogram;
    struct subject subject = {.frame = frame, .site = &builder->frames->sites.items[site]};
    bool is_row = frame != &builder->frames->list.items[histogram->profile->truncated];
    struct step_key key = {
        is_row ? make_key(builder, COLUMN_OF_CODE, subject, 0) : NO_ID,
        histogram->options.graphs ? make_label(builder, subject) : 0,
    };
    *step =
        map_intern(&builder->step_index, pair_key(key.code_key, key.label), builder->steps.count);
    if (*step == builder->steps.count)
        vec_push(&builder->steps, key);
    return *step;
}

// A sample belongs to the real function, at the innermost line.
static u32 self_key_of(struct builder *builder, u32 id)
{
    u32 *key = &builder->self_key_by_frame.items[id];
    if (*key == NO_ID) {
        const struct frame *frame = &builder->frames->list.items[id];
        const struct site *sites = frame_sites(builder->frames, frame);
        struct site site = {sites[frame->site_count - 1].function, sites->line, sites->file};
        *key =
            make_key(builder, COLUMN_OF_CODE, (struct subject){.frame = frame, .site = &site}, 0);
    }
    return *key;
}

// ---- Paths

// For each stack of frames, its stack of steps. For the caller to free.
static u32 *translate_stacks(struct builder *builder)
{
    const struct stacks *stacks = &builder->histogram->profile->stacks;
    u32 *translated = xcalloc(stacks->nodes.count, sizeof *translated);
    vec_each (node, &stacks->nodes) {
        const struct frame *frame = &builder->frames->list.items[node->top];
        const struct function *function = frame_function(builder->frames, frame);
        u32 stack = node->caller == EMPTY_STACK ? EMPTY_STACK : translated[node->caller];
        for (u32 i = frame->site_count; i-- > 0;) {
            u32 step = step_of(builder, frame, frame->first_site + i);
            bool repeats_hidden_kernel = image_is_in_kernel(frame->image) && function &&
                                         function->symbol.nameless && stack != EMPTY_STACK &&
                                         builder->stacks.nodes.items[stack].top == step;
            if (!repeats_hidden_kernel)
                stack = stacks_push(&builder->stacks, stack, step);
        }
        translated[node - stacks->nodes.items] = stack;
    }
    return translated;
}

static void gather_paths(struct builder *builder)
{
    struct histogram *histogram = builder->histogram;
    const struct profile *profile = histogram->profile;
    autofree u32 *translated = translate_stacks(builder);
    scoped(interner_deinit) struct interner distinct = {0};
    vec_each (tally, &profile->tallies) {
        const struct context *context = profile_context(profile, tally->context);
        u32 measure = histogram->measures.by_event.items[context->event];
        u32 table = builder->table_by_measure.items[measure];
        u32 *context_key = &builder->context_keys.items[tally->context];
        if (*context_key == NO_ID)
            *context_key =
                make_key(builder, COLUMN_OF_CONTEXT, (struct subject){.context = context}, table);
        struct path path = {
            .context_key = *context_key,
            .self_key = self_key_of(builder, tally->frame),
            .stack = tally->stack == EMPTY_STACK ? EMPTY_STACK : translated[tally->stack],
            .table = table,
            .member = measure - histogram->tables.items[table].first_measure,
        };
        u32 id = intern_bytes(&distinct, &path, offsetof(struct path, member) + sizeof path.member);
        if (id == builder->paths.count)
            vec_push(&builder->paths, path);
        weight_add(&builder->paths.items[id].weight, tally->weight);
    }
}

// ---- Rows

static u32 row_of(struct builder *builder, const struct path *path, u32 code_key)
{
    struct histogram *histogram = builder->histogram;
    u32 id = map_intern(&builder->row_index, pair_key(path->context_key, code_key),
                        histogram->rows.count);
    if (id == histogram->rows.count) {
        vec_push(&histogram->rows, (struct row){path->context_key, code_key,
                                                histogram->shares.count, .table = path->table});
        vec_push(&builder->marks, (struct row_mark){NO_ID});
        vec_extend(&histogram->shares,
                   histogram->shares.count + histogram->tables.items[path->table].member_count, 0);
    }
    return id;
}

// Calls `reach` for the row that a path's sample was taken in, and then for each other row on its
// stack, from the root, as often as it is there. Leaves the steps in `chain`, top first.
static inline void follow(struct builder *builder, u32 index,
                          void (*reach)(struct builder *, u32 path, u32 row, u32 position))
{
    const struct path *path = &builder->paths.items[index];
    builder->chain.count = 0;
    stacks_list(&builder->stacks, path->stack, &builder->chain);
    reach(builder, index, row_of(builder, path, path->self_key), NO_ID);
    for (u32 at = 0; builder->histogram->options.children && at < builder->chain.count; at++) {
        u32 key =
            builder->steps.items[builder->chain.items[builder->chain.count - 1 - at]].code_key;
        if (key != NO_ID && key != path->self_key)
            reach(builder, index, row_of(builder, path, key), at);
    }
}

static void weigh(struct builder *builder, u32 index, u32 id, u32 position)
{
    struct row *row = &builder->histogram->rows.items[id];
    const struct path *path = &builder->paths.items[index];
    struct share *share = &builder->histogram->shares.items[row->first_share + path->member];
    if (builder->marks.items[id].path == index)
        return;
    builder->marks.items[id].path = index;
    if (position == NO_ID)
        weight_add(&share->self, path->weight);
    weight_add(&share->total, path->weight);
    row->visit_count += path->member == 0;
    u32 depth = builder->chain.count - (position == NO_ID ? 0 : position);
    row->depth = MAX(row->depth, depth);
}

static void note_visit(struct builder *builder, u32 index, u32 id, u32 position)
{
    struct histogram *histogram = builder->histogram;
    struct row *row = &histogram->rows.items[id];
    struct row_mark *mark = &builder->marks.items[id];
    if (row->first_visit == NO_ID)
        return;
    u32 length = builder->chain.count;
    if (mark->path != index) {
        *mark = (struct row_mark){index, row->first_visit + row->visit_count++};
        histogram->visits.items[mark->visit] =
            (struct visit){histogram->chains.count, length, position == NO_ID ? 0 : position,
                           .weight = builder->paths.items[index].weight};
    }
    histogram->visits.items[mark->visit].innermost = position == NO_ID ? length - 1 : position;
}

// Only the rows heavy enough to show a graph keep their visits.
static void gather_visits(struct builder *builder)
{
    struct histogram *histogram = builder->histogram;
    size_t count = 0;
    vec_each (row, &histogram->rows) {
        u64 whole = histogram->tables.items[row->table].wholes->period;
        bool shown = (double)row_period(histogram, row) + 1 >=
                     (double)whole * histogram->options.least / 100;
        row->first_visit = shown ? count : NO_ID;
        count += shown ? row->visit_count : 0;
        row->visit_count = 0;
        builder->marks.items[row - histogram->rows.items].path = NO_ID;
    }
    vec_extend(&histogram->visits, count, 0);
    for (u32 index = 0; index < builder->paths.count; index++) {
        const struct path *path = &builder->paths.items[index];
        if (path->member || path->stack == EMPTY_STACK)
            continue;
        follow(builder, index, note_visit);
        while (builder->chain.count)
            vec_push(&histogram->chains, builder->steps.items[vec_pop(&builder->chain)].label);
    }
}

static int compare_cells(const struct histogram *histogram, const struct row *a,
                         const struct row *b)
{
    int order = 0;
    for (size_t i = 0; !order && i < histogram->options.columns->list.count; i++) {
        const struct column_type *type = histogram->options.columns->list.items[i].type;
        struct cell x = histogram_cell(histogram, a, i), y = histogram_cell(histogram, b, i);
        size_t skipped = type->has_level ? strlen("[.] ") : 0;
        if (x.text && y.text && !type->is_number)
            order = strcmp(x.text + skipped, y.text + skipped);
        order = order ?: COMPARE(x.identity, y.identity);
    }
    return order;
}

// Of rows with the same total, a caller comes before what it calls.
static int compare_rows(const void *left, const void *right, void *context)
{
    const struct histogram *histogram = context;
    const struct row *a = *(const struct row *const *)left, *b = *(const struct row *const *)right;
    const struct share *x = row_shares(histogram, a), *y = row_shares(histogram, b);
    u32 members = histogram->tables.items[a->table].member_count;
    int order = 0;
    for (u32 i = 0; histogram->options.children && !order && i < members; i++)
        order = COMPARE(y[i].total.period, x[i].total.period);
    if (histogram->options.children && histogram->options.graphs)
        order = order ?: COMPARE(b->depth, a->depth);
    for (u32 i = 0; !order && i < members; i++)
        order = COMPARE(y[i].self.period, x[i].self.period);
    return order ?: compare_cells(histogram, a, b);
}

void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct histogram_options *options)
{
    *histogram = (struct histogram){.options = *options, .profile = profile};
    measures_init(&histogram->measures, profile->recording->stream.header, options->split_events);
    scoped(builder_deinit) struct builder builder = {histogram, profile->frames};
    vec_extend(&builder.context_keys, profile->contexts.entries.count, 0xff);
    vec_extend(&builder.step_by_site, profile->frames->sites.count, 0xff);
    vec_extend(&builder.self_key_by_frame, profile->frames->list.count, 0xff);
    make_tables(&builder);
    gather_paths(&builder);
    for (u32 index = 0; index < builder.paths.count; index++)
        follow(&builder, index, weigh);
    if (options->graphs)
        gather_visits(&builder);
    vec_each (row, &histogram->rows)
        vec_push(&histogram->tables.items[row->table].rows, row);
    vec_each (table, &histogram->tables)
        vec_sort_with(&table->rows, compare_rows, histogram);
}

void histogram_call_tree(const struct histogram *histogram, const struct row *row,
                         const struct call_tree_options *options, struct call_tree *tree)
{
    tree->cursors.count = 0;
    for (u32 i = 0; histogram->options.graphs && i < row->visit_count; i++) {
        const struct visit *visit = &histogram->visits.items[row->first_visit + i];
        const u32 *chain = histogram->chains.items + visit->chain;
        if (options->callers_first)
            vec_push(&tree->cursors,
                     (struct cursor){chain + visit->outermost, visit->length - visit->outermost,
                                     .weight = visit->weight});
        else
            vec_push(&tree->cursors, (struct cursor){chain + visit->innermost, visit->innermost + 1,
                                                     .weight = visit->weight});
    }
    call_tree_build(tree, options);
}

void histogram_deinit(struct histogram *histogram)
{
    vec_each (table, &histogram->tables) {
        free(table->title);
        free(table->wholes);
        vec_free(&table->rows);
    }
    vec_free(&histogram->tables);
    vec_free(&histogram->rows);
    vec_free(&histogram->shares);
    vec_free(&histogram->chains);
    vec_free(&histogram->visits);
    measures_deinit(&histogram->measures);
    interner_deinit(&histogram->texts);
    interner_deinit(&histogram->keys);
    interner_deinit(&histogram->labels);
}
