#include "views/svg/timechart.h"

#include "base/map.h"
#include "base/parse.h"
#include "base/sizes.h"
#include "timechart.css.h"
#include "timechart.js.h"
#include "views/svg/canvas.h"
#include "views/svg/lanes.h"
#include "views/words.h"

enum {
    LEFT = 190,
    RIGHT = 80,
    TOP = 96,
    BOTTOM = 40,
    NOTE = 15,
    HEADING = 24,
    LANE = 16,
    POWER_LANE = 12,
    GAP = 3,
    NAME_LENGTH_MAX = 20, // bytes
    TURN_COLOURS = 6,
    WAKEUPS_APART = 24, // pixels, within one lane

    // Beyond the least number of tasks, one is shown if it is busy for one part in so many.
    BUSY_PART = 1000,
    TASKS_USUAL_MAX = 200,
};

struct shown_task {
    u32 index;
    u64 busy, running, bytes;
    bool is_there; // within the axis
};

struct chart_picture {
    struct output *out;
    const struct chart *chart;
    const struct chart_style *style;
    struct axis axis;
    VEC(struct shown_task) tasks;
    size_t candidates;
    int_vec top_by_task; // 0 for one that is not shown
    bool of_calls, shows_cpus, has_naps, has_frequencies, hides_wakeups;
    int y;
};

static const char *const state_classes[LANE_KINDS_MAX] = {[TASK_RUNNING] = "running",
                                                          [TASK_RUNNABLE] = "runnable",
                                                          [TASK_SLEEPING] = "sleeping",
                                                          [TASK_BLOCKED] = "blocked"};
static const char *const state_names[LANE_KINDS_MAX] = {[TASK_RUNNING] = "running",
                                                        [TASK_RUNNABLE] = "waiting for a CPU",
                                                        [TASK_SLEEPING] = "sleeping",
                                                        [TASK_BLOCKED] = "blocked on I/O"};
static const char *const call_classes[LANE_KINDS_MAX] = {"read", "write", "sync",  "receive",
                                                         "send", "poll",  "failed"};

// ---- Choosing

static bool is_named(const struct chart_style *style, const struct chart_task *task)
{
    vec_each (process, &style->processes) {
        int id;
        if (streq(*process, task->comm) ||
            (parse_int(*process, &id) && (id == task->tid || id == task->pid)))
            return true;
    }
    return false;
}

// Threads often have names of their own, so to name a process's first is to ask for them all.
static void find_named_processes(const struct chart_picture *picture, struct map *pids)
{
    vec_each (task, &picture->chart->tasks)
        if (task->tid == task->pid && is_named(picture->style, task))
            map_set(pids, (u32)task->pid, 0);
}

static struct shown_task weigh(const struct chart_picture *picture, const struct chart_task *task)
{
    struct shown_task shown = {task - picture->chart->tasks.items};
    vec_each (each, picture->of_calls ? &task->calls : &task->states) {
        struct bar bar = *each;
        if (!axis_cut(&picture->axis, &bar))
            continue;
        shown.is_there = true;
        u64 length = bar.end - bar.start;
        shown.busy += picture->of_calls || bar.kind != TASK_SLEEPING ? length : 0;
        shown.running += bar.kind == TASK_RUNNING ? length : 0;
        shown.bytes += bar.kind == IO_FAILED ? 0 : bar.detail;
    }
    return shown;
}

static int busiest_first(const void *a, const void *b)
{
    const struct shown_task *one = a, *other = b;
    return COMPARE(other->busy, one->busy) ?: COMPARE(one->index, other->index);
}

static int by_process(const void *a, const void *b, void *tasks)
{
    const struct chart_task *one =
        (const struct chart_task *)tasks + ((const struct shown_task *)a)->index;
    const struct chart_task *other =
        (const struct chart_task *)tasks + ((const struct shown_task *)b)->index;
    return COMPARE(one->pid, other->pid) ?: COMPARE(one->tid, other->tid) ?: COMPARE(one, other);
}

static void choose_tasks(struct chart_picture *picture)
{
    const struct chart_style *style = picture->style;
    scoped(map_deinit) struct map pids = {0};
    find_named_processes(picture, &pids);
    vec_each (task, &picture->chart->tasks) {
        bool is_asked_for = is_named(style, task) || map_get(&pids, (u32)task->pid) != NO_ID;
        if (!task->is_recorded || (style->processes.count && !is_asked_for))
            continue;
        struct shown_task shown = weigh(picture, task);
        if (shown.busy || (is_asked_for && shown.is_there))
            vec_push(&picture->tasks, shown);
    }
    vec_sort(&picture->tasks, busiest_first);
    picture->candidates = picture->tasks.count;
    u64 enough = (picture->axis.end - picture->axis.start) / BUSY_PART;
    size_t count = MIN(style->processes.count ? SIZE_MAX : style->tasks_min, picture->candidates);
    while (style->tasks_min && count < MIN(picture->candidates, TASKS_USUAL_MAX) &&
           picture->tasks.items[count].busy >= enough)
        count++;
    picture->tasks.count = count;
    vec_sort_with(&picture->tasks, by_process, picture->chart->tasks.items);
}

// ---- Bars

static bool is_highlighted(const struct chart_style *style, const struct chart_task *task,
                           const struct bar *turn)
{
    return (style->highlighted_name && streq(style->highlighted_name, task->comm)) ||
           (style->highlighted_length && turn->end - turn->start >= style->highlighted_length);
}

static void describe_turn(const void *context, const struct bar *bar, struct bar_look *look)
{
    static const char *const classes[TURN_COLOURS] = {"turn0", "turn1", "turn2",
                                                      "turn3", "turn4", "turn5"};
    const struct chart_picture *picture = context;
    const struct chart_task *task = &picture->chart->tasks.items[bar->detail];
    look->class = classes[(u32)task->tid % TURN_COLOURS];
    look->caption = task->comm;
    put_format(look->tip, "%s %d", task->comm, task->tid);
}

static bool highlights_turn(const void *context, const struct bar *bar)
{
    const struct chart_picture *picture = context;
    return is_highlighted(picture->style, &picture->chart->tasks.items[bar->detail], bar);
}

static void describe_nap(const void *context, const struct bar *bar, struct bar_look *look)
{
    look->class = bar->detail > 1 ? "deep" : "nap";
    put_format(look->tip, "idle state %u", bar->detail);
}

struct task_in_style {
    const struct chart_task *task;
    const struct chart_style *style;
};

static void describe_state(const void *context, const struct bar *bar, struct bar_look *look)
{
    put_text(look->tip, state_names[bar->kind]);
    if (bar->kind == TASK_RUNNING)
        put_format(look->tip, " on CPU %u", bar->detail);
}

static bool highlights_state(const void *context, const struct bar *bar)
{
    const struct task_in_style *owner = context;
    return bar->kind == TASK_RUNNING && is_highlighted(owner->style, owner->task, bar);
}

static void describe_call(const void *context, const struct bar *bar, struct bar_look *look)
{
    put_text(look->tip, call_classes[bar->kind]);
    if (bar->kind == IO_FAILED)
        put_format(look->tip, " with error %u", bar->detail);
    else if (bar->detail)
        put_format(look->tip, " of %u bytes", bar->detail);
}

// ---- Rows

static void draw_text(struct chart_picture *picture, const char *class, u64 x, int y,
                      const char *words)
{
    autofree char *attribute = xasprintf("class=\"%s\"", class);
    svg_text(&picture->out->text, attribute, (double)x, y, words);
}

static void draw_heading(struct chart_picture *picture, const char *words)
{
    picture->y += HEADING;
    draw_text(picture, "heading", 10, picture->y - 8, words);
}

static void draw_row(struct chart_picture *picture, const char *name, const char *sum,
                     struct chart_lane lane)
{
    struct buffer *text = &picture->out->text;
    lane.top = picture->y;
    int line = lane.top + lane.height / 2 + 4;
    put_format(text, "<g><rect class=\"empty\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/>\n",
               LEFT, lane.top, picture->axis.width, lane.height);
    draw_text(picture, "name", LEFT - 6, line, name);
    draw_text(picture, "sum", picture->style->width - 6, line, sum);
    draw_lane(picture->out, &picture->axis, &lane);
    put_text(text, "</g>\n");
    picture->y += lane.height + GAP;
}

static char *share_of(const struct chart_picture *picture, const bar_vec *bars, const char *word)
{
    u64 sum = 0;
    vec_each (each, bars) {
        struct bar bar = *each;
        sum += axis_cut(&picture->axis, &bar) ? bar.end - bar.start : 0;
    }
    return xasprintf("%.0f%% %s", percent(sum, picture->axis.end - picture->axis.start), word);
}

static void draw_frequencies(struct chart_picture *picture, const bar_vec *levels)
{
    u32 highest = 1;
    vec_each (level, levels)
        highest = MAX(highest, level->detail);
    int bottom = picture->y + POWER_LANE, drawn_at = -1;
    autofree char *sum = xasprintf("≤ %.2f GHz", highest / 1e6);
    draw_row(picture, "frequency", levels->count ? sum : "",
             (struct chart_lane){&(bar_vec){0}, .height = POWER_LANE});
    struct buffer *text = &picture->out->text;
    put_text(text, "<path class=\"frequency\" d=\"");
    vec_each (each, levels) {
        struct bar level = *each;
        if (!axis_cut(&picture->axis, &level) || (int)axis_x(&picture->axis, level.end) == drawn_at)
            continue;
        if (drawn_at < 0)
            put_format(text, "M%.0f %d", axis_x(&picture->axis, level.start), bottom);
        drawn_at = (int)axis_x(&picture->axis, level.end);
        put_format(text, "V%.1f H%d", bottom - (double)POWER_LANE * level.detail / highest,
                   drawn_at);
    }
    put_text(text, "\"/>\n");
}

static void draw_cpus(struct chart_picture *picture)
{
    static const char *const nap_classes[LANE_KINDS_MAX] = {"nap"};
    draw_heading(picture, "CPUs");
    vec_each (cpu, &picture->chart->cpus) {
        autofree char *name = xasprintf("CPU %td", cpu - picture->chart->cpus.items);
        autofree char *busy = share_of(picture, &cpu->turns, "busy");
        autofree char *idle = share_of(picture, &cpu->naps, "idle");
        draw_row(picture, name, picture->chart->scheduler.switches ? busy : "",
                 (struct chart_lane){&cpu->turns, .height = LANE, state_classes, 0, describe_turn,
                                     picture, highlights_turn});
        if (picture->has_naps)
            draw_row(picture, "idle states", idle,
                     (struct chart_lane){&cpu->naps, .height = POWER_LANE, nap_classes, 0,
                                         describe_nap});
        if (picture->has_frequencies)
            draw_frequencies(picture, &cpu->frequencies);
    }
}

static void draw_tasks(struct chart_picture *picture)
{
    draw_heading(picture, picture->of_calls ? "Tasks' I/O" : "Tasks");
    vec_each (shown, &picture->tasks) {
        const struct chart_task *task = &picture->chart->tasks.items[shown->index];
        autofree char *name = xasprintf("%.*s %d", NAME_LENGTH_MAX, task->comm, task->tid);
        autobuffer struct buffer sum = {0};
        picture->top_by_task.items[shown->index] = picture->y;
        if (picture->of_calls) {
            put_size_briefly(&sum, (double)shown->bytes);
            draw_row(picture, name, buffer_string(&sum),
                     (struct chart_lane){&task->calls, .height = LANE, call_classes,
                                         picture->style->call_min, describe_call});
        } else {
            put_duration(&sum, shown->running, 0);
            draw_row(picture, name, buffer_string(&sum),
                     (struct chart_lane){
                         &task->states, .height = LANE, state_classes, 0, describe_state,
                         &(struct task_in_style){task, picture->style}, highlights_state});
        }
    }
}

// A dot where a task was woken, and a line from the task that woke it. In a crowd none is drawn.
static void draw_wakeups(struct chart_picture *picture, const struct chart_task *task, int middle)
{
    const struct axis *axis = &picture->axis;
    u64 apart = (axis->end - axis->start) / (u64)axis->width * WAKEUPS_APART;
    autobuffer struct buffer dots = {0};
    autobuffer struct buffer lines = {0};
    vec_each (wakeup, &task->wakeups) {
        if (wakeup->time < axis->start || wakeup->time > axis->end)
            continue;
        if (wakeup > task->wakeups.items && wakeup->time - wakeup[-1].time < apart) {
            picture->hides_wakeups = true;
            continue;
        }
        double x = axis_x(axis, wakeup->time);
        int from = wakeup->waker == NO_ID ? 0 : picture->top_by_task.items[wakeup->waker];
        put_format(&dots, "M%.1f %dh0", x, middle);
        if (from)
            put_format(&lines, "M%.1f %dV%d", x, from + LANE / 2, middle);
    }
    if (dots.size)
        put_format(&picture->out->text,
                   "<path class=\"wakeup\" d=\"%s\"/><path class=\"woken\" d=\"%s\"/>\n",
                   buffer_string(&lines), buffer_string(&dots));
}

static void draw_legend(struct chart_picture *picture)
{
    const char *const *classes = picture->of_calls ? call_classes : state_classes;
    const char *const *names = picture->of_calls ? call_classes : state_names;
    u64 x = 10;
    for (size_t kind = 0; kind < LANE_KINDS_MAX && picture->tasks.count; kind++) {
        if (!classes[kind])
            continue;
        put_format(&picture->out->text,
                   "<rect class=\"%s\" x=\"%" PRIu64 "\" y=\"54\" width=\"12\" height=\"12\"/>",
                   classes[kind], x);
        draw_text(picture, "key", x + 16, 64, names[kind]);
        x += 36 + 6 * strlen(names[kind]);
    }
    if (!picture->of_calls && picture->tasks.count)
        draw_text(picture, "key", x, 64, "• woken");
}

static void draw_notes(struct chart_picture *picture)
{
    autofree char *choice =
        xasprintf("The %zu busiest of %zu tasks are shown: choose with -n or -p.",
                  picture->tasks.count, picture->candidates);
    if (picture->tasks.count < picture->candidates)
        draw_text(picture, "note", 10, picture->y += NOTE, choice);
    if (picture->hides_wakeups)
        draw_text(picture, "note", 10, picture->y += NOTE,
                  "Crowded wakeups are left out: look closer with --time or -w.");
}

// It is drawn last, because the script keeps it in the window, over the rows that scroll past.
static void draw_head(struct chart_picture *picture, const char *marks)
{
    struct buffer *text = &picture->out->text;
    put_format(text, "<svg id=\"head\" height=\"%d\" data-left=\"%d\" data-right=\"%d\"%s>\n", TOP,
               LEFT, RIGHT, picture->style->stretches ? " data-stretches=\"\"" : "");
    put_text(text, "<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n");
    draw_text(picture, "title", 10, 24, "Timechart");
    draw_text(picture, "note", 10, 42, picture->style->subtitle);
    draw_legend(picture);
    put_format(text, "%s</svg>\n", marks);
}

static struct error *plan(struct chart_picture *picture)
{
    const struct chart *chart = picture->chart;
    const struct chart_style *style = picture->style;
    vec_each (task, &chart->tasks)
        picture->of_calls |= task->calls.count && !chart->scheduler.switches;
    vec_each (cpu, &chart->cpus) {
        picture->has_naps |= cpu->naps.count > 0;
        picture->has_frequencies |= cpu->frequencies.count > 0;
    }
    picture->shows_cpus = !style->tasks_only && !picture->of_calls;
    if (!style->power_only)
        choose_tasks(picture);
    if (style->processes.count && !picture->candidates)
        return error_remedy(error_new("no task that -p names did anything"),
                            "Draw the chart without it to see the tasks.");
    if (!picture->shows_cpus && !picture->tasks.count)
        return error_new("there are no %s to draw", style->power_only ? "CPUs" : "tasks");
    vec_extend(&picture->top_by_task, chart->tasks.count, 0);
    return NULL;
}

static int height_of(const struct chart_picture *picture)
{
    int cpu = LANE + GAP + (picture->has_naps + picture->has_frequencies) * (POWER_LANE + GAP);
    return TOP + (picture->shows_cpus ? HEADING + cpu * (int)picture->chart->cpus.count : 0) +
           (picture->tasks.count ? HEADING + (LANE + GAP) * (int)picture->tasks.count : 0) + BOTTOM;
}

static void picture_deinit(struct chart_picture *picture)
{
    vec_free(&picture->tasks);
    vec_free(&picture->top_by_task);
}

struct error *draw_timechart(struct output *out, const struct chart *chart,
                             const struct chart_style *style)
{
    scoped(picture_deinit) struct chart_picture picture = {
        out,
        chart,
        style,
        {style->start, style->end, LEFT, (int)style->width - LEFT - RIGHT},
        .y = TOP};
    TRY(plan(&picture));
    svg_begin(&out->text, style->width, height_of(&picture), timechart_css);
    put_text(&out->text, "<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n");
    if (picture.shows_cpus)
        draw_cpus(&picture);
    if (picture.tasks.count)
        draw_tasks(&picture);
    vec_each (shown, &picture.tasks)
        draw_wakeups(&picture, &chart->tasks.items[shown->index],
                     picture.top_by_task.items[shown->index] + LANE / 2);
    autobuffer struct buffer marks = {0};
    draw_axis(&marks, &out->text, &picture.axis, TOP, picture.y);
    draw_notes(&picture);
    draw_head(&picture, buffer_string(&marks));
    svg_end(&out->text, timechart_js);
    return NULL;
}
