#include "views/text/kernel/sched.h"

#include "host/cpus.h"
#include "views/escape.h"

// Two characters, as in perf. After 260 tasks they go round again.
struct tag {
    char text[3];
    const char *told; // the name under which it was last introduced
    bool coloured;
};

struct mapper {
    struct sheet sheet;
    const struct map_style *style;
    struct scheduler *scheduler;
    VEC(struct tag) by_task;
    VEC(struct tag) by_cpu;
    int_vec columns; // the CPU of each
    u32 tags_given;
    const char *idle_told; // the idle tasks are introduced as one
};

struct map_row {
    u64 time;
    i32 cpu, tid, previous_tid;
    const char *comm, *previous_comm;
};

#define ROW struct map_row
static const struct table_column json_columns[] = {
    {CELL(SECONDS, time), "time_ns"},
    {CELL(ID, cpu), "cpu"},
    {CELL(TEXT, comm), "comm"},
    {CELL(ID, tid), "tid"},
    {CELL(TEXT, previous_comm), "prev_comm"},
    {CELL(ID, previous_tid), "prev_tid"},
    {0},
};

int recorded_cpu_count(const struct recording *recording)
{
    struct bytes counts = header_feature(&recording->reader.header, FEATURE_NRCPUS);
    u32 count = get_u32(&counts);
    return count && count <= HIGHEST_CPU ? (int)count : 1;
}

static bool is_chosen(const struct map_style *style, const struct sched_task *task)
{
    vec_each (name, &style->names)
        if (style->fuzzy ? strstr(task->comm, *name) != NULL : streq(task->comm, *name))
            return true;
    return !style->names.count;
}

static struct tag *tag_of(struct mapper *mapper, const struct sched_task *task)
{
    struct tag *tag = task_item(&mapper->by_task, task);
    if (!task->tid) {
        strcpy(tag->text, ". ");
    } else if (!is_chosen(mapper->style, task)) {
        strcpy(tag->text, "- ");
    } else if (*tag->text < 'A') {
        u32 number = mapper->tags_given++;
        *tag = (struct tag){{(char)('A' + number % 26), (char)('0' + number / 26 % 10)}};
        tag->coloured = int_vec_has(&mapper->style->coloured_tids, task->tid);
    }
    return tag;
}

// Returns whether the CPU is new to a compact map.
static bool add_column(struct mapper *mapper, int cpu)
{
    bool is_new = mapper->style->compact && !int_vec_has(&mapper->columns, cpu);
    if (is_new)
        vec_push(&mapper->columns, cpu);
    while (!mapper->style->compact && (int)mapper->columns.count <= cpu)
        vec_push(&mapper->columns, (int)mapper->columns.count);
    vec_extend(&mapper->by_cpu, (size_t)cpu + 1, 0);
    return is_new;
}

static void put_coloured(struct output *out, const char *text, bool coloured, enum colour colour)
{
    if (coloured)
        output_colour(out, colour);
    put_text(&out->text, text);
    if (coloured)
        output_colour(out, COLOUR_PLAIN);
}

static void put_cpus(struct mapper *mapper, int changed)
{
    struct output *out = mapper->sheet.out;
    put_text(&out->text, "  ");
    vec_each (cpu, &mapper->columns) {
        const struct tag *tag = &mapper->by_cpu.items[*cpu];
        put_coloured(out, *cpu == changed ? "*" : " ",
                     *cpu == changed && int_vec_has(&mapper->style->coloured_cpus, *cpu),
                     COLOUR_RED);
        put_coloured(out, *tag->text ? tag->text : "  ", tag->coloured, COLOUR_GREEN);
        put_char(&out->text, ' ');
    }
    put_text(&out->text, "  ");
    put_cell(&out->text, CELL_SECONDS, &mapper->scheduler->now, 12);
    put_text(&out->text, " secs ");
}

// `task` is NULL if the CPU went to one that is not recorded.
static void show(struct mapper *mapper, const struct sched_task *task,
                 const struct sched_task *previous)
{
    const struct map_style *style = mapper->style;
    int cpu = mapper->scheduler->cpu;
    bool is_new_column = add_column(mapper, cpu);
    struct tag *tag = task ? tag_of(mapper, task) : NULL;
    mapper->by_cpu.items[cpu] = tag ? *tag : (struct tag){"- "};
    bool chosen = task && is_chosen(style, task);
    if ((style->cpus.count && !int_vec_has(&style->cpus, cpu)) ||
        !(chosen || (previous && is_chosen(style, previous))))
        return;
    if (mapper->sheet.is_json) {
        struct map_row row = {mapper->scheduler->now,   cpu,
                              task ? task->tid : -1,    previous ? previous->tid : -1,
                              task ? task->comm : NULL, previous ? previous->comm : NULL};
        sheet_row(&mapper->sheet, NULL, json_columns, &row);
        return;
    }
    struct buffer *text = &mapper->sheet.out->text;
    put_cpus(mapper, cpu);
    const char **told = !chosen ? NULL : task->tid ? &tag->told : &mapper->idle_told;
    if (told && *told != task->comm) {
        put_format(text, "%s => ", tag->text);
        put_printable(text, *told = task->comm);
        put_format(text, ":%d", task->tid);
    }
    if (is_new_column)
        put_format(text, " (CPU %d)", cpu);
    put_char(text, '\n');
    output_drain(mapper->sheet.out);
}

static void on_switch(void *context, const struct sched_switch *change)
{
    struct mapper *mapper = context;
    bool goes_idle = change->in && !change->in->tid;
    show(mapper, goes_idle || !mapper->scheduler->follows_tasks ? change->in : NULL, change->out);
}

static void on_arrival(void *context, struct sched_task *task)
{
    struct mapper *mapper = context;
    if (mapper->scheduler->follows_tasks)
        show(mapper, task, NULL);
}

static void on_end(void *context, struct sched_task *task)
{
    struct mapper *mapper = context;
    *task_item(&mapper->by_task, task) = (struct tag){0};
}

struct error *print_sched_map(struct output *out, bool as_json, const struct map_style *style,
                              struct scheduler *scheduler, struct recording *recording)
{
    static const struct sched_observer observer = {
        .switched = on_switch, .arrived = on_arrival, .ended = on_end};
    struct mapper mapper = {{out, as_json, .json.out = &out->text}, style, scheduler};
    if (!style->compact)
        add_column(&mapper, recorded_cpu_count(recording) - 1);
    *scheduler = (struct scheduler){&observer, &mapper};
    struct error *error = scheduler_read(scheduler, &recording->stream, &out->failure);
    scheduler->context = NULL;
    vec_free(&mapper.by_task);
    vec_free(&mapper.by_cpu);
    vec_free(&mapper.columns);
    return error;
}
