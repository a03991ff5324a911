#include "commands/sched/sched.h"

struct error *choose_sched_events(struct record_request *request, void *settings)
{
    struct target_request *target = &request->target;
    preset_narrow_target(target);
    request->sampling.switches |= !target->all_cpus && !target->cpus;
    TRY(preset_add(request, SWITCH_EVENT, PRESET_NEEDED));
    TRY(preset_add(request,
                   kernel_has_tracepoint("sched:sched_waking") ? "sched:sched_waking"
                                                               : "sched:sched_wakeup",
                   PRESET_NO_STACKS));
    static const char *const others[] = {"sched:sched_wakeup_new", "sched:sched_stat_runtime",
                                         "sched:sched_process_fork", "sched:sched_migrate_task"};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        TRY(preset_add(request, others[i], PRESET_NO_STACKS));
    return NULL;
}

struct error *need_switches(const struct scheduler *scheduler, const char *recorder)
{
    if (scheduler->switches)
        return NULL;
    TRY(need_tracepoint(scheduler->stream, SWITCH_EVENT, recorder));
    return error_remedy(error_new("no task left a CPU in %s", scheduler->stream->name),
                        "Record for longer, as in 'stethos %s -- sleep 5'.", recorder);
}

void warn_of_sched_flaws(struct invocation *call, const struct scheduler *scheduler)
{
    const struct sched_flaws *flaws = &scheduler->flaws;
    if (!stream_find_tracepoint(scheduler->stream, "sched:sched_waking") &&
        !stream_find_tracepoint(scheduler->stream, "sched:sched_wakeup"))
        note_warning(call->notes,
                     "the recording has no wakeups, so a delay is known only after preemption.\n"
                     "'stethos " SCHED_RECORDER "' records them.");
    else if (flaws->missed_wakeups)
        note_warning(
            call->notes,
            "%" PRIu64 " sleeps ended with no wakeup recorded, so their delays are left out%s",
            flaws->missed_wakeups,
            scheduler->follows_tasks ? ".\nRecord the whole machine to see every wakeup." : "");
    if (flaws->missed_switches)
        note_warning(call->notes,
                     "%" PRIu64 " of %" PRIu64 " switches do not follow from the one before, so "
                     "the times that end there are left out.\n"
                     "Events were lost, or only some tasks or CPUs were recorded.",
                     flaws->missed_switches, scheduler->switches);
    if (flaws->dropped_times)
        note_warning(call->notes, "%" PRIu64 " times reach across lost events, and are left out",
                     flaws->dropped_times);
    if (flaws->unordered)
        note_warning(call->notes,
                     "%" PRIu64 " events are out of order, and take the time of the one before",
                     flaws->unordered);
    if (flaws->reused_tids)
        note_warning(call->notes,
                     "%" PRIu64 " thread ids were reused; each use is a task of its own",
                     flaws->reused_tids);
}

static struct error *run_record(struct invocation *call)
{
    return record_with_preset(call, &(struct record_settings){.request.target.all_cpus = true},
                              choose_sched_events);
}

static const struct command sched_record = {
    .name = SCHED_RECORDER,
    .summary = "Record every switch, wakeup and migration",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... [-p PID] [-- sleep SECONDS]",
    .description = "Records the whole machine, unless -p, -t, --tree or -u names tasks or "
                   "--no-all-cpus keeps it to\n"
                   "the command. With -g, each switch has the stack at which the task stopped.",
    .examples = "stethos sched record -- sleep 5\n"
                "stethos sched record -p 1234 -- sleep 5\n"
                "stethos sched record -g --no-all-cpus ./app",
    .options = record_options,
    .operands = OPERANDS_COMMAND,
    .run = run_record,
};

static const struct command sched_script = {
    .name = "sched script",
    .summary = "Print every event, as 'stethos script' does; also called trace",
    .alias = "trace",
    .same_as = "script",
};

static const struct command sched = {
    .name = "sched",
    .group = GROUP_MEASURE,
    .summary = "Record and analyse what the scheduler does",
    .usage = "SUBCOMMAND [OPTION]...",
    .examples = "stethos sched record -- sleep 5\n"
                "stethos sched latency --sort max\n"
                "stethos sched timehist -w",
    .options = input_options,
    .subcommands = (const struct command *const[]){&sched_record, &sched_latency, &sched_timehist,
                                                   &sched_map, &sched_script, &sched_replay, NULL},
};
COMMAND(sched);
