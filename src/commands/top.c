#include "base/clock.h"
#include "base/parse.h"
#include "commands/cli/aliases.h"
#include "commands/cli/annotation_options.h"
#include "commands/cli/event_options.h"
#include "commands/cli/input_options.h"
#include "commands/cli/record_options.h"
#include "commands/cli/target_options.h"
#include "commands/top/session.h"
#include "host/cpus.h"
#include "host/tasks.h"

// Unless told otherwise, all the CPUs together take about this many samples a second.
enum {
    BACKLOG = 32 * MIB,
    BUDGET = 4000,
    BUDGET_WITH_STACKS = 2000,
    RATE_MIN = 99
};

struct top_command_settings {
    struct record_request request;
    struct top_settings top;
    struct input_settings names;
};

static struct error *option_delay(void *field, const char *text)
{
    u64 *delay = field;
    return parse_seconds(text, delay) && *delay >= SECOND / 10 && *delay <= 3600 * SECOND
               ? NULL
               : error_new("'%s' is not a number of seconds from 0.1 to 3600", text);
}

#define SETTINGS struct top_command_settings
#define RECORD_IT "Use 'stethos record' and 'stethos report'."
static const struct option options[] = {
    OPTION_GROUP(event_options, request.events, NULL),
    OPTION_GROUP(sampling_options, request, NULL),
    OPTION_GROUP(waiting_options, request, NULL),
    OPTION_FLAG('i', NULL, request.no_inherit, NULL),
    OPTION_FLAG('K', "hide_kernel_symbols", request.sampling.all_user, "Sample only user code"),
    OPTION_FLAG('U', "hide_user_symbols", request.sampling.all_kernel, "Sample only the kernel"),
    OPTION_VERBOSITY,
    OPTION_GROUP(target_options, request.target, "What to watch, if not every CPU"),
    OPTION_GROUP(screen_options, top.screen, "The picture"),
    OPTION_PARSED('d', "delay", top.delay, "SECONDS", "The time between refreshes (2)",
                  option_delay),
    OPTION_FLAG('z', "zero", top.zeroes, "Show only new samples, instead of letting old ones fade"),
    OPTION_PARSED(
        's', "sort", top.sort, "KEYS",
        "What tells rows apart: comm, pid, tid, tgid, dso, symbol, srcline, srcfile, cpu, "
        "cmdline, cgroup or a "
        "tracepoint's field (dso,symbol)",
        option_keys),
    OPTION_PARSED(0, "fields", top.fields, "COLUMNS",
                  "The columns in order: sort keys, overhead, overhead_children, sample, period",
                  option_keys),
    OPTION_FLAG('H', "hierarchy", top.style.hierarchy,
                "Write text, with a level for each sort key"),
    OPTION_FLAG('n', "show-nr-samples", top.show_samples, "Add a column of sample counts"),
    OPTION_FLAG(0, "show-total-period", top.show_period, "Add a column of event counts"),
    OPTION_FLAG(0, "children", top.children,
                "With -g, count what a function calls too (the default; or --no-children)"),
    OPTION_PARSED(0, "max-stack", top.max_stack, "N", "Use only the innermost N frames",
                  option_positive),
    OPTION(0, "percent-limit", top.style.percent_limit, "PERCENT", "Leave out lighter rows"),
    OPTION('E', "entries", top.style.rows_max, "N", "Write text, with N rows in each table"),
    OPTION(0, "iterations", top.iterations, "N", "Write text, and stop after N refreshes"),
    OPTION_PARSED(0, "comms", top.filter.comms, "NAMES", "Only threads with these names",
                  option_names),
    OPTION_PARSED(0, "dsos", top.filter.dsos, "NAMES", "Only samples in these binaries",
                  option_names),
    OPTION_PARSED(0, "symbols", top.filter.symbols, "NAMES", "Only samples in these functions",
                  option_names),
    OPTION_GROUP(identity_options, top.filter.shape, NULL),
    OPTION_SHAPING(top.filter),
    OPTION_GROUP(locating_options, names, "Names and sources"),
    OPTION_FRAMES(names.frames),
    OPTION_FLAG(0, "no-demangle", top.no_demangle, "Show names as the linker has them"),
    OPTION_PARSED('M', "disassembler-style", top.intel_syntax, "STYLE",
                  "att (the default) or intel", option_syntax),
    OPTION_GROUP(source_search_options, top.search, NULL),
    OPTION_ALWAYS(0, "demangle-kernel", NULL),
    OPTION_ALWAYS(0, "source", NULL),
    OPTION_ALWAYS(0, "no-bpf-event", NULL),
    OPTION_REFUSED('b', "branch-any", RECORD_IT),
    OPTION_REFUSED('j', "branch-filter", RECORD_IT),
    OPTION_REFUSED('f', "count-filter", "Use --percent-limit."),
    OPTION_REALTIME(request.realtime),
    OPTION_REFUSED(0, "overwrite", "If samples are lost, use a larger -m."),
    OPTION_REFUSED(0, "switch-on", RECORD_IT),
    OPTION_REFUSED(0, "switch-off", RECORD_IT),
    OPTION_REFUSED(0, "show-on-off-events", RECORD_IT),
    OPTION_REFUSED(0, "sym-annotate", "Press a on the function."),
    OPTION_REFUSED('w', "column-widths", RECORD_IT),
    OPTION_REFUSED(0, "namespaces", RECORD_IT),
    OPTION_REFUSED(0, "branch-history", RECORD_IT),
    OPTION_REFUSED(0, "stitch-lbr", "Use -g for whole stacks."),
    OPTION_REFUSED(0, "group", "Put the events in braces: -e '{cycles,instructions}'"),
    OPTION_REFUSED('D', "dump-symtab", "'stethos probe -F' lists functions."),
    OPTION_ALWAYS(0, "force", NULL),
    OPTION_REFUSED(0, "all-cgroups", "Choose cgroups with -G."),
    OPTION_MOOT(VALUE, 0, "num-thread-synthesize"),
    OPTION_MOOT(VALUE, 0, "addr2line"),
    {OPTION_KIND_GROUP, .group = absent_table_options},
    OPTION_REFUSED(0, "percentage", "Press F."),
    {0},
};

static void settings_deinit(struct top_command_settings *settings)
{
    event_list_free(&settings->request.events);
    filter_deinit(&settings->top.filter);
    source_search_deinit(&settings->top.search);
    string_vec_free(&settings->top.sort);
    string_vec_free(&settings->top.fields);
}

// Processes are taken to keep few CPUs busy, however many there are.
static void choose_rate(struct record_request *request)
{
    autovec int_vec online = {0};
    cpus_online(&online);
    size_t cpus = (request->target.pids || request->target.tids) && !request->target.trees
                      ? MIN(online.count, 2)
                      : online.count;
    bool unwinds = request->sampling.call_graph == CALL_GRAPH_DWARF || request->waiting.wall;
    u64 rate = (unwinds ? BUDGET_WITH_STACKS : BUDGET) / MAX(cpus, 1);
    request->sampling.usual_frequency = MAX(rate, RATE_MIN);
}

static struct error *parse(struct invocation *call, struct top_command_settings *settings)
{
    *settings = (struct top_command_settings){.top = {.children = true, .delay = 2 * SECOND}};
    TRY(record_parse(call, settings, &settings->request));
    if (*call->words)
        return usage_error(call,
                           error_remedy(error_new("unexpected argument '%s'", *call->words),
                                        "top runs no command: start it, and name it with -p."));
    choose_rate(&settings->request);
    settings->request.waiting.no_wakers = true; // which it could not show
    settings->top.symbols = settings->names.symbols;
    return NULL;
}

static struct error *choose_display(struct top_command_settings *settings,
                                    const struct invocation *call)
{
    struct top_settings *top = &settings->top;
    const struct record_request *request = &settings->request;
    bool has_stacks = request->sampling.call_graph > CALL_GRAPH_NO || request->waiting.wall ||
                      request->waiting.off_cpu;
    vec_each (event, &request->events)
        has_stacks |= event->terms.call_graph > CALL_GRAPH_NO;
    top->children &= has_stacks && !top->style.hierarchy;
    top->style.filter = &top->filter;
    top->style.quiet = call->notes->verbosity < 0;
    top->style.graph = (struct graph_style){has_stacks ? GRAPH_ABSOLUTE : GRAPH_NONE,
                                            .threshold = 0.5, .callers_first = top->children};
    return screen_settle(&top->screen,
                         top->iterations        ? "--iterations"
                         : top->style.hierarchy ? "--hierarchy"
                         : top->style.rows_max  ? "-E"
                                                : NULL,
                         call);
}

static struct error *choose_columns(struct columns *columns, const struct top_settings *top,
                                    const struct stream *stream)
{
    TRY(columns_choose(columns,
                       &(struct column_choice){&top->sort, &top->fields, "dso,symbol",
                                               top->children, top->show_samples, top->show_period},
                       stream));
    if (columns->request.parts & CONTEXT_PARALLELISM)
        return error_remedy(error_new("latency and parallelism are not measured live"), RECORD_IT);
    return columns->request.parts & (CONTEXT_BRANCH | CONTEXT_ACCESS)
               ? error_remedy(error_new("branches and memory accesses are not sampled live"),
                              RECORD_IT)
               : NULL;
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct top_command_settings settings;
    TRY(parse(call, &settings));
    settings.top.hides_unsampled = call->as_perf;
    TRY(choose_display(&settings, call));
    bool has_fields = false;
    vec_each (event, &settings.request.events)
        has_fields |= event->attr.type == PERF_TYPE_TRACEPOINT;
    // A mistaken key is better named before anything is opened, where that can be told.
    scoped(columns_deinit) struct columns trial = {0};
    TRY(has_fields ? NULL : choose_columns(&trial, &settings.top, NULL));
    const struct symbol_options *symbols = &settings.top.symbols;
    struct live_options how = {.backlog = BACKLOG,
                               .names_kernel = !symbols->kallsyms && !symbols->vmlinux,
                               .shows_the_end = true,
                               .shown_frames = frames_chosen(settings.names.frames, call)};
    settings.request.sampling.cpu = true; // in case the rows are told apart by it
    scoped(live_session_deinit) struct live_session live = {0};
    TRY(live_session_open(&live, &settings.request, call->words, how, call->notes));
    scoped(columns_deinit) struct columns columns = {0};
    TRY(choose_columns(&columns, &settings.top, &live.stream));
    return session_run(&(struct top_session){&settings.top, &columns, &live, call->notes});
}

static const struct command top = {
    .name = "top",
    .group = GROUP_MEASURE,
    .summary = "Show the hottest functions live",
    .usage = "[OPTION]...",
    .description =
        "Samples the machine, or some processes, and shows a report that keeps up with them: an\n"
        "eighth of the samples fades at each refresh. On a terminal, ? lists the keys. Without\n"
        "-F, the rate is lowered with -g and on machines with many CPUs, to keep the cost low.",
    .examples =
        "stethos top                              # the whole machine\n"
        "stethos top -g -p 1234                   # with call graphs; g shows the flame graph\n"
        "stethos top -K --sort comm,dso\n"
        "stethos top -d 5 -E 10 --iterations 1    # five seconds, as text",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(top);
