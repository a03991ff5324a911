// Which rows a listing has, and what its keys do.
#include "views/tui/listing_state.h"

enum {
    GAP_FILLED_MAX = 20 // lines without code that the source alone shows between two with
};

static struct listing *listing_of(struct view *view)
{
    return (struct listing *)view;
}

const struct instruction *listing_instruction(const struct listing *listing, size_t row)
{
    if (row >= listing->rows.count || listing->rows.items[row].row.kind != ROW_INSTRUCTION)
        return NULL;
    return &listing->annotation.instructions.items[listing->rows.items[row].row.index];
}

// Among instructions a line has no weight, since it may come several times.
struct weight listing_weight(const struct listing *listing, size_t row)
{
    const struct shown_row *shown = &listing->rows.items[row];
    if (shown->row.kind == ROW_INSTRUCTION)
        return listing_instruction(listing, row)->weight;
    bool counts = listing->style.source_only && shown->row.kind == ROW_LINE && !shown->number;
    return counts ? listing->annotation.lines.items[shown->row.index].weight : (struct weight){0};
}

// ---- Rows

// The function's own file comes first.
static int in_source_order(const void *left, const void *right, void *context)
{
    const struct annotated_line *lines = context;
    const struct annotated_line *a = &lines[*(const u32 *)left], *b = &lines[*(const u32 *)right];
    return COMPARE(streq(b->file_name, lines->file_name), streq(a->file_name, lines->file_name))
               ?: strcmp(a->file_name, b->file_name) ?: COMPARE(a->number, b->number);
}

static void list_source(struct listing *listing)
{
    struct annotated_line *lines = listing->annotation.lines.items;
    autovec u32_vec order = {0};
    while (order.count < listing->annotation.lines.count)
        vec_push(&order, order.count);
    vec_sort_with(&order, in_source_order, lines);
    const struct annotated_line *previous = NULL;
    vec_each (index, &order) {
        const struct annotated_line *line = &lines[*index];
        if (!previous || !streq(previous->file_name, line->file_name) ||
            line->number - previous->number > GAP_FILLED_MAX)
            vec_push(&listing->rows, (struct shown_row){{ROW_ORIGIN, *index}});
        else
            for (u32 number = previous->number + 1; line->text && number < line->number; number++)
                vec_push(&listing->rows, (struct shown_row){{ROW_LINE, *index}, number});
        vec_push(&listing->rows, (struct shown_row){{ROW_LINE, *index}});
        previous = line;
    }
}

static int hottest_first(const void *left, const void *right, void *listing)
{
    u32 a = *(const u32 *)left, b = *(const u32 *)right;
    return COMPARE(listing_weight(listing, b).period, listing_weight(listing, a).period)
               ?: COMPARE(a, b);
}

static void list_rows(struct listing *listing)
{
    const struct annotation *annotation = &listing->annotation;
    listing->style.source_only =
        annotation->lines.count && (listing->style.source_only || !annotation->instructions.count);
    listing->rows.count = listing->row_by_instruction.count = listing->hottest.count = 0;
    if (listing->style.source_only)
        list_source(listing);
    vec_each (row, &annotation->rows) {
        if (listing->style.source_only || (row->kind != ROW_INSTRUCTION && !listing->style.source))
            continue;
        if (row->kind == ROW_INSTRUCTION)
            vec_push(&listing->row_by_instruction, listing->rows.count);
        vec_push(&listing->rows, (struct shown_row){*row});
    }
    for (u32 row = 0; row < listing->rows.count; row++)
        if (listing_weight(listing, row).samples)
            vec_push(&listing->hottest, row);
    vec_sort_with(&listing->hottest, hottest_first, listing);
    scroll_settle(&listing->scroll, listing->rows.count, listing_page(listing));
}

static void refresh(struct view *view)
{
    struct listing *listing = listing_of(view);
    scoped(hotspots_deinit) struct hotspots hotspots;
    const struct hot_function *hot =
        hotspots_build_one(&hotspots, listing->profile, listing->function, listing->event);
    listing->event_name =
        listing->event_name ?: xstrdup(hotspots.measures.list.items[hot->measure].name);
    annotation_deinit(&listing->annotation);
    annotation_build(&listing->annotation, listing->source->annotator, hot);
    list_rows(listing);
}

// ---- Moving

static void go_to(struct listing *listing, size_t row)
{
    int page = listing_page(listing);
    listing->scroll.cursor = row;
    if (listing->scroll.cursor < listing->scroll.top ||
        listing->scroll.cursor >= listing->scroll.top + page)
        listing->scroll.top = listing->scroll.cursor - page / 2;
    scroll_settle(&listing->scroll, listing->rows.count, page);
}

static void move(struct view *view, int key)
{
    struct listing *listing = listing_of(view);
    i64 lines = lines_moved(key, listing_page(listing));
    listing->scroll.cursor += lines;
    listing->scroll.top += labs(lines) > 1 ? lines : 0;
    scroll_settle(&listing->scroll, listing->rows.count, listing_page(listing));
}

static void shift(struct view *view, int key)
{
    listing_of(view)->shift = shifted(listing_of(view)->shift, key);
}

static void go_to_hot(struct view *view, int key)
{
    struct listing *listing = listing_of(view);
    size_t count = listing->hottest.count, rank = 0;
    if (!count) {
        ui_say(view->ui, "No sample fell here");
        return;
    }
    while (rank < count && listing->hottest.items[rank] != listing->scroll.cursor)
        rank++;
    rank = key == 'H' || rank == count ? 0 : (rank + (key == K_TAB ? 1 : count - 1)) % count;
    go_to(listing, listing->hottest.items[rank]);
}

static void open_callee(struct listing *listing, u64 target)
{
    const struct annotation *annotation = &listing->annotation;
    struct frames *frames = listing->profile->frames;
    u32 id = frames_intern(frames, annotation->image,
                           annotation->offset + target - annotation->address, false);
    frames_resolve(frames);
    listing_open_frame(listing->view.ui, listing->source, listing->profile, &frames->list.items[id],
                       listing->event);
}

static void follow(struct view *view, int key)
{
    struct listing *listing = listing_of(view);
    const struct instruction *instruction = listing_instruction(listing, listing->scroll.cursor);
    if (!instruction || instruction->flow == FLOW_ONWARD)
        ui_say(view->ui, "This is not a jump, a call or a return");
    else if (instruction->jumps_to != NO_ID)
        go_to(listing, listing->row_by_instruction.items[instruction->jumps_to]);
    else if (instruction->flow == FLOW_RETURN && view->ui->views.count > 1)
        ui_pop(view->ui);
    else if (instruction->target)
        open_callee(listing, instruction->target);
    else
        ui_say(view->ui, "Where this leads is known only when it runs");
}

static void find(struct view *view, int key)
{
    struct listing *listing = listing_of(view);
    size_t count = listing->rows.count, row = listing->scroll.cursor;
    autobuffer struct buffer text = {0};
    for (size_t tried = 0; listing->search && tried < count; tried++) {
        row = (row + (key == 'N' ? count - 1 : 1)) % count;
        text.size = 0;
        put_listing_row(&text, listing, row);
        if (strcasestr(buffer_string(&text), listing->search)) {
            go_to(listing, row);
            return;
        }
    }
    ui_say(view->ui, listing->search ? "Not found" : "Search with / first");
}

static void take_search(struct view *view, const char *answer)
{
    if (*answer) {
        free(listing_of(view)->search);
        listing_of(view)->search = xstrdup(answer);
    }
    find(view, 'n');
}

static void ask(struct view *view, int key)
{
    ui_ask(view->ui, "Find", take_search);
}

// ---- Switches

static u32 line_of(const struct listing *listing, size_t row)
{
    const struct instruction *instruction = listing_instruction(listing, row);
    return instruction ? instruction->line : listing->rows.items[row].row.index;
}

// The cursor stays on its instruction, or else on its line.
static void switch_source(struct view *view, int key)
{
    struct listing *listing = listing_of(view);
    if (!listing->annotation.lines.count || !listing->annotation.instructions.count) {
        ui_say(view->ui,
               listing->annotation.lines.count
                   ? "The instructions were not found"
                   : "There are no line numbers: compile with -g, or install the debug package");
        return;
    }
    const struct instruction *instruction = listing_instruction(listing, listing->scroll.cursor);
    u32 line = line_of(listing, listing->scroll.cursor);
    if (key == 'S' || listing->style.source_only)
        listing->style.source_only ^= true;
    else
        listing->style.source ^= true;
    list_rows(listing);
    size_t best = SIZE_MAX;
    for (size_t row = 0; row < listing->rows.count; row++) {
        const struct instruction *here = listing_instruction(listing, row);
        const struct shown_row *shown = &listing->rows.items[row];
        bool matches = here && instruction
                           ? here == instruction
                           : line_of(listing, row) == line &&
                                 (here || (listing->style.source_only &&
                                           shown->row.kind == ROW_LINE && !shown->number));
        if (matches && (best == SIZE_MAX ||
                        listing_weight(listing, row).period > listing_weight(listing, best).period))
            best = row;
    }
    go_to(listing, best == SIZE_MAX ? 0 : best);
}

static void switch_values(struct view *view, int key)
{
    struct annotation_style *style = &listing_of(view)->style;
    bool were_percentages = !style->show_period && !style->show_samples;
    style->show_samples = style->show_period;
    style->show_period = were_percentages;
}

static void flip(struct view *view, int key)
{
    struct listing *listing = listing_of(view);
    listing->style.basis.global ^= key == 'p';
    listing->style.basis.hits ^= key == 'b';
    listing->style.full_paths ^= key == 'l';
    listing->shows_addresses ^= key == 'o';
    listing->hides_arrows ^= key == 'j';
    listing->hides_numbers ^= key == 'k';
}

static void destroy(struct view *view)
{
    struct listing *listing = listing_of(view);
    annotation_deinit(&listing->annotation);
    vec_free(&listing->rows);
    vec_free(&listing->row_by_instruction);
    vec_free(&listing->hottest);
    free(listing->event_name);
    free(listing->search);
}

static const struct binding bindings[] = {
    {{VERTICAL_KEYS}, VERTICAL_LABEL, "Move; so do Space, Home and End", move},
    {{K_LEFT, K_RIGHT}, "Left Right", "Scroll sideways", shift},
    {{'H'}, "H", "Go to the hottest instruction or line", go_to_hot},
    {{K_TAB, K_BACK_TAB}, "Tab Shift-Tab", "Go to the next hottest, or back", go_to_hot},
    {{K_ENTER}, "Enter", "Follow a jump or a call; on a return, go back", follow},
    {{'/'}, "/", "Find a text", ask},
    {{'n', 'N'}, "n N", "Find it again, further on or back", find},
    {{'s'}, "s", "Hide or show the source", switch_source},
    {{'S'}, "S", "Show the source alone, with each line's share", switch_source},
    {{'t'}, "t", "Switch between percentages, event counts and samples", switch_values},
    {{'p'}, "p", "Switch percentages between the function and the whole", flip},
    {{'b'}, "b", "Switch percentages between event counts and samples", flip},
    {{'o'}, "o", "Switch between offsets and addresses", flip},
    {{'j'}, "j", "Hide or show jump arrows", flip},
    {{'k'}, "k", "Hide or show line numbers", flip},
    {{'l'}, "l", "Show or hide the directories of files", flip},
    {{0}},
};

static const struct view_type type = {
    .bindings = bindings,
    .hint = "? help  q back  Tab next hottest  Enter follow  s source  S source only  / find",
    .draw = listing_draw,
    .refresh = refresh,
    .destroy = destroy,
};

static void mention_gaps(struct listing *listing)
{
    const struct annotation *annotation = &listing->annotation;
    vec_each (line, &annotation->lines)
        if (line->file && !line->file->path && line->weight.samples)
            ui_say(listing->view.ui, "Not found (use --source-dir): %s", line->file_name);
    if (annotation->no_code && !annotation->image->language)
        ui_say(listing->view.ui, "Cannot disassemble: %s", annotation->no_code->cause);
}

struct error *listing_open(struct ui *ui, const struct listing_source *source,
                           const struct profile *profile, function_id function, u32 event)
{
    if (!source->annotator)
        return error_remedy(error_new("merged recordings may be of different builds"),
                            "Open one of them to annotate it.");
    struct listing *listing = xcalloc(1, sizeof *listing);
    *listing = (struct listing){.source = source, profile, function, event, .style = source->style};
    ui_push(ui, &listing->view, &type);
    refresh(&listing->view);
    if (!listing->rows.count) {
        struct error *error = take(listing->annotation.no_code) ?: error_new("it has no code");
        error = error_context(error, "cannot annotate %s", listing->annotation.name);
        ui_pop(ui);
        return error;
    }
    mention_gaps(listing);
    go_to(listing, listing->hottest.count ? *listing->hottest.items : 0);
    return NULL;
}

void listing_open_frame(struct ui *ui, const struct listing_source *source,
                        const struct profile *profile, const struct frame *frame, u32 event)
{
    const struct function *function = frame_function(profile->frames, frame);
    struct error *error =
        function
            ? listing_open(ui, source, profile, function - profile->frames->functions.items, event)
            : error_new("no function is known at that address in %s", frame->image->name);
    if (error)
        ui_complain(ui, error);
}
