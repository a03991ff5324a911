#include "views/text/kernel/sched.h"

#include "profile/named_frames.h"
#include "views/escape.h"
#include "views/text/quality.h"

enum {
    NAME_WIDTH = 30,
    TIMES_WIDTH = 34, // of the three columns of times, with their margins

    SHOWS_RUNS = 1 << 0,
    SHOWS_WAITS = 1 << 1,
};

// A task's name as it is shown, kept because it is printed millions of times.
struct task_label {
    const char *comm;
    i32 tid, pid;
    struct buffer text;
    size_t width;
};

struct timehist_printer {
    struct sheet sheet;
    struct buffer *text;
    const struct timehist_style *style;
    struct history *history;
    struct stream *stream;
    int cpus;
    VEC(struct task_label) labels;
    struct callchain callchain;
};

static void put_name(struct buffer *out, const char *comm, i32 tid, i32 pid)
{
    put_printable(out, comm);
    if (pid > 0 && pid != tid)
        put_format(out, "[%d/%d]", tid, pid);
    else if (tid)
        put_format(out, "[%d]", tid);
}

static void put_task(struct timehist_printer *printer, const struct sched_task *task, int width)
{
    struct task_label *label = task_item(&printer->labels, task);
    if (label->comm != task->comm || label->tid != task->tid || label->pid != task->pid) {
        *label = (struct task_label){task->comm, task->tid, task->pid, label->text};
        label->text.size = 0;
        put_name(&label->text, task->comm, task->tid, task->pid);
        label->width = printable_width(buffer_string(&label->text));
    }
    put_bytes(printer->text, label->text.data, label->text.size);
    put_repeated(printer->text, ' ', width - (ptrdiff_t)label->width);
}

// ---- Lines

static void print_heading(struct timehist_printer *printer)
{
    static const char rule[] = "------------------------------";
    static const char *const lines[][8] = {
        {"time", "cpu", "task name", "prio", "wait time", "sch delay", "run time", "state"},
        {"", "", "[tid/pid]", "", "(msec)", "(msec)", "(msec)", ""},
        {rule, rule, rule, rule, rule, rule, rule, rule},
    };
    struct buffer *text = printer->text;
    for (size_t line = 0; line < ARRAY_SIZE(lines); line++) {
        const char *const *words = lines[line];
        put_format(text, "%15.15s %6.6s ", words[0], words[1]);
        for (int cpu = -1; printer->style->cpu_visual && cpu <= printer->cpus; cpu++)
            put_char(text, (char)(cpu < 0 || cpu == printer->cpus || line == 1 ? ' '
                                  : line                                       ? '-'
                                         : "0123456789abcdef"[cpu % 16]));
        put_format(text, " %-*s", NAME_WIDTH, words[2]);
        if (printer->style->priority)
            put_format(text, "  %-8.8s", words[3]);
        put_format(text, "  %9.9s  %9.9s  %9.9s", words[4], words[5], words[6]);
        if (printer->style->pre_migrations)
            put_format(text, "  %9.*s", line ? 9 : 12, line ? words[6] : "pre-mig time");
        if (printer->style->state)
            put_format(text, "  %5.5s", words[7]);
        put_char(text, '\n');
    }
}

static void begin_line(struct timehist_printer *printer, u64 time, char mark)
{
    struct buffer *text = printer->text;
    int here = printer->history->scheduler.cpu;
    put_cell(text, CELL_SECONDS, &time, 15);
    put_text(text, " [");
    put_decimal(text, here, 4, '0');
    put_text(text, "]  ");
    for (int cpu = 0; printer->style->cpu_visual && cpu < printer->cpus + 2; cpu++)
        put_char(text, (char)(cpu == here ? mark : ' '));
}

static void end_line(struct timehist_printer *printer)
{
    if (printer->sheet.is_json)
        json_close(&printer->sheet.json, '}');
    else
        put_char(printer->text, '\n');
    output_drain(printer->sheet.out);
}

static struct json *begin_object(struct timehist_printer *printer, const char *type, u64 time,
                                 const struct sched_task *task)
{
    struct json *json = &printer->sheet.json;
    json_open(json, NULL, '{');
    json_string(json, "type", type);
    json_u64(json, "time_ns", time);
    json_u64(json, "cpu", printer->history->scheduler.cpu);
    if (task) {
        json_string(json, "comm", task->comm);
        json_i64(json, "tid", task->tid);
    }
    return json;
}

// Every stack starts with these.
static bool is_scheduler(const char *function)
{
    return streq(function, "__schedule") || streq(function, "schedule") ||
           streq(function, "preempt_schedule") || starts_with(function, "perf_trace_") ||
           starts_with(function, "__traceiter_");
}

static void put_stack(struct timehist_printer *printer, const struct moment *moment)
{
    struct frames *frames = &printer->stream->frames;
    stream_callchain(printer->stream, moment, &printer->callchain);
    const step_vec *steps = &printer->callchain.steps;
    struct frame_walk walk = frame_walk_steps(frames, steps->items, steps->count);
    for (u64 shown = 0; frame_walk_next(&walk);) {
        const char *name = named_frame_function(&walk.named) ?: "[unknown]";
        if (walk.step->in_kernel && is_scheduler(name))
            continue;
        if (shown++ == printer->style->max_stack)
            break;
        if (printer->sheet.is_json) {
            json_string(&printer->sheet.json, NULL, name);
        } else {
            put_text(printer->text, shown > 1 ? " <- " : "   ");
            put_printable(printer->text, name);
        }
    }
}

static bool has_stack(const struct timehist_printer *printer, const struct sched_switch *change)
{
    return printer->style->stacks && change->out->tid && change->in &&
           event_has_stacks(change->moment->sample.event);
}

#define ROW struct turn
static const struct table_column turn_columns[] = {
    {CELL(MILLISECONDS, wait), "wait_ns"},
    {CELL(MILLISECONDS, delay), "delay_ns"},
    {CELL(MILLISECONDS, run), "run_ns"},
    {0},
};
#undef ROW

static void write_turn(void *context, const struct turn *turn)
{
    struct timehist_printer *printer = context;
    const struct sched_switch *change = turn->change;
    struct json *json = begin_object(printer, "turn", turn->time, change->out);
    write_cells(json, turn_columns, turn);
    if (printer->style->pre_migrations)
        json_u64(json, "pre_migration_ns", turn->change->out->before_migration);
    json_bytes(json, "state", change->out->tid ? &change->letter : "I", 1);
    json_i64(json, "prio", change->priority);
    if (change->in) {
        json_string(json, "next_comm", change->in->comm);
        json_i64(json, "next_tid", change->in->tid);
    }
    if (has_stack(printer, change)) {
        json_open(json, "stack", '[');
        put_stack(printer, change->moment);
        json_close(json, ']');
    }
    end_line(printer);
}

static void put_priority(struct buffer *text, const struct sched_switch *change)
{
    size_t start = text->size;
    put_char(text, ' ');
    if (change->out->priority >= 0 && change->out->priority != change->priority)
        put_format(text, "%d->", change->out->priority);
    put_format(text, "%d ", change->priority);
    put_repeated(text, ' ', 10 - (ptrdiff_t)(text->size - start));
}

static void print_turn(void *context, const struct turn *turn)
{
    struct timehist_printer *printer = context;
    const struct timehist_style *style = printer->style;
    const struct sched_switch *change = turn->change;
    struct buffer *text = printer->text;
    begin_line(printer, turn->time, change->out->tid ? 's' : 'i');
    if (change->out->tid)
        put_task(printer, change->out, NAME_WIDTH);
    else
        put_padded(text, "<idle>", -NAME_WIDTH);
    put_char(text, ' ');
    if (style->priority)
        put_priority(text, change);
    for (const struct table_column *column = turn_columns; column->kind; column++) {
        put_cell(text, column->kind, (const char *)turn + column->offset, 10);
        put_char(text, ' ');
    }
    if (style->pre_migrations) {
        put_cell(text, CELL_MILLISECONDS, &change->out->before_migration, 10);
        put_char(text, ' ');
    }
    if (style->state)
        put_format(text, " %5c ", change->out->tid ? change->letter : 'I');
    if (style->next && change->in) {
        autofree char *next =
            change->in->tid ? xasprintf(" next: %s[%d]", change->in->comm, change->in->tid)
                            : xasprintf(" next: swapper/%d[0]", printer->history->scheduler.cpu);
        put_padded(text, next, -NAME_WIDTH - 1);
    } else if (style->wakeups) {
        put_repeated(text, ' ', NAME_WIDTH + 2);
    }
    if (has_stack(printer, change))
        put_stack(printer, change->moment);
    end_line(printer);
}

// "ACTOR      verb: TASK", which the caller ends.
static void begin_event(struct timehist_printer *printer, const char *verb, char mark,
                        const struct sched_task *task, const struct sched_task *actor)
{
    u64 now = printer->history->scheduler.now;
    if (printer->sheet.is_json) {
        struct json *json = begin_object(printer, verb, now, task);
        json_string(json, "by_comm", actor->comm);
        json_i64(json, "by_tid", actor->tid);
        return;
    }
    begin_line(printer, now, mark);
    put_task(printer, actor, NAME_WIDTH);
    put_repeated(printer->text, ' ', 1 + TIMES_WIDTH + (printer->style->priority ? 10 : 0));
    put_text(printer->text, verb);
    put_text(printer->text, ": ");
    put_task(printer, task, 0);
}

static void print_wakeup(void *printer, const struct sched_task *task,
                         const struct sched_task *waker)
{
    begin_event(printer, "awakened", ' ', task, waker);
    end_line(printer);
}

static void print_migration(void *context, const struct sched_task *task,
                            const struct sched_task *mover, i32 from, i32 to)
{
    struct timehist_printer *printer = context;
    begin_event(printer, "migrated", 'm', task, mover);
    sheet_text(&printer->sheet, " cpu %d => %d", from, to);
    if (printer->sheet.is_json) {
        json_i64(&printer->sheet.json, "from_cpu", from);
        json_i64(&printer->sheet.json, "to_cpu", to);
    }
    end_line(printer);
}

static void print_loss(void *context, u64 count)
{
    struct timehist_printer *printer = context;
    const struct scheduler *scheduler = &printer->history->scheduler;
    if (printer->sheet.is_json)
        json_u64(begin_object(printer, "lost", scheduler->now, NULL), "events", count);
    else
        put_cell(printer->text, CELL_SECONDS, &scheduler->now, 15);
    sheet_text(&printer->sheet, " lost %" PRIu64 " events on cpu %d", count, scheduler->cpu);
    end_line(printer);
}

// ---- The summary

static void put_summed_task(struct buffer *out, const void *row)
{
    const struct turn_sums *sums = row;
    autobuffer struct buffer name = {0};
    put_name(&name, sums->comm, sums->tid, sums->pid);
    put_padded(out, buffer_string(&name), NAME_WIDTH);
}

static void put_deviation(struct buffer *out, const void *row)
{
    put_format(out, "%5.2f", ((const struct turn_sums *)row)->deviation);
}

#define ROW struct turn_sums
static const struct table_column task_columns[] = {
    {CELL(TEXT, comm), "comm", .put = put_summed_task},
    {CELL(ID, tid), "tid", .needs = JSON_ONLY},
    {CELL(ID, pid), "pid", .needs = JSON_ONLY},
    {CELL(ID, parent), "parent", NULL, 5, "   "},
    {CELL(COUNT, count), "count", NULL, 9, "  "},
    {CELL(MILLISECONDS, run), "run_ns", NULL, 12, " ", "run"},
    {CELL(MILLISECONDS, least), "min_run_ns", NULL, 10, " ", .needs = SHOWS_RUNS},
    {CELL(MILLISECONDS, average), "avg_run_ns", NULL, 10, "  ", .needs = SHOWS_RUNS},
    {CELL(MILLISECONDS, most), "max_run_ns", NULL, 10, "  ", .needs = SHOWS_RUNS},
    {CELL(SHARE, deviation), "stddev_percent", .before = "   ", .needs = SHOWS_RUNS,
     .put = put_deviation},
    {CELL(COUNT, migrations), "migrations", NULL, 5, "   ", .needs = SHOWS_RUNS},
    {CELL(MILLISECONDS, sleep), "sleep_ns", NULL, 10, " ", .needs = SHOWS_WAITS},
    {CELL(MILLISECONDS, blocked), "iowait_ns", NULL, 10, "  ", .needs = SHOWS_WAITS},
    {CELL(MILLISECONDS, preempted), "preempt_ns", NULL, 10, "  ", .needs = SHOWS_WAITS},
    {CELL(MILLISECONDS, delay), "delay_ns", NULL, 10, "  ", .needs = SHOWS_WAITS},
    {0},
};
#undef ROW

struct idle_row {
    i32 cpu;
    u64 time;
    double share;
};

static void put_idle_share(struct buffer *out, const void *row)
{
    put_format(out, "(%6.2f%%)", ((const struct idle_row *)row)->share);
}

#define ROW struct idle_row
static const struct table_column idle_columns[] = {
    {CELL(ID, cpu), "cpu", NULL, 2, "    CPU "},
    {CELL(MILLISECONDS, time), "idle_ns", NULL, 10, " idle for "},
    {CELL(SHARE, share), "percent", .before = "  msec  ", .put = put_idle_share},
    {0},
};
#undef ROW

struct totals {
    u64 tasks, switches, run, elapsed, cpus;
};

#define ROW struct totals
static const struct table_column total_columns[] = {
    {CELL(COUNT, tasks), "tasks", .before = "\n    Total number of unique tasks: "},
    {CELL(COUNT, switches), "switches", .before = "\nTotal number of context switches: "},
    {CELL(MILLISECONDS, run), "run_ns", NULL, 6, "\n           Total run time (msec): "},
    {CELL(MILLISECONDS, elapsed), "elapsed_ns", NULL, 6, "\n    Total scheduling time (msec): "},
    {CELL(COUNT, cpus), "cpus", .before = "  (x "},
    {CELL_NONE, .before = ")"},
    {0},
};

static int compare_cpus(const void *a, const void *b)
{
    return COMPARE(((const struct idle_row *)a)->cpu, ((const struct idle_row *)b)->cpu);
}

static void print_summary_heading(struct sheet *sheet, bool of_idleness)
{
    bool waits = sheet->shows & SHOWS_WAITS;
    sheet_text(
        sheet, "\n%s summary\n%*s  parent  %s\n",
        of_idleness ? "Idle-time"
        : waits     ? "Wait-time"
                    : "Runtime",
        NAME_WIDTH, "comm",
        of_idleness
            ? "sched-out    idle-time   min-idle    avg-idle    max-idle  stddev  migrations"
        : waits ? " sched-in     run-time      sleep      iowait     preempt       delay"
                : " sched-in     run-time    min-run     avg-run     max-run  stddev  migrations");
    sheet_text(sheet,
               "%*s            (count)       (msec)     (msec)      (msec)      (msec)       %s\n",
               NAME_WIDTH, "", waits ? "(msec)" : "%");
    sheet_rule(sheet, 117);
}

static void print_summary(struct timehist_printer *printer, struct recording *recording)
{
    struct history *history = printer->history;
    struct sheet *sheet = &printer->sheet;
    struct totals totals = {history->tasks.count, .elapsed = history->end - history->start,
                            .cpus = printer->cpus};
    vec_each (task, &history->tasks) {
        totals.switches += task->count;
        totals.run += task->run;
    }
    autovec VEC(struct idle_row) idle = {0};
    vec_each (task, &history->idle) {
        totals.switches += history->idle_only ? 0 : task->count;
        vec_push(&idle,
                 (struct idle_row){task->cpu, task->run, percent(task->run, totals.elapsed)});
    }
    vec_sort(&idle, compare_cpus);
    table_sort(task_columns, TABLE_ROWS(&history->tasks), &(string_vec){(char *[]){"run"}, 1});

    sheet_open(sheet, sheet->out, sheet->is_json);
    sheet->shows = printer->style->state && !history->idle_only ? SHOWS_WAITS : SHOWS_RUNS;
    if (sheet->is_json)
        json_string(&sheet->json, "type", "summary");
    print_summary_heading(sheet, history->idle_only);
    sheet_rows(sheet, "tasks", task_columns, TABLE_ROWS(&history->tasks));
    sheet_text(sheet, "%s", idle.count ? "\nIdle stats:\n" : "");
    sheet_rows(sheet, "idle", idle_columns, TABLE_ROWS(&idle));
    sheet_row(sheet, "total", total_columns, &totals);
    if (sheet->is_json) {
        write_sched_flaws(&sheet->json, &history->scheduler.flaws);
        write_quality(&sheet->json, "quality", recording_quality(recording));
    }
    sheet_close(sheet);
}

struct error *print_timehist(struct output *out, bool as_json, const struct timehist_style *style,
                             struct history *history, struct recording *recording)
{
    struct timehist_printer printer = {
        {out, as_json, .json.out = &out->text}, &out->text, style, history, &recording->stream,
        recorded_cpu_count(recording)};
    if (!style->summary_only) {
        history->context = &printer;
        history->on_turn = as_json ? write_turn : print_turn;
        history->on_wakeup = style->wakeups ? print_wakeup : NULL;
        history->on_migration = style->migrations ? print_migration : NULL;
        history->on_loss = print_loss;
        if (!as_json)
            print_heading(&printer);
    }
    struct error *error = history_read(history, &recording->stream, &out->failure);
    if (!error && history->scheduler.switches && (style->summary_only || style->with_summary))
        print_summary(&printer, recording);
    history->context = NULL;
    vec_each (label, &printer.labels)
        buffer_free(&label->text);
    vec_free(&printer.labels);
    vec_free(&printer.callchain.steps);
    return error;
}
