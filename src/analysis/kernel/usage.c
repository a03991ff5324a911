#include "analysis/kernel/usage.h"

// One task's time on one CPU. Both are indexes.
struct stay {
    u32 task, cpu;
    u64 time;
};

static struct cpu_usage *cpu_of(struct machine_usage *usage, const struct traced *event)
{
    i32 cpu = event->moment->sample.cpu;
    u32 id = map_intern(&usage->by_cpu, (u32)cpu, usage->cpus.count);
    return id < usage->cpus.count ? &usage->cpus.items[id]
                                  : vec_push(&usage->cpus, (struct cpu_usage){cpu});
}

static struct task_usage *task_of(struct machine_usage *usage, const struct cpu_usage *cpu, i32 tid)
{
    u32 id = map_intern(&usage->by_task, pair_key(tid ? 0 : cpu->cpu, tid), usage->tasks.count);
    return id < usage->tasks.count ? &usage->tasks.items[id]
                                   : vec_push(&usage->tasks, (struct task_usage){tid});
}

static void charge_task(struct machine_usage *usage, struct cpu_usage *cpu, struct task_usage *task,
                        u64 time)
{
    struct stay stay = {task - usage->tasks.items, cpu - usage->cpus.items};
    u32 id = map_intern(&usage->by_stay, pair_key(stay.task, stay.cpu), usage->stays.count);
    (id < usage->stays.count ? &usage->stays.items[id] : vec_push(&usage->stays, stay))->time +=
        time;
    task->runtime += time;
    *(task->tid ? &cpu->busy : &cpu->idle) += time;
}

// Charges the time since the CPU's last event. The first field of each is the task that was
// running.
static struct cpu_usage *advance(struct machine_usage *usage, const struct traced *event)
{
    struct cpu_usage *cpu = cpu_of(usage, event);
    struct task_usage *task = task_of(usage, cpu, (i32)event->values[0]);
    task->comm = task->comm ?: event->moment->thread->comm;
    bool is_known = cpu->since && cpu->running == task->tid;
    usage->unpaired += cpu->since && !is_known;
    u64 now = MAX(event->moment->sample.time, cpu->since), time = is_known ? now - cpu->since : 0;
    cpu->inside = is_known ? cpu->inside : 0;
    if (cpu->inside)
        *(cpu->inside & WORK_IRQ ? &cpu->irq : &cpu->softirq) += time;
    else
        charge_task(usage, cpu, task, time);
    cpu->total += time;
    cpu->since = now;
    cpu->running = task->tid;
    return cpu;
}

static void name_task(struct machine_usage *usage, struct task_usage *task, struct bytes name)
{
    autofree char *text = xstrndup((const char *)name.at, name.left);
    task->comm = intern_text(&usage->names, text);
}

static void on_switch(void *context, const struct traced *event)
{
    struct machine_usage *usage = context;
    struct cpu_usage *cpu = advance(usage, event);
    name_task(usage, task_of(usage, cpu, cpu->running), traced_text(event, 1));
    cpu->running = (i32)event->values[2];
    cpu->inside = 0;
    name_task(usage, task_of(usage, cpu, cpu->running), traced_text(event, 3));
}

#define HANDLERS(name, kind)                                                              \
    static void on_##name##_entry(void *usage, const struct traced *event)                \
    {                                                                                     \
        advance(usage, event)->inside |= ((struct machine_usage *)usage)->kinds & (kind); \
    }                                                                                     \
    static void on_##name##_exit(void *usage, const struct traced *event)                 \
    {                                                                                     \
        advance(usage, event)->inside &= ~(kind);                                         \
    }
HANDLERS(irq, WORK_IRQ)
HANDLERS(softirq, WORK_SOFTIRQ)

// Anything may have run among the records that were lost.
static void on_other(void *context, const struct moment *moment)
{
    struct machine_usage *usage = context;
    if (moment->record.type == PERF_RECORD_LOST)
        vec_each (cpu, &usage->cpus)
            if (moment->sample.cpu == cpu->cpu || moment->sample.cpu < 0)
                cpu->since = 0;
}

static int compare_cpus(const void *left, const void *right)
{
    return COMPARE(((const struct cpu_usage *)left)->cpu, ((const struct cpu_usage *)right)->cpu);
}

static void add_up(struct machine_usage *usage)
{
    vec_each (stay, &usage->stays)
        usage->tasks.items[stay->task].percent +=
            percent(stay->time, usage->cpus.items[stay->cpu].total);
    vec_keep(task, &usage->tasks,
             task->runtime && (!usage->name || streq(task->comm, usage->name)));
    vec_keep(cpu, &usage->cpus, cpu->total);
    vec_sort(&usage->cpus, compare_cpus);
    vec_each (cpu, &usage->cpus) {
        cpu->percent = percent(cpu->busy, cpu->total);
        usage->all.total += cpu->total;
        usage->all.busy += cpu->busy;
        usage->all.idle += cpu->idle;
        usage->all.irq += cpu->irq;
        usage->all.softirq += cpu->softirq;
    }
}

struct error *machine_usage_read(struct machine_usage *usage, struct stream *stream,
                                 const struct filter *filter)
{
    static const struct trace_handler table[] = {
        {"sched:sched_switch", on_switch, {"prev_pid", "prev_comm", "next_pid", "next_comm"}},
        {"irq:irq_handler_entry", on_irq_entry, {"common_pid"}},
        {"irq:irq_handler_exit", on_irq_exit, {"common_pid"}},
        {"irq:softirq_entry", on_softirq_entry, {"common_pid"}},
        {"irq:softirq_exit", on_softirq_exit, {"common_pid"}},
        {0},
    };
    scoped(handlers_deinit) struct handlers handlers = {table, usage, filter, on_other};
    TRY(handlers_read(&handlers, stream));
    add_up(usage);
    return NULL;
}

void machine_usage_deinit(struct machine_usage *usage)
{
    vec_free(&usage->tasks);
    vec_free(&usage->cpus);
    vec_free(&usage->stays);
    interner_deinit(&usage->names);
    map_deinit(&usage->by_cpu);
    map_deinit(&usage->by_task);
    map_deinit(&usage->by_stay);
}
