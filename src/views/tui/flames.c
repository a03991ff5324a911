// The histogram's forest is numbered in preorder, so a call and all that it calls are a range of
// nodes, and their weight is a difference of two running sums. Only what is a cell wide is laid
// out.
#include "views/tui/flames.h"

#include "views/words.h"

#define ROOT NO_ID // stands above the forest's roots

enum {
    TITLE_LINES = 1,
    DETAIL_LINES = 1
};

struct running_sum {
    u32 node;
    struct weight weight; // of the stacks that end at this node or an earlier one
};

struct box {
    u32 node;
    u32 parent; // a box
    int depth;
    double left, right; // in cells
    struct weight total;
    u64 key; // a hash of the names from the root, which outlives the histogram
};

struct flames {
    struct view view;
    const struct browser *browser;
    const struct histogram *histogram;
    VEC(struct running_sum) sums; // the first is of nothing, and has the node ROOT
    VEC(struct box) boxes;        // by depth, then from the left
    int laid_out_for;             // width
    u64_vec zoom, cursor;         // the keys of the boxes that lead to each, below the root
    size_t current;               // the cursor's box
    struct scroll scroll;
    char *search;
    bool *found; // for each label
    u64 found_period;
};

// ---- Weights

// The last sum before a node. It is sought from an earlier one in strides that double, because most
// calls are light and so end soon.
static const struct running_sum *sum_before(const struct flames *flames,
                                            const struct running_sum *from, u32 node)
{
    const struct running_sum *last = vec_last(&flames->sums);
    ptrdiff_t stride = 1;
    for (; stride <= last - from && from[stride].node < node; stride *= 2)
        from += stride;
    while (stride /= 2)
        from += stride <= last - from && from[stride].node < node ? stride : 0;
    return from;
}

static struct weight weight_between(const struct running_sum *before,
                                    const struct running_sum *after)
{
    return (struct weight){after->weight.samples - before->weight.samples,
                           after->weight.period - before->weight.period};
}

static void add_up(struct flames *flames)
{
    const struct selection *selection = &flames->browser->selection;
    u32 measure = selected_table(selection)->first_measure;
    struct weight sum = {0};
    flames->sums.count = 0;
    vec_reserve(&flames->sums, flames->histogram->paths.count + 1);
    vec_push(&flames->sums, (struct running_sum){ROOT});
    vec_each (path, &flames->histogram->paths) {
        if (path->node == NO_ID || path->measure != measure ||
            (selection->zooms.count && !selection_has_context(selection, path->context_key)))
            continue;
        weight_add(&sum, path->weight);
        flames->sums.count -= vec_last(&flames->sums)->node == path->node;
        vec_push(&flames->sums, (struct running_sum){path->node, sum});
    }
}

// A match inside another adds nothing.
static void run_search(struct flames *flames)
{
    const struct histogram *histogram = flames->histogram;
    const struct forest_node *forest = histogram->forest.items;
    free(take(flames->found));
    flames->found_period = 0;
    if (!flames->search)
        return;
    flames->found = xcalloc(histogram->histogram_keys.labels.count, sizeof *flames->found);
    vec_each (label, &histogram->histogram_keys.labels)
        flames->found[label - histogram->histogram_keys.labels.items] =
            label->text && strcasestr(label->text, flames->search);
    u32 node = 0, found_until = 0;
    for (const struct running_sum *sum = flames->sums.items + 1; sum <= vec_last(&flames->sums);
         sum++) {
        for (; node <= sum->node; node = MAX(node + 1, found_until))
            found_until = flames->found[forest[node].label] ? forest[node].end : found_until;
        flames->found_period += sum->node < found_until ? weight_between(sum - 1, sum).period : 0;
    }
}

// ---- Layout

static const struct label *label_of(const struct flames *flames, u32 node)
{
    return &flames->histogram->histogram_keys.labels
                .items[flames->histogram->forest.items[node].label];
}

static const struct frame *frame_of(const struct flames *flames, u32 node)
{
    return &flames->histogram->profile->frames->list.items[label_of(flames, node)->frame];
}

static const char *name_of(const struct flames *flames, u32 node, struct buffer *room)
{
    return node == ROOT ? "all" : label_text(label_of(flames, node), room);
}

static u64 key_of(const struct flames *flames, const struct box *parent, u32 node)
{
    const struct label *label = label_of(flames, node);
    return hash_u64(parent->key + 1) ^
           (label->text ? hash_bytes(label->text, strlen(label->text)) : label->address);
}

static int by_name(const void *left, const void *right, void *flames)
{
    const struct box *a = left, *b = right;
    const struct label *x = label_of(flames, a->node), *y = label_of(flames, b->node);
    return strcmp(x->text ?: "", y->text ?: "") ?: COMPARE(x->address, y->address) ?: COMPARE(a->node, b->node);
}

// On the way to the box that is zoomed into, that one child takes all the room.
static void add_children(struct flames *flames, u32 id)
{
    const struct forest_node *forest = flames->histogram->forest.items;
    struct box parent = flames->boxes.items[id];
    double cells = parent.right - parent.left, scale = cells / (double)parent.total.period;
    bool leads_to_zoom = (size_t)parent.depth < flames->zoom.count;
    u32 end = parent.node == ROOT ? flames->histogram->forest.count : forest[parent.node].end;
    autovec VEC(struct box) children = {0};
    const struct running_sum *reached = sum_before(flames, flames->sums.items, parent.node + 1);
    for (u32 node = parent.node + 1; node < end; node = forest[node].end) {
        const struct running_sum *before = reached;
        reached = sum_before(flames, before, forest[node].end);
        if (leads_to_zoom && key_of(flames, &parent, node) != flames->zoom.items[parent.depth])
            continue;
        struct weight total = weight_between(before, reached);
        if (leads_to_zoom ? !total.period : (double)total.period * scale < 1)
            continue;
        if (leads_to_zoom && children.count && children.items->total.period >= total.period)
            continue; // a namesake in another binary
        children.count *= !leads_to_zoom;
        vec_push(&children, (struct box){node, id, parent.depth + 1, .total = total,
                                         key_of(flames, &parent, node)});
    }
    if (leads_to_zoom && !children.count) { // its samples have faded
        flames->zoom.count = parent.depth;
        add_children(flames, id);
    }
    vec_sort_with(&children, by_name, flames);
    vec_each (child, &children) {
        child->left = parent.left;
        child->right = parent.left += leads_to_zoom ? cells : (double)child->total.period * scale;
        vec_push(&flames->boxes, *child);
    }
}

static void lay_out(struct flames *flames)
{
    struct weight all = vec_last(&flames->sums)->weight;
    flames->laid_out_for = flames->view.ui->width;
    flames->boxes.count = flames->current = 0;
    vec_push(&flames->boxes, (struct box){ROOT, NO_ID, 0, 0, flames->laid_out_for, all});
    for (u32 id = 0; all.period && id < flames->boxes.count; id++) {
        add_children(flames, id);
        const struct box *box = &flames->boxes.items[id];
        if (box->parent == flames->current && (size_t)box->depth <= flames->cursor.count &&
            box->key == flames->cursor.items[box->depth - 1])
            flames->current = id;
    }
}

static void refresh(struct view *view)
{
    struct flames *flames = (struct flames *)view;
    flames->histogram = flames->browser->selection.histogram;
    add_up(flames);
    run_search(flames);
    lay_out(flames);
}

// ---- Drawing

static int cell_at(double position)
{
    return (int)(position + 0.5);
}

static enum ink ink_of(const struct flames *flames, const struct box *box, const char *name)
{
    if (box->node == ROOT)
        return INK_FLAME;
    if (flames->found && flames->found[flames->histogram->forest.items[box->node].label])
        return INK_FOUND;
    return (image_is_in_kernel(frame_of(flames, box->node)->image) ? INK_KERNEL : INK_FLAME) +
           hash_bytes(name, strlen(name)) % SHADES;
}

static void draw_box(const struct flames *flames, const struct box *box, int y, struct buffer *room)
{
    const char *name = name_of(flames, box->node, room);
    enum ink ink = ink_of(flames, box, name);
    struct pen pen = ui_pen(flames->view.ui, y);
    pen.x = cell_at(box->left);
    pen.is_cursor = box == &flames->boxes.items[flames->current];
    int width = cell_at(box->right) - pen.x - 1;
    pen_text(&pen, ink, glyph("▏", "|"));
    autobuffer struct buffer caption = {0};
    put_name(&caption, name, width < 2 ? 0 : width);
    pen_text(&pen, ink, buffer_string(&caption));
    int used = text_width(caption.data);
    // Without colour, dots show how far a box goes.
    pen_repeat(&pen, ink, terminal_has_colour() ? " " : ".", width - used);
}

static void draw_title(const struct flames *flames)
{
    const struct selection *selection = &flames->browser->selection;
    const struct measure *measures = flames->histogram->measures.list.items;
    autobuffer struct buffer text = {0};
    put_format(&text, "Flame graph of '%s'",
               measures[selected_table(selection)->first_measure].name);
    put_selection(&text, selection, false);
    if (flames->search)
        put_format(&text, ", '%s' is in %.2f%%", flames->search,
                   percent(flames->found_period, flames->boxes.items->total.period));
    struct pen pen = ui_pen(flames->view.ui, 0);
    pen_field(&pen, INK_BAR, buffer_string(&text), -pen.right);
}

// As in the table: a function owns the calls that were inlined into it, and the waits that it has
// the kernel make.
static u32 owner_of(const struct flames *flames, u32 node)
{
    const struct forest_node *forest = flames->histogram->forest.items;
    const u32 *marks = flames->histogram->profile->marks;
    u32 top = label_of(flames, node)->frame;
    if (top == marks[STATE_SLEEPING] || top == marks[STATE_RUNNABLE]) {
        u32 caller = node = forest[node].parent == NO_ID ? node : forest[node].parent;
        while (caller != NO_ID && image_is_in_kernel(frame_of(flames, caller)->image))
            caller = forest[caller].parent;
        node = caller == NO_ID ? node : caller;
    }
    while (forest[node].parent != NO_ID &&
           ends_with(label_of(flames, node)->text ?: "", " (inlined)"))
        node = forest[node].parent;
    return node;
}

static u64 self_of(const struct flames *flames, u32 node)
{
    u64 self = 0;
    u32 end = flames->histogram->forest.items[node].end;
    for (const struct running_sum *sum = sum_before(flames, flames->sums.items, node) + 1;
         sum <= vec_last(&flames->sums) && sum->node < end; sum++)
        self += owner_of(flames, sum->node) == node ? weight_between(sum - 1, sum).period : 0;
    return self;
}

static void draw_detail(const struct flames *flames, struct buffer *room)
{
    const struct box *box = &flames->boxes.items[flames->current];
    u64 all = flames->boxes.items->total.period;
    u64 self = box->node == ROOT ? 0 : self_of(flames, box->node);
    autobuffer struct buffer text = {0};
    put_format(&text, "%.2f%% (self %.2f%%), ", percent(box->total.period, all),
               percent(self, all));
    put_counted(&text, box->total.samples, "sample");
    put_text(&text, ": ");
    put_name(&text, name_of(flames, box->node, room), flames->view.ui->width - (int)text.size);
    struct pen pen = ui_pen(flames->view.ui, flames->view.ui->height - DETAIL_LINES);
    pen_field(&pen, INK_BOLD, buffer_string(&text), -pen.right);
}

static int page_of(const struct view *view)
{
    return view->ui->height - TITLE_LINES - DETAIL_LINES;
}

// The view scrolls early, so that what the cursor's box calls is seen too.
static void draw(struct view *view)
{
    struct flames *flames = (struct flames *)view;
    if (flames->laid_out_for != view->ui->width)
        lay_out(flames);
    int page = page_of(view), depth = flames->boxes.items[flames->current].depth;
    size_t levels = vec_last(&flames->boxes)->depth + 1;
    flames->scroll.cursor = depth + page / 2;
    scroll_settle(&flames->scroll, levels, page);
    flames->scroll.top = MIN(flames->scroll.top, depth);
    autobuffer struct buffer room = {0};
    draw_title(flames);
    vec_each (box, &flames->boxes) {
        i64 line = box->depth - flames->scroll.top;
        if (line >= 0 && line < page)
            draw_box(flames, box, TITLE_LINES + line, &room);
    }
    if (page >= 0)
        draw_detail(flames, &room);
}

// ---- Keys

static void remember(const struct flames *flames, size_t id, u64_vec *keys)
{
    const struct box *boxes = flames->boxes.items;
    keys->count = 0;
    vec_extend(keys, boxes[id].depth, 0);
    for (; boxes[id].depth; id = boxes[id].parent)
        keys->items[boxes[id].depth - 1] = boxes[id].key;
}

// Or the box itself, if it has none.
static size_t widest_child(const struct flames *flames, size_t id)
{
    const struct box *boxes = flames->boxes.items;
    size_t best = id;
    for (size_t at = id; at < flames->boxes.count && boxes[at].depth <= boxes[id].depth + 1; at++)
        if (boxes[at].parent == id &&
            (best == id || boxes[at].total.period > boxes[best].total.period))
            best = at;
    return best;
}

static void move(struct view *view, int key)
{
    struct flames *flames = (struct flames *)view;
    const struct box *boxes = flames->boxes.items;
    size_t id = flames->current;
    if (key == K_LEFT || key == K_RIGHT) {
        size_t next = key == K_LEFT ? id - 1 : id + 1;
        id = next < flames->boxes.count && boxes[next].depth == boxes[id].depth ? next : id;
    } else {
        i64 lines = lines_moved(key, page_of(view));
        for (; lines < 0 && id; lines++)
            id = boxes[id].parent;
        for (size_t child; lines > 0 && (child = widest_child(flames, id)) != id; lines--)
            id = child;
    }
    remember(flames, flames->current = id, &flames->cursor);
}

static void zoom(struct view *view, int key)
{
    struct flames *flames = (struct flames *)view;
    if (key == K_ESCAPE && !flames->zoom.count) {
        ui_pop(view->ui);
        return;
    }
    remember(flames, key == K_ESCAPE ? 0 : flames->current, &flames->zoom);
    lay_out(flames);
}

static void take_search(struct view *view, const char *answer)
{
    struct flames *flames = (struct flames *)view;
    free(flames->search);
    flames->search = *answer ? xstrdup(answer) : NULL;
    run_search(flames);
}

static void ask(struct view *view, int key)
{
    ui_ask(view->ui, "Mark the names that contain", take_search);
}

static void annotate(struct view *view, int key)
{
    const struct flames *flames = (struct flames *)view;
    u32 node = flames->boxes.items[flames->current].node;
    if (node == ROOT)
        ui_say(view->ui, "Go down to a function first");
    else
        browser_annotate(flames->browser, frame_of(flames, node));
}

static void show_name(struct view *view, int key)
{
    const struct flames *flames = (struct flames *)view;
    autobuffer struct buffer room = {0};
    show_text(view->ui, "Name", name_of(flames, flames->boxes.items[flames->current].node, &room));
}

static void go_back(struct view *view, int key)
{
    ui_pop(view->ui);
}

static void destroy(struct view *view)
{
    struct flames *flames = (struct flames *)view;
    vec_free(&flames->sums);
    vec_free(&flames->boxes);
    vec_free(&flames->zoom);
    vec_free(&flames->cursor);
    free(flames->search);
    free(flames->found);
}

static const struct binding bindings[] = {
    {{VERTICAL_KEYS}, VERTICAL_LABEL, "Go to the caller, or to the heaviest callee", move},
    {{K_LEFT, K_RIGHT}, "Left Right", "Go to the next function at this depth", move},
    {{K_ENTER}, "Enter", "Zoom: give this function the whole width", zoom},
    {{K_ESCAPE}, "Esc", "Zoom out, or go back", zoom},
    {{'/'}, "/", "Mark the names that contain a text, and add them up", ask},
    {{'a'}, "a", "Annotate this function", annotate},
    {{'n'}, "n", "Show this function's whole name", show_name},
    {{'g'}, .act = go_back},
    {{0}},
};

static const struct view_type type = {
    .bindings = bindings,
    .hint = "? help  q back  arrows move  Enter zoom  Esc zoom out  a annotate  / search",
    .draw = draw,
    .refresh = refresh,
    .destroy = destroy,
};

void flames_open(struct ui *ui, const struct browser *browser)
{
    struct flames *flames = xcalloc(1, sizeof *flames);
    flames->browser = browser;
    ui_push(ui, &flames->view, &type);
    refresh(&flames->view);
}
