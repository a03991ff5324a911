#include "commands/lock/lock.h"

// ---- record

static struct error *add_futex_events(struct record_request *request)
{
    enum {
        OPERATIONS = 1 << 9 // with their two flags
    };
    autobuffer struct buffer filter = {0};
    for (u64 operation = 0; operation < OPERATIONS; operation++)
        if (futex_operation_waits(operation))
            put_format(&filter, "%sop == %" PRIu64, filter.size ? " || " : "", operation);
    request->sampling.call_graph = request->sampling.call_graph ?: CALL_GRAPH_DWARF;
    TRY(preset_add(request, FUTEX_EVENT, PRESET_NEEDED));
    TRY(event_list_filter(&request->events, buffer_string(&filter)));
    return preset_add(request, "syscalls:sys_exit_futex", PRESET_NEEDED | PRESET_NO_STACKS);
}

struct error *add_lock_events(struct record_request *request, const struct lock_request *wanted)
{
    if (wanted->futexes) {
        TRY(add_futex_events(request));
        return wanted->holders ? preset_add_activity(request) : NULL;
    }
    bool has_waits = kernel_has_tracepoint(CONTENTION_EVENT);
    if (kernel_has_tracepoint("lock:lock_acquired") && (wanted->acquisitions || !has_waits)) {
        TRY(preset_add(request, LOCKDEP_EVENT,
                       has_waits ? PRESET_NO_STACKS : PRESET_KERNEL_STACKS));
        TRY(preset_add(request, "lock:lock_contended", PRESET_NO_STACKS));
        TRY(preset_add(request, "lock:lock_acquired", PRESET_NO_STACKS));
        TRY(preset_add(request, "lock:lock_release", PRESET_NO_STACKS));
        if (!has_waits)
            return NULL;
    }
    if (!has_waits && kernel_has_tracepoint("sched:sched_switch"))
        return error_remedy(error_new("this kernel has no tracepoints for its locks"),
                            "They need Linux 5.19, or CONFIG_LOCK_STAT. --user needs neither.");
    TRY(preset_add(request, CONTENTION_EVENT, PRESET_NEEDED | PRESET_KERNEL_STACKS));
    // perf finds a wait's row by the stack at its end too.
    return preset_add(request, "lock:contention_end", PRESET_NEEDED | PRESET_KERNEL_STACKS);
}

struct lock_record_choice {
    struct record_settings record;
    bool futexes, no_holders;
};

#define SETTINGS struct lock_record_choice
static const struct option recording_options[] = {
    OPTION_FLAG(0, "user", futexes, "The program's own waits on futexes, with its stacks"),
    OPTION_FLAG(0, "no-holders", no_holders, NO_HOLDERS_HELP),
    OPTION_GROUP(record_options, record, NULL),
    {0},
};
#undef SETTINGS

static struct error *choose_events(struct record_request *request, void *settings)
{
    const struct lock_record_choice *choice = settings;
    if (choice->no_holders && !choice->futexes)
        return error_new("--no-holders needs --user");
    return add_lock_events(request, &(struct lock_request){.futexes = choice->futexes,
                                                           .acquisitions = true,
                                                           .holders = !choice->no_holders});
}

static struct error *run_record(struct invocation *call)
{
    struct lock_record_choice choice = {0};
    return record_with_preset(call, &choice.record, choose_events);
}

static const struct command lock_record = {
    .name = "lock record",
    .summary = "Record every wait for a lock",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]",
    .description = "On a kernel built with CONFIG_LOCK_STAT, it also records every acquisition.",
    .examples = "stethos lock record -a -- sleep 5\n"
                "stethos lock record --user ./app",
    .options = recording_options,
    .operands = OPERANDS_COMMAND,
    .run = run_record,
};

// ---- Reading

#define SETTINGS struct lock_settings
const struct option lock_file_options[] = {
    OPTION_GROUP(table_options, table, NULL),
    OPTION_FRAMES(table.input.frames),
    OPTION(0, "output", table.output, "FILE", "Write to FILE"),
    OPTION_PARSED(0, "kallsyms", table.input.symbols.kallsyms, "FILE",
                  "Name the kernel from a copy of /proc/kallsyms", option_existing),
    OPTION_PARSED(0, "vmlinux", table.input.symbols.vmlinux, "FILE",
                  "Name its functions from its ELF file", option_existing),
    {0},
};

const struct option lock_table_options[] = {
    OPTION('k', "key", key, "KEY",
           "Sort by acquired, contended, wait_total, wait_max, wait_min or avg_wait"),
    OPTION('F', "field", fields, "KEY,...", "Show these"),
    OPTION_FLAG('t', "threads", by_thread, "A row for each thread"),
    OPTION('E', "entries", style.entries, "N", "Only the first N rows"),
    {0},
};
#undef SETTINGS

void lock_settings_deinit(struct lock_settings *settings)
{
    string_vec_free(&settings->style.order);
    string_vec_free(&settings->style.fields);
    string_vec_free(&settings->request.types);
    string_vec_free(&settings->request.locks);
    string_vec_free(&settings->request.functions);
}

struct error *settle_lock_style(struct invocation *call, struct lock_settings *settings,
                                const char *key, const char *fields)
{
    struct lock_style *style = &settings->style;
    split_keys(&style->order, settings->key, key);
    split_keys(&style->fields, settings->fields, fields);
    style->quiet = call->notes->verbosity < 0;
    struct error *error = table_check_keys(lock_figures, &style->order)
                              ?: table_check_keys(lock_figures, &style->fields);
    return error ? usage_error(call, error) : NULL;
}

static struct error *need_locks(const struct stream *stream, bool futexes)
{
    if (futexes)
        return need_tracepoint(stream, FUTEX_EVENT, "lock record --user");
    if (stream_find_tracepoint(stream, LOCKDEP_EVENT) ||
        stream_find_tracepoint(stream, FUTEX_EVENT))
        return NULL;
    return need_tracepoint(stream, CONTENTION_EVENT, "lock record");
}

struct error *read_locks(struct invocation *call, struct lock_settings *settings,
                         struct table_job *table_job, struct locks *locks)
{
    TRY(table_job->stream ? NULL
                          : table_job_open(table_job, call, &settings->table, NULL, "lock record"));
    TRY(need_locks(table_job->stream, settings->request.futexes));
    locks->request = &settings->request;
    TRY(locks_read(locks, table_job->stream));
    TRY(need_locks(table_job->stream, settings->request.futexes));
    settings->table.to_stderr = call->as_perf && !settings->table.json;
    TRY(table_job_begin(table_job, &settings->table));
    sheet_open(&table_job->sheet, &table_job->out, settings->table.json);
    return NULL;
}

struct error *finish_locks(struct invocation *call, struct table_job *table_job,
                           const struct locks *locks)
{
    TRY(table_job_end(table_job, call));
    const struct lock_flaws *flaws = &locks->flaws;
    if (!locks->threads.count)
        console_say(
            call->console,
            "No task waited for a lock. Record a busier one, or the whole machine with -a.");
    if (flaws->unfinished || flaws->unstarted)
        note_warning(call->notes,
                     "%" PRIu64 " waits have no recorded end and %" PRIu64
                     " no start, so their times are left out",
                     flaws->unfinished, flaws->unstarted);
    if (flaws->dropped)
        note_warning(call->notes,
                     "%" PRIu64 " waits reach across lost events, so their times are left out",
                     flaws->dropped);
    return NULL;
}

// ---- report and info

struct lock_command_settings {
    struct lock_settings lock;
    bool combine, threads, map;
};

#define SETTINGS struct lock_command_settings
static const struct option report_options[] = {
    OPTION_GROUP(lock_table_options, lock, NULL),
    OPTION_FLAG('c', "combine-locks", combine,
                "A row for all the locks of one name, or of one type and caller"),
    OPTION_GROUP(lock_file_options, lock, NULL),
    {0},
};

static const struct option info_options[] = {
    OPTION_FLAG('t', "threads", threads, "Only the threads"),
    OPTION_FLAG('m', "map", map, "Only the locks"),
    OPTION_GROUP(lock_file_options, lock, NULL),
    {0},
};

static void settings_deinit(struct lock_command_settings *settings)
{
    lock_settings_deinit(&settings->lock);
}

static struct error *run_report(struct invocation *call)
{
    scoped(settings_deinit) struct lock_command_settings settings = {
        .lock = {.request.acquisitions = true, .style.entries = UINT64_MAX}};
    struct lock_settings *lock = &settings.lock;
    TRY(invocation_parse(call, &settings));
    if (settings.combine && lock->by_thread)
        return usage_error(call, error_new("-c and -t exclude each other"));
    TRY(settle_lock_style(call, lock, "acquired",
                          "acquired,contended,avg_wait,wait_total,wait_max,wait_min"));
    lock->request.grouping = lock->by_thread ? BY_THREAD : settings.combine ? BY_CLASS : BY_LOCK;
    scoped(table_job_deinit) struct table_job table_job = {0};
    scoped(locks_deinit) struct locks locks = {0};
    TRY(read_locks(call, lock, &table_job, &locks));
    print_lock_report(&table_job.sheet, &locks, &lock->style);
    return finish_locks(call, &table_job, &locks);
}

static struct error *run_info(struct invocation *call)
{
    scoped(settings_deinit) struct lock_command_settings settings = {.lock.request.acquisitions =
                                                                         true};
    TRY(invocation_parse(call, &settings));
    scoped(table_job_deinit) struct table_job table_job = {0};
    scoped(locks_deinit) struct locks locks = {0};
    TRY(read_locks(call, &settings.lock, &table_job, &locks));
    if (settings.threads || !settings.map)
        print_lock_threads(&table_job.sheet, &locks);
    sheet_text(&table_job.sheet, "%s", settings.threads == settings.map ? "\n" : "");
    if (settings.map || !settings.threads)
        print_lock_map(&table_job.sheet, &locks);
    return finish_locks(call, &table_job, &locks);
}

static const struct command lock_report = {
    .name = "lock report",
    .summary = "How often and how long each lock was waited for",
    .usage = "[OPTION]...",
    .description = "A lock that has no name is shown by its address, with the first function that "
                   "waited for it.",
    .examples = "stethos lock report -k wait_total -E 10\n"
                "stethos lock report -t",
    .options = report_options,
    .run = run_report,
};

static const struct command lock_info = {
    .name = "lock info",
    .summary = "The threads and the locks in a recording",
    .usage = "[OPTION]...",
    .examples = "stethos lock info -t",
    .options = info_options,
    .run = run_info,
};

static const struct command lock_script = {
    .name = "lock script",
    .summary = "Print every event, as 'stethos script' does",
    .same_as = "script",
};

static const struct command lock_command = {
    .name = "lock",
    .group = GROUP_MEASURE,
    .summary = "Record and analyse waits for locks, in the kernel or in a program",
    .usage = "SUBCOMMAND [OPTION]...",
    .examples = "stethos lock record -a -- sleep 5 && stethos lock report\n"
                "stethos lock contention -ab -- sleep 5\n"
                "stethos lock contention --user ./app",
    .options = lock_file_options,
    .subcommands = (const struct command *const[]){&lock_record, &lock_report, &lock_contention,
                                                   &lock_info, &lock_script, NULL},
};
COMMAND(lock_command);
