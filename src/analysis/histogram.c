#include "analysis/histogram.h"

#include "base/parallel.h"
#include "profile/named_frames.h"

// Stacks of frames become stacks of *steps*: sites, told apart only as far as the columns and the
// graphs do. That leaves far fewer distinct stacks to walk.
struct step_key {
    u32 code_key; // NO_ID for a step that is no row, such as [truncated]
    u32 label;
};

// The last path that reached a row, and its visit.
struct row_mark {
    u32 path, visit;
};

// A node on the way from the root to the current path's, and its row in that path's context.
struct level {
    u32 node, row;
};

struct histogram_builder {
    struct histogram *histogram;
    struct frames *frames;
    u32_vec table_by_measure, step_by_site, self_key_by_frame, key_by_node;
    VEC(struct step_key) steps;
    struct stacks of_steps;
    struct pairs step_index, row_index;
    VEC(struct row_mark) marks;
    VEC(struct level) levels;
    VEC(double) path_latencies; // if a column needs them
    u64_vec paths_in_kernel;
};

static void builder_deinit(struct histogram_builder *builder)
{
    vec_free(&builder->table_by_measure);
    vec_free(&builder->step_by_site);
    vec_free(&builder->self_key_by_frame);
    vec_free(&builder->key_by_node);
    vec_free(&builder->steps);
    pairs_deinit(&builder->step_index);
    pairs_deinit(&builder->row_index);
    vec_free(&builder->marks);
    vec_free(&builder->levels);
    vec_free(&builder->path_latencies);
    vec_free(&builder->paths_in_kernel);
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

static void make_tables(struct histogram_builder *builder)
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
                                    .has_stacks = event_has_stacks(measure->first) ||
                                                  options->branch_history});
        vec_last(&histogram->tables)->member_count++;
        vec_push(&builder->table_by_measure, histogram->tables.count - 1);
    }
    vec_each (table, &histogram->tables) {
        table->title = title_of(histogram, table);
        table->wholes = xcalloc(table->member_count, sizeof *table->wholes);
        table->latencies = xcalloc(table->member_count, sizeof *table->latencies);
    }
    for (size_t event = 0; event < histogram->profile->totals.count; event++) {
        const struct event_total *total = &histogram->profile->totals.items[event];
        u32 measure = histogram->measures.by_event.items[event];
        struct table *table = &histogram->tables.items[builder->table_by_measure.items[measure]];
        struct weight weight = options->relative ? total->selected : total->all;
        weight_add(&table->whole, weight);
        weight_add(&table->wholes[measure - table->first_measure], weight);
        // A relative one is added up from the paths.
        table->latencies[measure - table->first_measure] += options->relative ? 0 : total->latency;
    }
}

// ---- The forest

static u32 step_of(struct histogram_builder *builder, const struct named_frame *named)
{
    u32 *step = &builder->step_by_site.items[named->site_id];
    if (*step != NO_ID)
        return *step;
    struct histogram *histogram = builder->histogram;
    const struct frame *frame = named->frame;
    const struct site *site = named->site;
    bool is_row = histogram->options.children &&
                  frame != &builder->frames->list.items[histogram->profile->truncated];
    struct step_key key = {
        is_row ? histogram_keys_code_key(&histogram->histogram_keys, frame, site) : NO_ID,
        histogram->options.graphs ? histogram_keys_label(&histogram->histogram_keys, frame, site)
                                  : 0,
    };
    *step = pairs_intern(&builder->step_index, key.label, key.code_key, builder->steps.count);
    if (*step == builder->steps.count)
        vec_push(&builder->steps, key);
    return *step;
}

static inline u32 push_step(void *context, stack_id stack, const struct named_frame *named)
{
    struct histogram_builder *builder = context;
    u32 step = step_of(builder, named);
    // As in perf, an unknown frame is shown by its address, so none is blank. The facts of
    // branches are found by their depth.
    return named->site->function == NO_ID || builder->histogram->options.branch_history
               ? stacks_push(&builder->of_steps, stack, step)
               : push_named_frame(&builder->of_steps, stack, step, named);
}

// Lays the stacks out in preorder. Returns each one's node, for the caller to free.
static u32 *lay_out_forest(struct histogram_builder *builder, const struct stacks *stacks)
{
    const struct stack_node *nodes = stacks->nodes.items;
    u32 count = stacks->nodes.count, next_root = 0;
    u32 *places = xcalloc(count, sizeof *places); // at first, how many descendants each has
    for (u32 id = count; id-- > 0;)
        if (nodes[id].caller != EMPTY_STACK)
            places[nodes[id].caller] += places[id] + 1;
    vec_extend(&builder->histogram->forest, count, 0);
    vec_extend(&builder->key_by_node, count, 0);
    struct forest_node *forest = builder->histogram->forest.items;
    for (u32 id = 0; id < count; id++) {
        // A node's end starts right after it, and moves on as its children are placed.
        u32 parent = nodes[id].caller == EMPTY_STACK ? NO_ID : places[nodes[id].caller];
        u32 *next = parent == NO_ID ? &next_root : &forest[parent].end, place = *next;
        *next += places[id] + 1;
        places[id] = place;
        struct step_key step = builder->steps.items[nodes[id].top];
        forest[place] = (struct forest_node){step.label, parent, place + 1};
        builder->key_by_node.items[place] = step.code_key;
    }
    return places;
}

// Returns the node for each of the profile's stacks, for the caller to free.
static u32 *grow_forest(struct histogram_builder *builder)
{
    const struct stacks *of_frames = &builder->histogram->profile->stacks;
    u32 *translated = xcalloc(of_frames->nodes.count, sizeof *translated);
    translate_stacks(builder->frames, of_frames, push_step, builder, translated);
    stacks_close(&builder->of_steps);
    pairs_deinit(&builder->step_index);
    autofree u32 *places = lay_out_forest(builder, &builder->of_steps);
    stacks_deinit(&builder->of_steps);
    for (size_t id = 0; id < of_frames->nodes.count; id++)
        translated[id] = places[translated[id]];
    return translated;
}

// ---- Paths

// A sample belongs to the real function, at the innermost line.
static u32 self_key_of(struct histogram_builder *builder, u32 id)
{
    u32 *key = &builder->self_key_by_frame.items[id];
    if (*key == NO_ID) {
        const struct frame *frame = &builder->frames->list.items[id];
        const struct site *sites = frame_sites(builder->frames, frame);
        struct site site = {sites[frame->site_count - 1].function, sites->line, sites->file};
        *key = histogram_keys_code_key(&builder->histogram->histogram_keys, frame, &site);
    }
    return *key;
}

static u32 node_of(const u32 *node_by_stack, const struct tally *tally)
{
    return tally->stack == EMPTY_STACK ? NO_ID : node_by_stack[tally->stack];
}

// The tallies in order of their nodes, by counting. For the caller to free.
static u32 *order_tallies(const struct histogram *histogram, const u32 *node_by_stack)
{
    const struct profile *profile = histogram->profile;
    autofree u32 *starts = xcalloc(histogram->forest.count + 2, sizeof *starts);
    vec_each (tally, &profile->tallies)
        starts[node_of(node_by_stack, tally) + 2]++; // NO_ID wraps round, and comes first
    for (size_t i = 1; i < histogram->forest.count + 2; i++)
        starts[i] += starts[i - 1];
    u32 *order = xcalloc(profile->tallies.count, sizeof *order);
    vec_each (tally, &profile->tallies)
        order[starts[node_of(node_by_stack, tally) + 1]++] = tally - profile->tallies.items;
    return order;
}

static void gather_paths(struct histogram_builder *builder)
{
    struct histogram *histogram = builder->histogram;
    const struct profile *profile = histogram->profile;
    autofree u32 *node_by_stack = grow_forest(builder);
    autofree u32 *order = order_tallies(histogram, node_by_stack);
    autovec u32_vec context_keys = {0};
    vec_extend(&context_keys, profile->contexts.entries.count, 0xff);
    for (size_t i = 0; i < profile->tallies.count; i++) {
        const struct tally *tally = &profile->tallies.items[order[i]];
        const struct context *context = profile_context(profile, tally->context);
        u32 measure = histogram->measures.by_event.items[context->event];
        u32 *context_key = &context_keys.items[tally->context];
        if (*context_key == NO_ID)
            *context_key = histogram_keys_context_key(&histogram->histogram_keys, context,
                                                      builder->table_by_measure.items[measure]);
        struct forest_path path = {node_of(node_by_stack, tally), *context_key,
                                   self_key_of(builder, tally->frame), measure};
        if (i == 0 ||
            memcmp(vec_last(&histogram->paths), &path, offsetof(struct forest_path, weight)) != 0)
            vec_push(&histogram->paths, path);
        weight_add(&vec_last(&histogram->paths)->weight, tally->weight);
        if (unlikely(histogram->options.branch_history)) {
            vec_push(&histogram->path_tallies, order[i]);
            vec_extend(&histogram->path_ends, histogram->paths.count, 0);
            *vec_last(&histogram->path_ends) = histogram->path_tallies.count;
        }
        if (unlikely(histogram->options.columns->needs_modes) &&
            image_is_in_kernel(profile->frames->list.items[tally->frame].image)) {
            vec_extend(&builder->paths_in_kernel, histogram->paths.count, 0);
            *vec_last(&builder->paths_in_kernel) += tally->weight.period;
        }
        if (unlikely(context->parallelism)) {
            vec_extend(&builder->path_latencies, histogram->paths.count, 0);
            *vec_last(&builder->path_latencies) +=
                (double)tally->weight.period / context->parallelism;
        }
    }
}

// ---- Rows

static u32 row_of(struct histogram_builder *builder, const struct forest_path *path, u32 code_key)
{
    struct histogram *histogram = builder->histogram;
    u32 id = pairs_intern(&builder->row_index, code_key, path->context_key, histogram->rows.count);
    if (id == histogram->rows.count) {
        u32 table = builder->table_by_measure.items[path->measure];
        vec_push(&histogram->rows, (struct row){path->context_key, code_key,
                                                histogram->shares.count, .table = table});
        vec_push(&builder->marks, (struct row_mark){NO_ID});
        vec_extend(&histogram->shares,
                   histogram->shares.count + histogram->tables.items[table].member_count, 0);
    }
    return id;
}

// Makes `levels` those of a path. Neighbours in preorder share most of theirs.
static void descend(struct histogram_builder *builder, u32 index)
{
    const struct forest_node *forest = builder->histogram->forest.items;
    const struct forest_path *path = &builder->histogram->paths.items[index];
    __auto_type levels = &builder->levels;
    if (index == 0 || path[-1].context_key != path->context_key || path->node == NO_ID)
        levels->count = 0;
    while (levels->count && forest[vec_last(levels)->node].end <= path->node)
        levels->count--;
    size_t shared = levels->count;
    u32 known = shared ? vec_last(levels)->node : NO_ID;
    for (u32 node = path->node; node != known; node = forest[node].parent)
        vec_push(levels, (struct level){0});
    u32 node = path->node;
    for (size_t at = levels->count; at-- > shared; node = forest[node].parent) {
        u32 key = builder->key_by_node.items[node];
        levels->items[at] = (struct level){node, key == NO_ID ? NO_ID : row_of(builder, path, key)};
    }
}

static u32 member_of(const struct histogram_builder *builder, const struct forest_path *path)
{
    u32 table = builder->table_by_measure.items[path->measure];
    return path->measure - builder->histogram->tables.items[table].first_measure;
}

static void add_self_latency(struct histogram_builder *builder, u32 index)
{
    struct histogram *histogram = builder->histogram;
    const struct forest_path *path = &histogram->paths.items[index];
    u32 member = member_of(builder, path), self = row_of(builder, path, path->self_key);
    double latency = builder->path_latencies.items[index];
    vec_extend(&histogram->latencies, histogram->shares.count, 0);
    const struct row *row = &histogram->rows.items[self];
    histogram->latencies.items[row->first_share + member].self += latency;
    histogram->tables.items[row->table].latencies[member] +=
        histogram->options.relative ? latency : 0;
}

static void weigh_path(struct histogram_builder *builder, u32 index)
{
    struct histogram *histogram = builder->histogram;
    const struct forest_path *path = &histogram->paths.items[index];
    u32 member = member_of(builder, path), self = row_of(builder, path, path->self_key);
    descend(builder, index);
    if (unlikely(index < builder->paths_in_kernel.count)) {
        vec_extend(&histogram->in_kernel, histogram->shares.count, 0);
        histogram->in_kernel.items[histogram->rows.items[self].first_share + member] +=
            builder->paths_in_kernel.items[index];
    }
    bool has_latency = index < builder->path_latencies.count;
    if (unlikely(has_latency))
        add_self_latency(builder, index);
    weight_add(&histogram->shares.items[histogram->rows.items[self].first_share + member].self,
               path->weight);
    for (size_t at = 0; at <= builder->levels.count; at++) {
        u32 id = at ? builder->levels.items[at - 1].row : self;
        if (id == NO_ID || builder->marks.items[id].path == index)
            continue;
        builder->marks.items[id].path = index;
        struct row *row = &histogram->rows.items[id];
        weight_add(&histogram->shares.items[row->first_share + member].total, path->weight);
        if (unlikely(has_latency))
            histogram->latencies.items[row->first_share + member].total +=
                builder->path_latencies.items[index];
        row->visit_count += member == 0;
        u32 depth = builder->levels.count - (at ? at - 1 : 0);
        row->depth = MAX(row->depth, depth);
    }
}

static struct visit *visit_of(struct histogram_builder *builder, u32 index, u32 id, u32 outermost)
{
    struct histogram *histogram = builder->histogram;
    struct row *row = &histogram->rows.items[id];
    struct row_mark *mark = &builder->marks.items[id];
    const struct forest_path *path = &histogram->paths.items[index];
    if (row->first_visit == NO_ID)
        return NULL;
    if (mark->path != index) {
        *mark = (struct row_mark){index, row->first_visit + row->visit_count++};
        histogram->visits.items[mark->visit] =
            (struct visit){outermost, path->node, path->node, index};
    }
    return &histogram->visits.items[mark->visit];
}

// The row that a sample was taken in shows its whole stack; the others, the part from them on.
static void note_visits(struct histogram_builder *builder, u32 index)
{
    const struct forest_path *path = &builder->histogram->paths.items[index];
    descend(builder, index);
    if (path->node == NO_ID || member_of(builder, path) != 0)
        return;
    u32 self = row_of(builder, path, path->self_key);
    visit_of(builder, index, self, builder->levels.items->node);
    vec_each (level, &builder->levels) {
        struct visit *visit = level->row == NO_ID || level->row == self
                                  ? NULL
                                  : visit_of(builder, index, level->row, level->node);
        if (visit)
            visit->innermost = level->node;
    }
}

// Only the rows heavy enough to show a graph keep their visits.
static void gather_visits(struct histogram_builder *builder)
{
    struct histogram *histogram = builder->histogram;
    size_t count = 0;
    vec_each (row, &histogram->rows) {
        double least = (double)histogram->tables.items[row->table].wholes->period *
                       histogram->options.least / 100;
        bool shown = (double)row_period(histogram, row) + 1 >= least;
        row->first_visit = shown ? count : NO_ID;
        count += shown ? row->visit_count : 0;
        row->visit_count = 0;
        builder->marks.items[row - histogram->rows.items].path = NO_ID;
    }
    vec_reserve(&histogram->visits, count);
    for (u32 index = 0; index < histogram->paths.count; index++)
        note_visits(builder, index);
}

// Neither job writes what the other reads.
static void finish_rows(void *context, size_t job)
{
    struct histogram_builder *builder = context;
    if (job == 0)
        histogram_rank(builder->histogram);
    else
        gather_visits(builder);
}

static void make_rows(struct histogram *histogram)
{
    struct frames *frames = histogram->profile->frames;
    scoped(builder_deinit) struct histogram_builder builder = {histogram, frames};
    vec_extend(&builder.step_by_site, frames->sites.count, 0xff);
    vec_extend(&builder.self_key_by_frame, frames->list.count, 0xff);
    make_tables(&builder);
    gather_paths(&builder);
    histogram_keys_close(&histogram->histogram_keys);
    for (u32 index = 0; index < histogram->paths.count; index++)
        weigh_path(&builder, index);
    parallel_for(histogram->options.graphs ? 2 : 1, finish_rows, &builder);
}

void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct histogram_options *options)
{
    *histogram = (struct histogram){
        .options = *options,
        .profile = profile,
        .ranks_by_latency = columns_rank_by_latency(options->columns),
        .histogram_keys = {profile->frames, options->columns, options->labels, options->full_paths},
    };
    measures_init(&histogram->measures, profile->header, options->split_events);
    make_rows(histogram);
}

void histogram_call_tree(const struct histogram *histogram, const struct row *row,
                         const struct call_tree_options *options, struct call_tree *tree)
{
    u32 count = histogram->options.graphs ? row->visit_count : 0;
    call_tree_build(tree, histogram->forest.items, histogram->paths.items,
                    count ? histogram->visits.items + row->first_visit : NULL, count, options);
}

void histogram_deinit(struct histogram *histogram)
{
    vec_each (table, &histogram->tables) {
        free(table->title);
        free(table->wholes);
        free(table->latencies);
        vec_free(&table->rows);
        vec_free(&table->sweep);
    }
    vec_free(&histogram->tables);
    vec_free(&histogram->rows);
    vec_free(&histogram->shares);
    vec_free(&histogram->in_kernel);
    vec_free(&histogram->latencies);
    vec_free(&histogram->forest);
    vec_free(&histogram->visits);
    vec_free(&histogram->paths);
    vec_free(&histogram->path_tallies);
    vec_free(&histogram->path_ends);
    measures_deinit(&histogram->measures);
    histogram_keys_deinit(&histogram->histogram_keys);
}
