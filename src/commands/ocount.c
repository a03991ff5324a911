#include "base/clock.h"
#include "base/parse.h"
#include "capture/counting.h"
#include "commands/cli/target_options.h"
#include "commands/oprofile/common.h"
#include "commands/stat/display.h"
#include "host/interrupt.h"
#include "views/output.h"
#include "views/text/oprofile/counts.h"

#include <unistd.h>

struct interval {
    u64 length, most;
};

struct ocount_settings {
    struct op_common common;
    struct event_list events;
    struct target_request target;
    struct interval interval;
    const char *output;
    bool by_thread, by_cpu, brief;
};

static struct error *option_events(void *field, const char *text)
{
    return op_events_parse(field, text, false);
}

static struct error *option_interval(void *field, const char *text)
{
    struct interval *interval = field;
    const char *most = strchr(text, ':');
    autofree char *length = xstrndup(text, strcspn(text, ":"));
    if (!parse_u64(length, &interval->length) || !interval->length ||
        interval->length > UINT32_MAX ||
        (most && (!parse_u64(most + 1, &interval->most) || !interval->most)))
        return error_new("'%s' is not MILLISECONDS or MILLISECONDS:TIMES", text);
    interval->length *= MILLISECOND;
    return NULL;
}

#define SETTINGS struct ocount_settings
static const struct option options[] = {
    OPTION('p', "process-list", target.pids, "PIDS", "Count running processes, until Ctrl-C"),
    OPTION(0, "tree", target.trees, "PIDS", TREE_HELP),
    OPTION('r', "thread-list", target.tids, "TIDS",
           "Count running threads, without their children"),
    OPTION_FLAG('s', "system-wide", target.all_cpus, "Count the whole machine"),
    OPTION('C', "cpu-list", target.cpus, "CPUS", "Count these CPUs, as in 0,2-3"),
    OPTION_PARSED('e', "events", events, "EVENTS",
                  "What to count: NAME[:UNITMASK[:KERNEL[:USER]]],…", option_events),
    OPTION_FLAG('t', "separate-thread", by_thread, "With -p or -r, a row for each thread"),
    OPTION_FLAG('c', "separate-cpu", by_cpu, "With -s or -C, a row for each CPU"),
    OPTION_PARSED('i', "time-interval", interval, "MS[:TIMES]",
                  "Show the counts of every MS milliseconds, and stop after TIMES",
                  option_interval),
    OPTION_FLAG('b', "brief-format", brief, "Write [CPU or THREAD,]EVENT,COUNT,PERCENT"),
    OPTION('f', "output-file", output, "FILE", "Write to FILE"),
    OPTION_ACTION('V', "verbose", common.verbosity, "Say what is being done", option_op_verbose),
    OPTION_GROUP(op_common_options, common, NULL),
    {0},
};

static void settings_deinit(struct ocount_settings *settings)
{
    event_list_free(&settings->events);
}

static struct error *check(const struct ocount_settings *settings, bool has_command)
{
    const struct target_request *target = &settings->target;
    int targets =
        !!target->pids + !!target->trees + !!target->tids + target->all_cpus + !!target->cpus;
    if (targets > 1 || (!targets && !has_command))
        return error_new("name one of a command, -p, --tree, -r, -s and -C");
    if (settings->by_thread && !target_names_tasks(target))
        return error_new("-t needs -p, --tree or -r");
    if (settings->by_cpu && !target->all_cpus && !target->cpus)
        return error_new("-c needs -s or -C");
    return NULL;
}

static char *describe_target(const struct target_request *target, const char *command)
{
    return target->pids       ? xasprintf("the processes %s", target->pids)
           : target->trees    ? xasprintf("the process trees %s", target->trees)
           : target->tids     ? xasprintf("the threads %s", target->tids)
           : target->cpus     ? xasprintf("the CPUs %s", target->cpus)
           : target->all_cpus ? xstrdup("the whole system")
                              : xstrdup(command);
}

struct ocount_session {
    struct event_list *events;
    const struct event *stand_in; // a clock, shown only if cycles cannot be counted; or NULL
    struct notes *notes;
    struct target target;
    struct control control;
    struct counting counting;
    struct count_table table;
    struct count_round earlier;
    struct ocount_style style;
    struct output out;
};

static void session_deinit(struct ocount_session *session)
{
    counting_deinit(&session->counting);
    count_table_clear(&session->table);
    count_round_free(&session->earlier);
    control_close(&session->control);
    target_deinit(&session->target);
}

static bool is_cycles(const struct event *event)
{
    return event->attr.type == PERF_TYPE_HARDWARE &&
           (event->attr.config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

static struct error *choose_events(struct ocount_session *session)
{
    struct event_list *events = session->events;
    bool is_default = !events->count, has_cycles = false;
    TRY(is_default ? op_events_parse(events, "CPU_CLK_UNHALTED", false) : NULL);
    vec_each (event, events) {
        event->is_default = is_default;
        has_cycles |= is_cycles(event);
    }
    TRY(has_cycles ? event_list_parse(events, "task-clock") : NULL);
    session->stand_in = has_cycles ? vec_last(events) : NULL;
    return NULL;
}

static bool lacks_cycles(const struct ocount_session *session)
{
    vec_each (event, session->events)
        if (is_cycles(event) && event->unsupported)
            return true;
    return false;
}

// Drops the rows of cycles or those of their stand-in.
static void choose_rows(struct ocount_session *session)
{
    bool lacks = lacks_cycles(session);
    if (lacks)
        note_warning(session->notes, "this machine cannot count cycles; task-clock counts "
                                     "nanoseconds of CPU time instead");
    size_t kept = 0;
    vec_each (row, &session->table.rows) {
        if (lacks ? is_cycles(row->event) : row->event == session->stand_in)
            vec_free(&row->figures);
        else
            session->table.rows.items[kept++] = *row;
    }
    session->table.rows.count = kept;
}

static struct error *show_round(void *context, const struct count_round *round)
{
    struct ocount_session *session = context;
    count_table_add(&session->table, round, &session->earlier);
    count_table_finish(&session->table);
    choose_rows(session);
    put_op_count_table(&session->out.text, &session->table,
                       round->ends_interval ? clock_read(CLOCK_REALTIME) : 0, &session->style);
    output_flush(&session->out);
    count_table_clear(&session->table);
    count_round_keep(&session->earlier, round);
    return publish_counts(&session->out);
}

// The other counts have been shown, but a script must not take the run for complete.
static struct error *check_support(const struct ocount_session *session)
{
    vec_each (event, session->events)
        if (event->unsupported && !is_cycles(event))
            return error_remedy(error_new("this machine cannot count %s", event->name),
                                "'stethos list' shows the events that it has.");
    return NULL;
}

static struct error *count(struct ocount_session *session, const struct ocount_settings *settings,
                           struct invocation *call)
{
    TRY(output_open_file(&session->out, settings->output ?: "-"));
    output_make_live(&session->out);
    if (!*call->words && !settings->interval.most)
        console_say(call->console, "ocount: Press Ctl-c or 'kill -SIGINT %d' to stop counting",
                    getpid());
    struct error *error = counting_run(&session->counting, call->words);
    if (error) {
        output_abandon(&session->out);
        return error;
    }
    call->status = session->counting.status;
    return output_close(&session->out) ?: check_support(session);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct ocount_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    bool done;
    TRY(op_common_apply(call, &settings.common, &done));
    if (done)
        return NULL;
    struct error *error = check(&settings, *call->words);
    if (error)
        return usage_error(call, error);

    autofree char *target = describe_target(&settings.target, *call->words);
    enum count_place place = settings.by_cpu      ? PLACE_CPU
                             : settings.by_thread ? PLACE_THREAD
                                                  : PLACE_ALL;
    scoped(session_deinit) struct ocount_session session = {
        .events = &settings.events,
        .notes = call->notes,
        .table = {&settings.events, .layout.place = place},
        .style = {target, settings.brief},
    };
    TRY(target_resolve(&session.target, &settings.target, *call->words, call->notes));
    TRY(choose_events(&session));
    TRY(control_open(&session.control, &(struct control_request){0}, call->notes));
    session.counting = (struct counting){
        .events = &settings.events,
        .target = &session.target,
        .control = &session.control,
        .options = {.no_inherit = settings.target.tids, .notes = call->notes},
        .interval = settings.interval.length,
        .most_intervals = settings.interval.most,
        .listener = show_round,
        .context = &session,
    };
    TRY(interrupt_catch());
    return count(&session, &settings, call);
}

static const struct command ocount = {
    .name = "ocount",
    .group = GROUP_MEASURE,
    .summary = "Count events as OProfile does",
    .usage = "[OPTION]... COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PIDS | -r TIDS | -s | -C CPUS  [sleep SECONDS]",
    .description = "Counts CPU cycles, or CPU time where there are no counters. Events go by\n"
                   "OProfile's names or by those of 'stethos list'.",
    .examples = "stethos ocount -e CPU_CLK_UNHALTED,INST_RETIRED make\n"
                "stethos ocount -e page-faults -p 2807 --separate-thread\n"
                "stethos ocount --system-wide --separate-cpu -i 1000:10 -b -f counts.csv",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(ocount);
