#include "capture/lock_owners.h"
#include "commands/cli/target_options.h"
#include "commands/lock/lock.h"

struct lock_contention_settings {
    struct lock_settings lock;
    struct record_request record;
    bool live, by_lock, by_owner, by_cgroup, no_holders;
    u64 max_stack;
    const char *separator;
};

#define SETTINGS struct lock_contention_settings
static const struct option options[] = {
    OPTION_GROUP(lock_table_options, lock, NULL),
    OPTION_FLAG('l', "lock-addr", by_lock, "A row for each lock"),
    OPTION_FLAG('o', "lock-owner", by_owner,
                "A row for each thread that had the mutex or rwsem; only when measuring now"),
    OPTION_FLAG(0, "lock-cgroup", by_cgroup, "A row for each cgroup that waited"),
    OPTION_FLAG(0, "user", lock.request.futexes,
                "A program's own waits on futexes, by lock and stack, and who held the locks"),
    OPTION_FLAG(0, "no-holders", no_holders, NO_HOLDERS_HELP),
    OPTION('Y', "type-filter", lock.request.types, "TYPES",
           "Only these, such as spinlock or rwsem:W"),
    OPTION('L', "lock-filter", lock.request.locks, "LOCKS", "Only these addresses or names"),
    OPTION('S', "callstack-filter", lock.request.functions, "NAMES",
           "Only waits whose stack has a function with one of these in its name"),
    OPTION(0, "max-stack", max_stack, "N", "Show N frames with -v or --user (8)"),
    OPTION(0, "stack-skip", lock.request.stack_skip, "N",
           "The caller is not among the innermost N frames"),
    OPTION('x', "field-separator", separator, "TEXT",
           "Put this between the columns, and show times in nanoseconds"),
    OPTION_GROUP(lock_file_options, lock, NULL),
    OPTION_FLAG('b', "use-bpf", live,
                "Measure now instead of reading a file; a command or a target implies this"),
    OPTION_FLAG('a', "all-cpus", record.target.all_cpus, "Everything, on every CPU"),
    OPTION('C', "cpu", record.target.cpus, "LIST", "Everything on these CPUs"),
    OPTION('p', "pid", record.target.pids, "PID,...", "Running processes"),
    OPTION(0, "tree", record.target.trees, "PID,...", TREE_HELP),
    OPTION(0, "tid", record.target.tids, "TID,...", "Running threads"),
    OPTION('G', "cgroup-filter", record.target.cgroups, "NAME", "A cgroup"),
    OPTION_REFUSED('J', "inject-delay", "The kernel is never slowed on purpose."),
    OPTION_REFUSED('M', "map-nr-entries",
                   "There is no limit on the number of locks; leave it out."),
    {0},
};

static void settings_deinit(struct lock_contention_settings *settings)
{
    lock_settings_deinit(&settings->lock);
    event_list_free(&settings->record.events);
}

static struct error *check_settings(const struct lock_contention_settings *settings)
{
    const struct lock_settings *lock = &settings->lock;
    if (settings->by_lock && lock->by_thread)
        return error_new("-l and -t exclude each other");
    if (settings->by_cgroup && (settings->by_lock || lock->by_thread || settings->by_owner))
        return error_new("--lock-cgroup excludes -l, -t and -o");
    if (settings->by_owner && (settings->by_lock || lock->request.futexes))
        return error_new("-o excludes -l, and --user, which shows the holders anyway");
    if (settings->by_owner && !settings->live)
        return error_remedy(error_new("a recording does not say who owned a lock"),
                            "Give -o a command, -p or -a to measure.");
    if (settings->live && lock->table.input.path)
        return error_new("give a recording to read or something to measure, not both");
    if (settings->separator && (lock->table.json || !*settings->separator))
        return error_new(lock->table.json ? "-x and --json exclude each other"
                                          : "-x needs some text");
    if (lock->request.futexes && (lock->request.types.count || lock->request.stack_skip))
        return error_new("-Y and --stack-skip are for the kernel's locks, so they exclude --user");
    if (settings->no_holders && settings->live && !lock->request.futexes)
        return error_new("--no-holders needs --user");
    return check_lock_types(&lock->request.types);
}

static struct error *parse(struct invocation *call, struct lock_contention_settings *settings)
{
    struct lock_settings *lock = &settings->lock;
    const struct target_request *target = &settings->record.target;
    TRY(invocation_parse(call, settings));
    settings->live |= *call->words || target_is_given(target);
    struct error *error = check_settings(settings);
    if (error)
        return usage_error(call, error);
    lock->request.grouping = settings->by_owner           ? BY_OWNER
                             : settings->by_cgroup        ? BY_CGROUP
                             : lock->by_thread            ? BY_THREAD
                             : settings->by_lock          ? BY_LOCK
                             : call->notes->verbosity > 0 ? BY_STACK
                                                          : BY_CALLER;
    lock->request.holders =
        !settings->no_holders && !lock->by_thread && !settings->by_cgroup && !settings->separator;
    call->notes->verbosity = MIN(call->notes->verbosity, 0); // -v is for stacks
    return settle_lock_style(call, lock, "wait_total", "contended,wait_total,wait_max,avg_wait");
}

static struct error *watch_owners(struct lock_owners *owners, const struct counters *counters,
                                  struct notes *notes)
{
    vec_each (counter, counters)
        if (starts_with(counters->events->items[counter->event].name, CONTENTION_EVENT)) {
            struct error *error = lock_owners_attach(owners, counter, notes);
            return error ? error_context(error, "--lock-owner") : NULL;
        }
    return error_new("--lock-owner needs Linux 5.19");
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct lock_contention_settings settings = {
        .lock.style.entries = UINT64_MAX, .max_stack = 8};
    struct lock_settings *lock = &settings.lock;
    TRY(parse(call, &settings));
    scoped(lock_owners_deinit) struct lock_owners owners = {0};
    scoped(live_session_deinit) struct live_session live = {0};
    scoped(table_job_deinit) struct table_job table_job = {0};
    if (settings.live) {
        settings.record.owns_stdout = lock->table.json || settings.separator;
        TRY(add_lock_events(&settings.record, &lock->request));
        const struct symbol_options *symbols = &lock->table.input.symbols;
        TRY(live_session_open(
            &live, &settings.record, call->words,
            (struct live_options){.names_kernel = !symbols->kallsyms && !symbols->vmlinux,
                                  .shown_frames = frames_chosen(lock->table.input.frames, call)},
            call->notes));
        live.stream.images.options = *symbols;
        live.stream.frames.detail.inlines = true;
        table_job.stream = &live.stream;
        if (settings.by_owner)
            TRY(watch_owners(lock->request.owners = &owners, &live.counters, call->notes));
    }
    scoped(locks_deinit) struct locks locks = {0};
    TRY(read_locks(call, lock, &table_job, &locks));
    call->status = live.status;
    enum lock_grouping grouping = lock->request.grouping;
    if (grouping == BY_STACK || (grouping == BY_CALLER && locks.source == LOCKS_FUTEX))
        lock->style.max_stack = settings.max_stack;
    table_job.sheet.separator = settings.separator;
    print_contention(&table_job.sheet, &locks, &lock->style);
    if (locks.has_holders)
        print_holders(&table_job.sheet, &locks, &lock->style);
    TRY(finish_locks(call, &table_job, &locks));
    if (locks.source == LOCKS_FUTEX && lock->request.holders && !locks.has_holders &&
        locks.rows.count)
        note_warning(call->notes,
                     "the holders are not known, since wake-ups were not recorded.\n"
                     "Recording them needs BPF, and excludes -C, -G and --no-holders.");
    return NULL;
}

const struct command lock_contention = {
    .name = "lock contention",
    .summary = "Waits by caller, lock or thread, from a file or measured now",
    .usage = "[OPTION]... [-i FILE]\n"
             "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]",
    .description = "There is a row for each function that waited. With -v there is one for each "
                   "stack, and it is shown.",
    .examples = "stethos lock contention -ab -E 5 -- sleep 5\n"
                "stethos lock contention -l -k wait_max\n"
                "stethos lock contention --user ./app",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
