#include "views/svg/flame.h"

#include "base/clock.h"
#include "views/escape.h"

#include "flame.css.h"
#include "flame.js.h"

enum {
    WIDTH = 1200, // until the script stretches it to the window
    SIDE = 10,
    ROW = 16,
    TOP = 62,
    BOTTOM = 34,
    BOXES_MOST = 25000, // a browser stays quick with this many
};

#define NARROWEST 0.1 // pixels
#define LETTER_WIDTH 7.22

struct box {
    u32 node; // NO_ID for the one under all
    u32 depth;
    u64 start;
};

struct picture {
    struct output *out;
    const struct folded *folded;
    struct weight *totals, whole;
    u64 *waits, whole_wait; // how much of those is waiting
    VEC(struct box) boxes;
    u32 rows;
};

static int heaviest_first(const void *a, const void *b)
{
    return COMPARE(*(const u64 *)b, *(const u64 *)a);
}

// The least weight that is drawn: what can be seen, as far as that makes few enough boxes.
static u64 least_weight(const struct picture *picture)
{
    u64 least = (u64)((double)picture->whole.period * NARROWEST / (WIDTH - 2 * SIDE)) + 1;
    autovec u64_vec visible = {0};
    for (size_t node = 0; node < picture->folded->nodes.count; node++)
        if (picture->totals[node].period >= least)
            vec_push(&visible, picture->totals[node].period);
    if (visible.count <= BOXES_MOST)
        return least;
    vec_sort(&visible, heaviest_first);
    u64 cut = visible.items[BOXES_MOST];
    return cut + (cut < visible.items[0]);
}

static void add_up_waits(struct picture *picture)
{
    const struct folded *folded = picture->folded;
    picture->waits = xcalloc(folded->nodes.count, sizeof *picture->waits);
    for (size_t node = folded->nodes.count; node-- > 0;) {
        u32 caller = folded->stacks.nodes.items[node].caller;
        if (folded->nodes.items[node].kind >= CODE_SLEEPING)
            picture->waits[node] = picture->totals[node].period;
        *(caller == EMPTY_STACK ? &picture->whole_wait : &picture->waits[caller]) +=
            picture->waits[node];
    }
}

static void lay_out(struct picture *picture)
{
    const struct folded *folded = picture->folded;
    autovec u32_vec order = {0};
    folded_order(folded, &order);
    u64 least = least_weight(picture);
    // For each node, its row and where its next callee starts.
    autofree struct box *next = xcalloc(folded->nodes.count, sizeof *next);
    struct box all = *vec_push(&picture->boxes, (struct box){NO_ID});
    vec_each (node, &order) {
        u32 caller = folded->stacks.nodes.items[*node].caller;
        struct box *below = caller == EMPTY_STACK ? &all : &next[caller];
        next[*node] = (struct box){*node, below->depth + 1, below->start};
        below->start += picture->totals[*node].period;
        if (picture->totals[*node].period >= least) {
            vec_push(&picture->boxes, next[*node]);
            picture->rows = MAX(picture->rows, next[*node].depth);
        }
    }
    picture->rows++;
}

// A function has the same colour in every picture; its family says what kind of code it is,
// unless most of its time is waiting.
static void put_colour(struct buffer *text, const char *name, enum code_kind kind, bool waits)
{
    static const struct family {
        u8 least[3], spread[3];
    } waiting = {{165, 165, 220}, {30, 25, 25}};
    static const struct family families[] = {
        [CODE_USER] = {{232, 110, 50}, {23, 90, 30}},
        [CODE_INLINED] = {{242, 195, 105}, {13, 35, 40}},
        [CODE_KERNEL] = {{105, 160, 215}, {45, 40, 30}},
        [CODE_JIT] = {{110, 190, 105}, {50, 35, 30}},
        [CODE_TASK] = {{205, 190, 175}, {12, 12, 12}},
        [CODE_UNKNOWN] = {{190, 190, 195}, {1, 1, 1}},
        [CODE_SLEEPING] = {{140, 140, 215}, {1, 1, 1}},
        [CODE_RUNNABLE] = {{240, 130, 150}, {1, 1, 1}},
    };
    const struct family *family =
        waits && kind != CODE_TASK && kind < CODE_SLEEPING ? &waiting : &families[kind];
    u64 hash = hash_bytes(name, strlen(name));
    put_char(text, '#');
    for (int i = 0; i < 3; i++, hash >>= 16)
        put_hex(text, family->least[i] + (u16)hash % family->spread[i], 2, '0');
}

static void put_time(struct buffer *text, u64 time)
{
    u64 unit = time >= SECOND ? SECOND : MILLISECOND;
    put_format(text, "%.2f %s", (double)time / (double)unit, unit == SECOND ? "s" : "ms");
}

static void put_amount(struct buffer *text, const struct picture *picture, struct weight weight,
                       u64 wait)
{
    put_grouped(text, weight.samples);
    put_text(text, weight.samples == 1 ? " sample, " : " samples, ");
    if (picture->folded->in_nanoseconds) {
        put_time(text, weight.period);
        put_text(text, ", ");
    } else if (picture->whole.period != picture->whole.samples) {
        put_grouped(text, weight.period);
        put_text(text, " events, ");
    }
    put_format(text, "%.2f%%", percent(weight.period, picture->whole.period));
    if (picture->whole_wait)
        put_format(text, "; %.0f%% of that waiting", percent(wait, weight.period));
}

// As much of the name as fits. The script does the same when the widths change.
static void put_caption(struct buffer *text, const char *name, double pixels)
{
    size_t room = pixels > 6 ? (size_t)((pixels - 6) / LETTER_WIDTH) : 0;
    if (printable_width(name) <= room) {
        put_markup(text, name);
    } else if (room >= 3) {
        size_t kept = MIN(room - 1, strlen(name));
        while (kept && (name[kept] & 0xc0) == 0x80)
            kept--;
        autofree char *start = xstrndup(name, kept);
        put_markup(text, start);
        put_text(text, "…");
    }
}

static void draw_box(const struct picture *picture, const struct box *box)
{
    struct buffer *text = &picture->out->text;
    bool is_all = box->node == NO_ID;
    const char *name = is_all ? "all" : folded_name(picture->folded, box->node);
    struct weight weight = is_all ? picture->whole : picture->totals[box->node];
    u64 wait = is_all ? picture->whole_wait : picture->waits[box->node];
    double scale = (WIDTH - 2 * SIDE) / (double)MAX(picture->whole.period, 1);
    double x = SIDE + scale * (double)box->start, width = scale * (double)weight.period;
    u32 y = TOP + (picture->rows - 1 - box->depth) * ROW;

    put_format(text, "<g data-x=\"%" PRIu64 "\" data-w=\"%" PRIu64 "\"><title>", box->start,
               weight.period);
    put_markup(text, name);
    put_text(text, " (");
    put_amount(text, picture, weight, wait);
    put_format(text, ")</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" fill=\"", x,
               y, width, ROW - 1);
    put_colour(text, name, is_all ? CODE_TASK : picture->folded->nodes.items[box->node].kind,
               wait > weight.period / 2);
    put_format(text, "\"/><text x=\"%.1f\" y=\"%u\">", x + 3, y + ROW - 4);
    put_caption(text, name, width);
    put_text(text, "</text></g>\n");
}

static void draw_text(struct buffer *text, const char *id, int x, u32 y, const char *words)
{
    put_format(text, "<text id=\"%s\" x=\"%d\" y=\"%u\">", id, x, y);
    put_markup(text, words);
    put_text(text, "</text>\n");
}

void draw_flame_graph(struct output *out, const struct folded *folded,
                      const struct flame_style *style)
{
    struct picture picture = {out, folded, folded_totals(folded)};
    vec_each (node, &folded->nodes)
        weight_add(&picture.whole, node->self);
    add_up_waits(&picture);
    lay_out(&picture);

    struct buffer *text = &out->text;
    u32 height = TOP + picture.rows * ROW + BOTTOM;
    put_format(text,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
               "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\">\n"
               "<style>%s</style>\n<rect id=\"paper\" width=\"100%%\" height=\"100%%\"/>\n",
               WIDTH, height, flame_css);
    draw_text(text, "title", WIDTH / 2, 26, style->title);
    draw_text(text, "subtitle", WIDTH / 2, 46, style->subtitle ?: "");
    draw_text(text, "unzoom", SIDE, 26, "");
    draw_text(text, "search", WIDTH - SIDE, 26, "");
    draw_text(text, "details", SIDE, height - 12, "");
    draw_text(text, "matched", WIDTH - SIDE, height - 12, "");
    put_text(text, "<g id=\"frames\">\n");
    vec_each (box, &picture.boxes) {
        draw_box(&picture, box);
        output_drain(out);
    }
    put_format(text, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_js);
    free(picture.totals);
    free(picture.waits);
    vec_free(&picture.boxes);
}
