#include "analysis/sched/replay.h"
#include "commands/sched/sched.h"

struct sched_replay_settings {
    struct table_settings table;
    u64 repeat;
};

#define SETTINGS struct sched_replay_settings
static const struct option options[] = {
    OPTION('r', "repeat", repeat, "N", "Do it N times (10); 0 is until Ctrl-C"),
    OPTION_GROUP(table_options, table, NULL),
    {0},
};

struct replay_row {
    const char *type, *comm;
    i32 tid;
    u64 index, events;
};

#define ROW struct replay_row
static const struct table_column cast_columns[] = {
    {CELL(TEXT, type), "type"},
    {CELL(COUNT, index), NULL, NULL, 6, " "},
    {CELL(TEXT, comm), "comm", NULL, 20, " ("},
    {CELL(ID, tid), "tid", NULL, 10, ":"},
    {CELL(COUNT, events), "events", .before = "), nr_events: "},
    {0},
};
#undef ROW

struct round_row {
    const char *type;
    u64 number, elapsed, average, cpu_time, average_cpu_time;
};

#define ROW struct round_row
static const struct table_column round_columns[] = {
    {CELL(TEXT, type), "type", .needs = JSON_ONLY},
    {CELL(COUNT, number), "round", NULL, -3, "#"},
    {CELL(ROUNDED_MS, elapsed), "elapsed_ns", .before = ": "},
    {CELL(ROUNDED_MS, average), "avg_elapsed_ns", .before = ", ravg: "},
    {CELL(ROUNDED_MS, cpu_time), "cpu_ns", .before = ", cpu: "},
    {CELL(ROUNDED_MS, average_cpu_time), "avg_cpu_ns", .before = " / "},
    {0},
};

static void print_cast(struct sheet *sheet, const struct replay_script *replay_script)
{
    u64 counts[ATOM_WAKE + 1] = {0};
    vec_each (replayed_task, &replay_script->replayed_tasks)
        vec_each (atom, &replayed_task->atoms)
            counts[atom->kind]++;
    sheet_text(sheet,
               "nr_run_events:        %" PRIu64 "\nnr_sleep_events:      %" PRIu64
               "\nnr_wakeup_events:     %" PRIu64 "\n",
               counts[ATOM_RUN], counts[ATOM_SLEEP] + counts[ATOM_WAIT], counts[ATOM_WAKE]);
    vec_each (replayed_task, &replay_script->replayed_tasks)
        sheet_row(sheet, NULL, cast_columns,
                  &(struct replay_row){"task", replayed_task->name, replayed_task->tid,
                                       replayed_task - replay_script->replayed_tasks.items,
                                       replayed_task->atoms.count});
    sheet_rule(sheet, 60);
}

static struct error *perform(struct sheet *sheet, const struct replay_script *replay_script,
                             u64 repeat)
{
    struct replay_times sum = {0}, one;
    for (u64 round = 1; repeat == 0 || round <= repeat; round++) {
        output_flush(sheet->out);
        if (sheet->out->failure)
            break;
        TRY(replay_script_run(replay_script, &one));
        sum.elapsed += one.elapsed;
        sum.cpu_time += one.cpu_time;
        sheet_row(sheet, NULL, round_columns,
                  &(struct round_row){"round", round, one.elapsed, sum.elapsed / round,
                                      one.cpu_time, sum.cpu_time / round});
    }
    return NULL;
}

static struct error *run(struct invocation *call)
{
    struct sched_replay_settings settings = {.repeat = 10, .table.output = "-"};
    TRY(invocation_parse(call, &settings));
    scoped(table_job_deinit) struct table_job table_job = {0};
    TRY(table_job_open(&table_job, call, &settings.table, SWITCH_EVENT, SCHED_RECORDER));
    scoped(replay_deinit) struct replay replay = {0};
    TRY(replay_read(&replay, &table_job.recording.stream));
    TRY(need_switches(&replay.scheduler, SCHED_RECORDER));
    warn_of_sched_flaws(call, &replay.scheduler);
    TRY(table_job_begin(&table_job, &settings.table));
    struct sheet sheet = {&table_job.out, settings.table.json, .json.out = &table_job.out.text};
    print_cast(&sheet, &replay.replay_script);
    TRY(perform(&sheet, &replay.replay_script, settings.repeat));
    return table_job_end(&table_job, call);
}

const struct command sched_replay = {
    .name = "sched replay",
    .summary = "Act out the recording with real processes",
    .usage = "[OPTION]...",
    .description =
        "Starts a process called :NAME for each task. It runs, sleeps and wakes the others as "
        "that\n"
        "task did. Each round prints its time and CPU time in milliseconds, with their averages.",
    .examples = "stethos sched replay\n"
                "stethos sched replay -r 0 & top",
    .options = options,
    .run = run,
};
