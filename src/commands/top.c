#include "base/clock.h"
#include "base/parse.h"
#include "commands/cli/annotation_options.h"
#include "commands/cli/event_options.h"
#include "commands/cli/guise.h"
#include "commands/cli/input_options.h"
#include "commands/cli/record_options.h"
#include "commands/cli/target_options.h"
#include "commands/top/session.h"
#include "host/cpus.h"
#include "host/tasks.h"

// Unless told otherwise, all the CPUs together take about this many samples a second.
enum {
    BUDGET = 4000,
    BUDGET_WITH_STACKS = 2000,
    RATE_LEAST = 99
};

struct settings {
    struct record_request request;
    struct top_settings top;
    struct input_settings names;
    int verbosity;
};

static struct error *option_delay(void *field, const char *text)
{
    u64 *delay = field;
    return parse_seconds(text, delay) && *delay >= SECOND / 10 && *delay <= 3600 * SECOND
               ? NULL
               : error_new("'%s' is not a number of seconds from 0.1 to 3600", text);
}

#define SETTINGS struct settings
#define RECORD_IT "Use 'stethos record' and 'stethos report'."
static const struct option options[] = {
    OPTION_GROUP(event_options, request.events, NULL),
    OPTION_GROUP(sampling_options, request, NULL),
    OPTION_FLAG('i', NULL, request.no_inherit, NULL),
    OPTION_FLAG('K', "hide_kernel_symbols", request.sampling.all_user, "Sample only user code"),
    OPTION_FLAG('U', "hide_user_symbols", request.sampling.all_kernel, "Sample only the kernel"),
    OPTION_GROUP(verbosity_options, verbosity, NULL),
    OPTION_GROUP(target_options, request.target, "What to watch, if not every CPU"),
    OPTION_GROUP(screen_options, top.screen, "The picture"),
    OPTION_PARSED('d', "delay", top.delay, "SECONDS", "The time between pictures (2)",
                  option_delay),
    OPTION_FLAG('z', "zero", top.zeroes, "Show only new samples, instead of letting old ones fade"),
    OPTION('s', "sort", top.sort, "KEYS",
           "What tells rows apart: comm, pid, tid, tgid, dso, symbol, srcline, srcfile or cpu "
           "(dso,symbol)"),
    OPTION(0, "fields", top.fields, "COLUMNS",
           "The columns in order: sort keys, overhead, overhead_children, sample, period"),
    OPTION_FLAG('n', "show-nr-samples", top.show_samples, "Add a column of sample counts"),
    OPTION_FLAG(0, "show-total-period", top.show_period, "Add a column of event counts"),
    OPTION_FLAG(0, "children", top.children,
                "With -g, count what a function calls too (the default; or --no-children)"),
    OPTION_PARSED(0, "max-stack", top.max_stack, "N", "Use only the innermost N frames",
                  option_positive),
    OPTION(0, "percent-limit", top.style.percent_limit, "PERCENT", "Leave out lighter rows"),
    OPTION('E', "entries", top.style.rows_most, "N", "Write text, with N rows in each table"),
    OPTION(0, "iterations", top.iterations, "N", "Write text, and stop after N pictures"),
    OPTION_PARSED(0, "comms", top.filter.comms, "NAMES", "Only threads with these names",
                  option_names),
    OPTION_PARSED(0, "dsos", top.filter.dsos, "NAMES", "Only samples in these binaries",
                  option_names),
    OPTION_PARSED(0, "symbols", top.filter.symbols, "NAMES", "Only samples in these functions",
                  option_names),
    OPTION_GROUP(locating_options, names, "Names and sources"),
    OPTION_FLAG(0, "no-demangle", top.no_demangle, "Show names as the linker has them"),
    OPTION_PARSED('M', "disassembler-style", top.intel_syntax, "STYLE",
                  "att (the default) or intel", option_syntax),
    OPTION_GROUP(source_search_options, top.search, NULL),
    OPTION_ALWAYS(0, "demangle-kernel", NULL),
    OPTION_ALWAYS(0, "source", NULL),
    OPTION_ALWAYS(0, "no-bpf-event", NULL),
    OPTION_REFUSED('b', "branch-any", RECORD_IT),
    OPTION_REFUSED('j', "branch-filter", RECORD_IT),
    OPTION_REFUSED('H', "hierarchy", "Use --sort with several keys."),
    OPTION_REFUSED('f', "count-filter", "Use --percent-limit."),
    OPTION_REFUSED('r', "realtime", "If samples are lost, use a larger -m."),
    OPTION_REFUSED(0, "overwrite", "If samples are lost, use a larger -m."),
    OPTION_REFUSED(0, "sym-annotate", "Press a on the function."),
    OPTION_REFUSED('w', "column-widths", RECORD_IT),
    OPTION_REFUSED(0, "namespaces", RECORD_IT),
    OPTION_REFUSED(0, "branch-history", RECORD_IT),
    OPTION_REFUSED(0, "stitch-lbr", "Use -g for whole stacks."),
    OPTION_REFUSED(0, "group", "Put the events in braces: -e '{cycles,instructions}'"),
    OPTION_REFUSED('D', "dump-symtab", "'stethos probe -F' lists functions."),
    OPTION_REFUSED(0, "force", "Nothing here needs forcing; leave it out."),
    OPTION_REFUSED(0, "all-cgroups", "Choose cgroups with -G."),
    OPTION_REFUSED(0, "num-thread-synthesize", "One thread reads what was running before."),
    OPTION_REFUSED(0, "addr2line", "Lines are read in process; leave it out."),
    {OPTION_KIND_GROUP, .group = absent_table_options},
    OPTION_REFUSED(0, "percentage", "Press F."),
    {0},
};

static void settings_deinit(struct settings *settings)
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
    bool unwinds = request->sampling.call_graph == CALL_GRAPH_DWARF;
    u64 rate = (unwinds ? BUDGET_WITH_STACKS : BUDGET) / MAX(cpus, 1);
    request->sampling.usual_frequency = MAX(rate, RATE_LEAST);
}

// The words are copied, so that they can be parsed again.
static struct error *parse(struct invocation *call, struct settings *settings)
{
    *settings = (struct settings){.top = {.children = true, .delay = 2 * SECOND}};
    autovec VEC(char *) words = {0};
    for (char **word = call->words; *vec_push(&words, *word); word++)
        continue;
    struct invocation copy = *call;
    copy.words = words.items;
    TRY(record_parse(&copy, settings, &settings->request));
    if (*copy.words)
        return usage_error(call,
                           error_remedy(error_new("unexpected argument '%s'", *copy.words),
                                        "top runs no command: start it, and name it with -p."));
    choose_rate(&settings->request);
    settings->top.symbols = settings->names.symbols;
    return NULL;
}

static struct error *choose_display(struct columns *columns, struct settings *settings,
                                    const struct invocation *call)
{
    struct top_settings *top = &settings->top;
    bool has_stacks = settings->request.sampling.call_graph > CALL_GRAPH_NO;
    vec_each (event, &settings->request.events)
        has_stacks |= event->terms.call_graph > CALL_GRAPH_NO;
    top->children &= has_stacks;
    top->style.filter = &top->filter;
    top->style.quiet = settings->verbosity < 0;
    top->style.graph = (struct graph_style){has_stacks ? GRAPH_ABSOLUTE : GRAPH_NONE,
                                            .threshold = 0.5, .callers_first = top->children};
    TRY(screen_settle(&top->screen,
                      top->iterations        ? "--iterations"
                      : top->style.rows_most ? "-E"
                                             : NULL,
                      call));
    TRY(columns_choose(columns,
                       &(struct column_choice){&top->sort, &top->fields, "dso,symbol",
                                               top->children, top->show_samples, top->show_period},
                       NULL));
    bool is_recorded_only =
        columns->request.parts & (CONTEXT_BRANCH | CONTEXT_ACCESS) || *columns->request.fields;
    vec_each (column, &columns->list)
        is_recorded_only |=
            column->type->kind == COLUMN_SECONDS || streq(column->name, "thread_state");
    return is_recorded_only
               ? error_remedy(
                     error_new(
                         "branches, tracepoint fields, states and seconds are not shown live"),
                     RECORD_IT)
               : NULL;
}

// Those of a list of ids that still run, for the caller to free; or NULL if none does.
static char *survivors(const char *ids, bool (*is_alive)(pid_t))
{
    scoped(string_vec_free) string_vec words = {0};
    string_vec_split(&words, ids ?: "", ",");
    autobuffer struct buffer list = {0};
    vec_each (word, &words) {
        int id;
        if (parse_int(*word, &id) && is_alive(id))
            put_format(&list, "%s%d", list.size ? "," : "", id);
    }
    return list.size ? buffer_take(&list) : NULL;
}

// A recorder uses up its request, so each gets a fresh one.
static struct error *watch(struct invocation *call, struct session *session)
{
    scoped(settings_deinit) struct settings fresh;
    TRY(parse(call, &fresh));
    fresh.request.sampling.cpu = session->columns->request.parts & CONTEXT_CPU;
    struct target_request *target = &fresh.request.target;
    autofree char *pids = session->renews ? survivors(target->pids, process_is_alive) : NULL;
    autofree char *tids = session->renews ? survivors(target->tids, thread_is_alive) : NULL;
    autofree char *trees = session->renews ? survivors(target->trees, process_is_alive) : NULL;
    if (pids || tids || trees) {
        target->trees = trees;
        target->pids = pids;
        target->tids = tids;
    }
    return session_run(session, &fresh.request);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct settings settings;
    TRY(parse(call, &settings));
    call->notes->verbosity = settings.verbosity;
    settings.top.hides_unsampled = call->as_perf;
    scoped(columns_deinit) struct columns columns = {0};
    TRY(choose_display(&columns, &settings, call));
    struct session session = {&settings.top, &columns, call->notes};
    struct error *error;
    do
        error = watch(call, &session);
    while (!error && session.renews);
    return error_first(error, session_close(&session));
}

static const struct command top = {
    .name = "top",
    .group = GROUP_MEASURE,
    .summary = "Show the hottest functions live",
    .usage = "[OPTION]...",
    .description =
        "Samples the machine, or some processes, and shows a report that keeps up with them: an\n"
        "eighth of the samples fades with each picture. On a terminal, ? lists the keys. Without "
        "-F, the\n"
        "rate is lowered with -g and on machines with many CPUs, so that watching stays cheap.",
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
