// The runs: one command repeated, or several taking turns.
#include "base/file.h"
#include "commands/stat/settings.h"

#include "capture/counting.h"
#include "commands/cli/gate_options.h"
#include "host/interrupt.h"
#include "host/permissions.h"
#include "host/workload.h"
#include "record/counts/file.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

struct stat_session {
    struct stat_settings *settings;
    struct notes *notes;
    struct target target;
    struct control control;
    struct counting counting;
    struct count_writer recording;
    struct error *regression; // that the gate has found, or NULL
};

static void session_deinit(struct stat_session *session)
{
    error_free(session->regression);
    counting_deinit(&session->counting);
    count_writer_deinit(&session->recording);
    control_close(&session->control);
    target_deinit(&session->target);
}

static char *title_of(const struct target *target, char *const *argv)
{
    const struct target_request *request = &target->request;
    if (request->trees)
        return xasprintf("process tree '%s'", request->trees);
    if (request->pids || request->tids)
        return xasprintf("%s id '%s'", request->pids ? "process" : "thread",
                         request->pids ?: request->tids);
    if (request->user)
        return xasprintf("user '%s'", request->user);
    if (target->kind != TARGET_COMMAND)
        return request->cpus ? xasprintf("'CPU(s) %s'", request->cpus) : xstrdup("'system wide'");
    struct buffer title = {0};
    for (char *const *word = argv; *word; word++)
        put_format(&title, "%c%s", word == argv ? '\'' : ' ', *word);
    put_char(&title, '\'');
    return buffer_take(&title);
}

static struct error *run_hook(const char *option, const char *script)
{
    if (!script)
        return NULL;
    scoped(workload_deinit) struct workload shell = {0};
    char *const argv[] = {"/bin/sh", "-c", (char *)script, NULL};
    TRY(workload_prepare(&shell, argv, false));
    TRY(workload_release(&shell));
    if (workload_wait(&shell) == 0 || interrupted())
        return NULL;
    return error_new("the %s command failed with status %d", option, shell.status);
}

static struct error *run_once(struct stat_session *session, char *const *argv)
{
    TRY(run_hook("--pre", session->settings->before));
    if (session->settings->sync)
        sync();
    TRY(counting_run(&session->counting, argv));
    return run_hook("--post", session->settings->after);
}

static bool wants_run(const struct stat_session *session, int done)
{
    int runs = session->settings->runs;
    return (!runs || done < runs) && !session->counting.stopped;
}

// A run that was cut short would only spoil the mean of those before it.
static bool is_spoilt(const struct stat_session *session, const struct count_table *table)
{
    return session->counting.stopped && table->elapsed.count;
}

static struct error *measure_round(void *context, const struct count_round *round)
{
    struct stat_session *session = context;
    struct display *display = &session->settings->display;
    if (session->settings->records)
        TRY(count_writer_add(&session->recording, round));
    return !round->ends_interval && is_spoilt(session, &display->total)
               ? NULL
               : display_round(display, round);
}

static struct error *repeat(struct stat_session *session, char *const *argv)
{
    session->counting.listener = measure_round;
    session->counting.context = session;
    for (int done = 0; wants_run(session, done); done++)
        TRY(run_once(session, argv));
    if (session->counting.signal && session->counting.signal != SIGINT)
        note_warning(session->notes, "%s: %s", *argv, strsignal(session->counting.signal));
    return display_total(&session->settings->display);
}

struct compared_command {
    struct stat_session *session;
    const char *line;
    string_vec argv;
    struct count_table table;
};

static struct error *measure_compared_command(void *context, const struct count_round *round)
{
    struct compared_command *compared_command = context;
    if (!is_spoilt(compared_command->session, &compared_command->table))
        count_table_add(&compared_command->table, round, NULL);
    return NULL;
}

// The gate judges the events that were named. If none was, it judges the first of the default set,
// which is CPU time; or with -n, the elapsed time.
static bool is_gated(const struct comparison *comparison, const struct compared *row)
{
    bool any_named = false;
    vec_each (each, &comparison->rows)
        any_named |= each->is_named;
    return any_named ? row->is_named : row == comparison->rows.items;
}

static bool is_settled(const struct compared_command *commands, size_t count, double limit)
{
    bool settled = true;
    for (size_t i = 1; i < count; i++) {
        struct comparison comparison = {0};
        comparison_fill(&comparison, &commands[0].table, &commands[i].table);
        vec_each (row, &comparison.rows)
            if (is_gated(&comparison, row) && !isnan(row->ratio.value))
                settled &= gate_is_settled(row->ratio, comparison.runs, limit);
        settled &= comparison.runs >= GATE_RUNS_MIN;
        vec_free(&comparison.rows);
    }
    return settled;
}

static void judge(struct stat_session *session, const struct comparison *comparison)
{
    double limit = session->settings->fail_above;
    vec_each (row, &comparison->rows) {
        if (isnan(limit) || !is_gated(comparison, row))
            continue;
        autofree char *what = xasprintf("%s of '%s'", row->name, comparison->after);
        if (row->state != COUNT_KNOWN || (isnan(row->ratio.value) && row->after.mean > 0))
            session->regression = error_remedy(
                session->regression ?: error_new("the gate cannot pass"), "%s: %s", what,
                row->state == COUNT_KNOWN ? "the baseline counted none" : "it was not counted");
        else if (!isnan(row->ratio.value))
            judge_growth(&session->regression, session->notes, what, row->ratio, limit);
    }
}

// The order is reversed on every other pass, so that neither drift nor going first favours one.
static struct error *take_turns(struct stat_session *session,
                                struct compared_command *compared_commands, size_t count)
{
    struct counting *counting = &session->counting;
    counting->listener = measure_compared_command;
    for (int done = 0; wants_run(session, done); done++) {
        for (size_t turn = 0; turn < count && !counting->stopped; turn++) {
            struct compared_command *compared_command =
                &compared_commands[done % 2 ? count - 1 - turn : turn];
            int before = counting->status;
            counting->context = compared_command;
            counting->status = 0;
            TRY(run_once(session, compared_command->argv.items));
            if (counting->status && !counting->stopped)
                note_warning(session->notes, "'%s' failed with status %d", compared_command->line,
                             counting->status);
            counting->status = counting->status ?: before;
        }
        if (session->settings->until_settled &&
            is_settled(compared_commands, count, session->settings->fail_above))
            break;
    }
    for (size_t i = 0; i < count; i++)
        count_table_finish(&compared_commands[i].table);
    for (size_t i = 1; i < count && compared_commands[i].table.elapsed.count; i++) {
        struct comparison comparison = {.before = compared_commands[0].line,
                                        .after = compared_commands[i].line};
        comparison_fill(&comparison, &compared_commands[0].table, &compared_commands[i].table);
        struct error *error = display_comparison(&session->settings->display, &comparison);
        judge(session, &comparison);
        vec_free(&comparison.rows);
        TRY(error);
    }
    return NULL;
}

static struct error *compare(struct stat_session *session, char *const *lines)
{
    autovec VEC(struct compared_command) compared_commands = {0};
    for (; *lines; lines++) {
        struct compared_command compared_command = {session, *lines,
                                                    .table = session->settings->display.total};
        split_command(*lines, &compared_command.argv);
        vec_push(&compared_commands, compared_command);
    }
    struct error *error = take_turns(session, compared_commands.items, compared_commands.count);
    vec_each (compared_command, &compared_commands) {
        string_vec_free(&compared_command->argv);
        count_table_clear(&compared_command->table);
    }
    return error;
}

static void explain_starvation(struct notes *notes, const struct event *leader)
{
    bool has_watchdog = read_number(0, "/proc/sys/kernel/nmi_watchdog") == 1;
    note_warning(notes, "the group of %s never got all the counters that it needs at once.\n%s",
                 leader->family_name ?: leader->name,
                 has_watchdog ? "The NMI watchdog holds one. Make the group smaller, or free that "
                                "counter with:\nsudo sysctl kernel.nmi_watchdog=0"
                              : "Other events hold some. Make the group smaller.");
}

// These stay out of a stream that a program is going to parse.
static void give_hints(struct stat_session *session)
{
    const struct display *display = &session->settings->display;
    if (!is_for_people(&display->style) && display->out.fd == STDERR_FILENO)
        return;
    target_check_bystanders(&session->target, session->notes);
    warn_of(session->notes, take(session->counting.absence));
    if (session->counting.starved)
        explain_starvation(session->notes, session->counting.starved);
    if (session->counting.user_only) {
        struct permissions permissions = permissions_read();
        struct error *reason = permissions_check(&permissions, ACCESS_KERNEL);
        warn_of(session->notes,
                reason ? error_context(reason, "only user code was counted") : NULL);
    }
}

static struct error *start_recording(struct stat_session *session, char **command_line)
{
    struct stat_settings *settings = session->settings;
    enum count_place place = settings->display.layout.place;
    struct count_settings stored = {
        .place = place == PLACE_CPU      ? STORED_BY_CPU
                 : place == PLACE_SOCKET ? STORED_BY_SOCKET
                 : place == PLACE_DIE    ? STORED_BY_DIE
                                         : STORED_TOTAL,
        .interval = settings->interval,
        .unscaled = settings->display.layout.unscaled,
    };
    session->recording = (struct count_writer){.events = &settings->events,
                                               .settings = stored,
                                               .command_line = command_line,
                                               .notes = session->notes};
    const char *path = settings->output ?: "perf.data";
    TRY(count_writer_create(&session->recording, path));
    session->counting.divert_output = streq(path, "-");
    settings->display.silent |= streq(path, "-");
    return NULL;
}

struct error *stat_measure(struct stat_settings *settings, struct invocation *call)
{
    scoped(session_deinit) struct stat_session session = {.settings = settings,
                                                          .notes = call->notes};
    struct display *display = &settings->display;
    display->style.as_perf = call->as_perf;
    struct error *error =
        target_resolve(&session.target, &settings->target, *call->words != NULL, call->notes);
    if (error)
        return call->as_perf && settings->target.cpus ? error_context(error, NOTHING_TO_COUNT)
                                                      : error;
    TRY(stat_choose_events(settings, &session.target, call->notes));
    TRY(control_open(&session.control, &settings->control, call->notes));
    session.counting = (struct counting){
        .events = &settings->events,
        .target = &session.target,
        .control = &session.control,
        .options = {.no_inherit = settings->no_inherit, .notes = call->notes},
        .interval = settings->interval,
        .most_intervals = settings->most_intervals,
        .timeout = settings->timeout,
        .wants_topology = settings->records || display->layout.place >= PLACE_CORE,
        .cache_level = display->cache_level,
        .needs_an_event = call->as_perf,
    };
    if (settings->records)
        TRY(start_recording(&session, call->whole_line));
    TRY(display_open(display, settings->records ? NULL : settings->output, settings->append,
                     settings->log_fd));
    display_begin(display, title_of(&session.target, call->words), &settings->events,
                  &settings->metrics.uses);

    TRY(interrupt_catch());
    TRY((settings->compare ? compare : repeat)(&session, call->words));
    give_hints(&session);
    call->status = session.counting.status;
    return take(session.regression);
}
