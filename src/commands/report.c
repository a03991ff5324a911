#include "commands/report.h"

#include "base/parse.h"
#include "base/suggest.h"
#include "commands/cli/aliases.h"
#include "events/event.h"
#include "perfdata/features.h"
#include "profile/branch_history.h"
#include "profile/parallelism.h"
#include "views/text/about.h"
#include "views/text/dump.h"
#include "views/text/task_tree.h"
#include "views/tui/browser.h"

static struct error *option_widths(void *field, const char *text)
{
    scoped(string_vec_free) string_vec pieces = {0};
    string_vec_split(&pieces, text, ",");
    vec_each (piece, &pieces) {
        int *width = vec_push((int_vec *)field, 0);
        if (!parse_int(*piece, width) || *width < 0 || *width > 4096)
            return error_new("'%s' is not a width from 0 to 4096", *piece);
    }
    return NULL;
}

static struct error *option_quantum(void *field, const char *text)
{
    u64 *quantum = field;
    bool is_bare = !text[strspn(text, "0123456789")]; // which perf takes for nanoseconds
    return (is_bare ? parse_u64 : parse_duration)(text, quantum) && *quantum
               ? NULL
               : error_new("'%s' is not a length of time such as 100ms", text);
}

static struct error *option_levels(void *field, const char *text)
{
    return parse_ranges(text, UINT16_MAX, field) && !int_vec_has(field, 0)
               ? NULL
               : error_new("'%s' is not a list of numbers of threads such as 1,4-8", text);
}

#define SETTINGS struct report_settings
#define USUAL_PARENTS "^sys_|^do_page_fault" // as in perf
const struct option report_options[] = {
    OPTION_GROUP(merging_options, input, NULL),
    OPTION_PARSED(
        's', "sort", sort, "KEYS",
        "What tells rows apart: comm, pid, tid, tgid, dso, symbol, srcline, srcfile, cpu, "
        "cmdline, cgroup, host, time, parent, thread_state, parallelism, trace, or a "
        "tracepoint's field "
        "(comm,dso,symbol)",
        option_keys),
    OPTION_PARSED('F', "fields", fields, "COLUMNS",
                  "The columns in order: sort keys, overhead, overhead_children, latency, "
                  "latency_children, sample, period, seconds",
                  option_keys),
    OPTION_FLAG(
        0, "latency", latency,
        "Order by share of elapsed time: a sample counts less the more threads ran beside it"),
    OPTION_PARSED(0, "parallelism", parallelisms, "LEVELS",
                  "Only samples taken while so many threads ran, as in 1,4-8", option_levels),
    OPTION_FLAG('H', "hierarchy", style.hierarchy, "Nest the rows, with a level for each sort key"),
    OPTION_PARSED(0, "time-quantum", time_quantum, "TIME", "The step of --sort time (100ms)",
                  option_quantum),
    OPTION_PARSED('p', "parent", input.filter.shape, "REGEX",
                  "Add a column with the innermost matching function of each stack", option_parent),
    OPTION_ACTION('x', "exclude-other", input.filter.shape, "Leave out the stacks that have none",
                  option_exclude_other),
    OPTION(0, "symbol-filter", symbol_filter, "TEXT",
           "Only rows whose function has TEXT in its name"),
    OPTION_FLAG('n', "show-nr-samples", show_samples, "Add a column of sample counts"),
    OPTION_FLAG(0, "show-total-period", show_period, "Add a column of event counts"),
    OPTION_FLAG(0, "children", children,
                "Count what a function calls as its Children (the default; --no-children shows its "
                "own samples only)"),
    OPTION_WITH(
        OPTIONAL, 'g', "call-graph", graph, "HOW",
        "graph, fractal, flat, folded or none; a threshold in per cent, then a limit; caller or "
        "callee; function, address or srcline; percent, period or count (graph,0.5,caller)",
        option_graph, .negation = "none"),
    OPTION_ACTION('G', "inverted", graph, "Start call graphs at the outermost caller",
                  option_callers_first),
    OPTION_PARSED(0, "max-stack", max_stack, "N", "Use only the innermost N frames",
                  option_positive),
    OPTION(0, "percent-limit", style.percent_limit, "PERCENT",
           "Leave out lighter rows and branches"),
    OPTION_PARSED(0, "percentage", relative, "KIND",
                  "Of all samples (absolute), or of those that pass the filters (relative)",
                  option_percentage),
    OPTION_ACTION('b', "branch-stack", branches,
                  "Count recorded branches instead of samples (the default if there are any)",
                  option_yes),
    OPTION_ACTION(0, "no-branch-stack", branches, NULL, option_no),
    OPTION_FLAG(0, "branch-history", branch_history,
                "Show the branches that led to each sample as its call graph"),
    OPTION_ACTION(0, "group", groups,
                  "Show all events side by side, as groups are (--no-group: none)", option_yes),
    OPTION_ACTION(0, "no-group", groups, NULL, option_no),
    OPTION_FLAG(0, "mem-mode", memory.wanted, "Weigh memory accesses, as 'mem report' does"),
    OPTION_FLAG(0, "no-merge", no_merge, "Show each core type of a hybrid CPU by itself"),
    OPTION('t', "field-separator", style.separator, "TEXT", "Put TEXT between columns"),
    OPTION_PARSED('w', "column-widths", style.widths, "N,…", "Fix the widths of the columns",
                  option_widths),
    OPTION_FLAG(0, "full-source-path", full_paths, "Show source files with their directories"),
    OPTION_FLAG(0, "header", header, "Start with where and how the recording was made"),
    OPTION_FLAG(0, "header-only", header_only, "Show only that"),
    OPTION_FLAG('I', "show-info", topology, "With either, add which CPUs share a core or socket"),
    OPTION_FLAG(0, "stats", stats, "Count the records of each kind instead"),
    OPTION_FLAG(0, "tasks", tasks, "List the threads instead, each under its parent"),
    OPTION_FLAG(0, "mmaps", mappings, "The same, with what each process had mapped"),
    OPTION_FLAG('D', "dump-raw-trace", dumps, "Show each record's bytes and fields instead"),
    OPTION_FLAG(0, "ns", nanoseconds, "Give --sort time nine decimals"),
    OPTION_FLAG(0, "show-cpu-utilization", splits_modes,
                "Split each row's own share into the kernel's and user code's"),
    OPTION_FLAG(0, "showcpuutilization", splits_modes, NULL),
    OPTION_ALWAYS('m', "modules", NULL),
    OPTION_FLAG(0, "json", json, "Write one JSON object"),
    OPTION_GROUP(screen_options, screen, NULL),
    OPTION_WITH(OPTIONAL, 0, "stdio-color", colour, "WHEN", "always, never or auto", option_colour),
    OPTION_ALWAYS(0, "source", NULL),
    OPTION_ALWAYS(0, "skip-empty", NULL),
    OPTION_VERBOSITY,
    OPTION_GROUP(filter_options, input,
                 "Filters (-c, -d, -S and -C are short for the first three and --cpu)"),
    OPTION_PARSED('c', NULL, input.filter.comms, "NAMES", NULL, option_names),
    OPTION_PARSED('d', NULL, input.filter.dsos, "NAMES", NULL, option_names),
    OPTION_PARSED('S', NULL, input.filter.symbols, "NAMES", NULL, option_names),
    OPTION_PARSED('C', NULL, input.filter.cpus, "CPUS", NULL, option_cpus),
    OPTION_WAKERS(input.filter),
    OPTION_FLAG('U', "hide-unresolved", input.filter.hides_unresolved,
                "Leave out the samples whose function has no name"),
    OPTION_GROUP(switch_options, input, NULL),
    OPTION_SHAPING(input.filter),
    OPTION_GROUP(naming_options, input, "Names"),
    OPTION_GROUP(source_search_options, search, "Annotating, in the browser"),
    OPTION_PARSED(0, "percent-type", basis, "KIND",
                  "local-period (the default), local-hits, global-period or global-hits",
                  option_basis),
    OPTION_PARSED('M', "disassembler-style", intel_syntax, "STYLE", "att (the default) or intel",
                  option_syntax),
    OPTION_REFUSED('T', "threads", "Use --sort tid."),
    OPTION_REFUSED(0, "total-cycles", "Use -b --sort symbol_from,symbol_to,cycles."),
    OPTION_REFUSED(0, "pretty", "Use --sort tid."),
    OPTION_REFUSED(0, "samples", "Use 'stethos script'."),
    OPTION_REFUSED(0, "socket-filter", "Name the socket's CPUs with --cpu."),
    OPTION_REFUSED(0, "show-ref-call-graph", "Each event shows its own stacks."),
    OPTION_REFUSED(0, "disable-order", "Records are always put in order."),
    {OPTION_KIND_GROUP, .group = absent_table_options},
    {0},
};

static void settings_deinit(struct report_settings *settings)
{
    input_settings_deinit(&settings->input);
    source_search_deinit(&settings->search);
    string_vec_free(&settings->sort);
    string_vec_free(&settings->fields);
    vec_free(&settings->style.widths);
    vec_free(&settings->parallelisms);
}

static const char *default_sort(const struct header *header, bool branches)
{
    bool only_tracepoints = true;
    vec_each (event, &header->events)
        only_tracepoints &= (*event)->attr.type == PERF_TYPE_TRACEPOINT;
    return branches           ? "comm,dso_from,symbol_from,symbol_to,cycles"
           : only_tracepoints ? "trace"
                              : "comm,dso,symbol";
}

static bool has_only_faults(const struct header *header)
{
    bool only = true;
    vec_each (event, &header->events)
        only &= (*event)->attr.type == PERF_TYPE_SOFTWARE;
    return only;
}

static const char *memory_sort(const struct header *header, const struct memory_mode *memory)
{
    if (has_only_faults(header))
        return "symbol,dso,region,dso_daddr";
    if (memory->operations == PERF_MEM_OP_STORE)
        return "mem,symbol,dso,symbol_daddr,dso_daddr,tlb,locked";
    return "local_weight,mem,symbol,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,"
           "local_ins_lat,local_p_stage_cyc";
}

static struct error *add_memory_columns(struct columns *columns, const struct memory_mode *memory,
                                        const struct recording *recording)
{
    const char *name = recording->reader.input.name;
    u64 types = header_sample_types(recording->stream.header);
    TRY(memory->physical ? columns_add(columns, "phys_daddr", &recording->stream) : NULL);
    TRY(memory->page_sizes ? columns_add(columns, "data_page_size", &recording->stream) : NULL);
    columns->request.parts |= CONTEXT_ACCESS;
    columns->request.operations = memory->operations;
    unsigned parts = columns->request.access_parts;
    if (!(types & PERF_SAMPLE_ADDR))
        return error_remedy(error_new("%s has no data addresses", name),
                            "Make a recording that has with 'stethos mem record COMMAND'.");
    if (parts & ACCESS_PHYSICAL && !(types & PERF_SAMPLE_PHYS_ADDR))
        return error_remedy(error_new("%s has no physical addresses", name),
                            "Record with --phys-data.");
    if (parts & ACCESS_PAGE_SIZE && !(types & PERF_SAMPLE_DATA_PAGE_SIZE))
        return error_remedy(error_new("%s has no page sizes", name),
                            "Record with --data-page-size.");
    if (has_only_faults(&recording->reader.header) && (memory->operations || parts & ACCESS_SOURCE))
        note_warning(
            recording->reader.notes,
            "page faults do not tell loads from stores, or where they were served: all are shown");
    return NULL;
}

// perf adds the column for any recording that has switches. Ours stay as they were unless they were
// made for this.
static bool follows_with_latency(const struct report_settings *settings,
                                 const struct header *header)
{
    bool was_asked = false;
    autovec feature_words options = feature_options(header);
    vec_each (option, &options)
        was_asked |= streq(*option, "--latency");
    return was_asked && succeeded(parallelism_check(header, "")) && !settings->input.more_count &&
           !settings->fields.count;
}

// For a program that ran on one CPU at a time, it says nothing new.
static void drop_idle_latency(struct columns *columns, const struct report_settings *settings,
                              const struct profile *profile)
{
    u64 alone = 0, all = 0;
    if (!follows_with_latency(settings, profile->header) || columns_rank_by_latency(columns))
        return;
    vec_each (tally, &profile->tallies) {
        all += tally->weight.samples;
        alone +=
            profile_context(profile, tally->context)->parallelism == 1 ? tally->weight.samples : 0;
    }
    if (percent(alone, all) >= 99 && !settings->parallelisms.count)
        columns_drop_latency(columns);
}

static struct error *choose_columns(struct columns *columns, const struct report_settings *settings,
                                    const struct recording *recording, bool branches)
{
    const struct header *header = &recording->reader.header;
    struct column_choice choice = {
        .sort = &settings->sort,
        .fields = &settings->fields,
        .usual_sort = settings->memory.wanted    ? memory_sort(header, &settings->memory)
                      : settings->branch_history ? "srcline,symbol,dso"
                                                 : default_sort(header, branches),
        .children = settings->children,
        .modes = settings->splits_modes,
        .samples = settings->show_samples,
        .period = settings->show_period,
        .latency = settings->latency                        ? LATENCY_LEADS
                   : follows_with_latency(settings, header) ? LATENCY_FOLLOWS
                                                            : LATENCY_ABSENT,
    };
    TRY(columns_choose(columns, &choice, &recording->stream));
    if (shape_find(&settings->input.filter.shape, SHAPE_PARENT))
        TRY(columns_add(columns, "parent", NULL));
    if (columns->needs_modes && !settings->splits_modes)
        return error_new("overhead_sys and overhead_us come with --show-cpu-utilization");
    if (settings->symbol_filter && !columns_find(columns, "symbol"))
        return error_new("--symbol-filter needs symbol among the --sort keys");
    if (settings->time_quantum && !columns_find(columns, "time"))
        return error_new("--time-quantum needs time among the --sort keys");
    if (columns_find(columns, "time") && !(header_sample_types(header) & PERF_SAMPLE_TIME))
        return error_remedy(error_new("the recording has no times"), "Record with -T.");
    columns->request.nanoseconds = settings->nanoseconds;
    columns->request.time_quantum = settings->time_quantum;
    if (settings->memory.wanted || columns->request.parts & CONTEXT_ACCESS)
        TRY(add_memory_columns(columns, &settings->memory, recording));
    if (columns->request.parts & CONTEXT_ACCESS && branches)
        return error_new("branches and memory accesses cannot be shown together");
    if (columns->request.parts & CONTEXT_BRANCH && !branches)
        return error_remedy(error_new("that sort key describes branches"),
                            "Add -b, on a recording made with -b.");
    if (columns->request.parts & CONTEXT_CPU &&
        !(header_sample_types(recording->stream.header) & PERF_SAMPLE_CPU))
        note_warning(
            recording->reader.notes,
            "the recording does not say which CPU each sample is from; record with --sample-cpu");
    return NULL;
}

// Settles what depends on the recording, such as whether `branches` are counted.
static struct error *fit_to_recording(struct report_settings *settings,
                                      const struct recording *recording, bool *branches)
{
    u64 types = header_sample_types(recording->stream.header);
    bool listed = recording->reader.header.features[FEATURE_BRANCH_STACK].present;
    *branches = settings->branches == CHOICE_YES ||
                (settings->branches == CHOICE_UNSET && listed && types & PERF_SAMPLE_BRANCH_STACK &&
                 !settings->graph.given && !settings->memory.wanted && !settings->branch_history);
    if ((*branches || settings->branch_history) && !(types & PERF_SAMPLE_BRANCH_STACK))
        return error_remedy(error_new("the recording has no branch stacks"), "Record with -b.");
    struct graph_style *graph = &settings->style.graph;
    *graph = settings->graph.style;
    bool has_stacks = (types & PERF_SAMPLE_CALLCHAIN && !*branches) || settings->branch_history;
    if (!has_stacks && settings->graph.given && graph->layout != GRAPH_NONE)
        return error_remedy(error_new("the recording has no call graphs"), "Record with -g.");
    settings->children &= has_stacks && !settings->style.hierarchy;
    if (!has_stacks)
        graph->layout = GRAPH_NONE;
    if (!settings->graph.order_given)
        graph->callers_first = settings->children;
    settings->children &= !settings->branch_history; // what a branch passed through is no caller
    if (!settings->graph.threshold_given && settings->style.percent_limit > 0)
        graph->threshold = settings->style.percent_limit;
    graph->omit_first = !settings->branch_history && !settings->fields.count &&
                        settings->sort.count && starts_with(settings->sort.items[0], "sym");
    graph->separator = settings->style.separator ?: ";";
    settings->style.filter = &settings->input.filter;
    settings->style.mention_header = !settings->header;
    return NULL;
}

static void open_output(struct output *out, const struct report_settings *settings,
                        const struct recording *recording)
{
    output_open_paged(out);
    if (settings->colour != CHOICE_UNSET)
        out->colour = settings->colour == CHOICE_YES;
    if (settings->header || settings->header_only)
        print_header(out, &recording->reader, settings->topology);
}

// The first option that only text can honour, or NULL.
static const char *asks_for_text(const struct report_settings *settings)
{
    enum graph_layout layout = settings->graph.style.layout;
    return settings->json                                   ? "--json"
           : settings->style.hierarchy                      ? "--hierarchy"
           : settings->branch_history                       ? "--branch-history"
           : settings->splits_modes                         ? "--show-cpu-utilization"
           : settings->stats                                ? "--stats"
           : settings->tasks                                ? "--tasks"
           : settings->header || settings->header_only      ? "--header"
           : settings->style.separator                      ? "-t"
           : settings->style.widths.count                   ? "-w"
           : settings->colour != CHOICE_UNSET               ? "--stdio-color"
           : layout == GRAPH_FLAT || layout == GRAPH_FOLDED ? "-g flat or folded"
                                                            : NULL;
}

static void browse(struct ui *ui, const struct report_settings *settings,
                   const struct histogram *histogram, struct recording *recording)
{
    scoped(output_abandon) struct output about = {.fd = -1};
    print_header(&about, &recording->reader, false);
    scoped(annotator_deinit) struct annotator annotator = {
        histogram->profile->frames,
        {&settings->search, recording->reader.notes},
        settings->intel_syntax};
    struct browser_source source = {
        .histogram = histogram,
        .quality = recording_quality(recording),
        .graph = settings->style.graph,
        .threshold_given = settings->graph.threshold_given || settings->style.percent_limit > 0,
        .percent_limit = settings->style.percent_limit,
        .listing = {settings->input.more_count ? NULL : &annotator,
                    {settings->basis, .source = true}},
        .about = buffer_string(&about.text),
    };
    browser_open(ui, &source);
    ui_run(ui);
    ui_close(ui);
}

static struct error *check_symbol_filter(const struct histogram *histogram)
{
    struct suggestions near = {histogram->options.symbol_filter};
    if (!near.typed)
        return NULL;
    vec_each (table, &histogram->tables)
        if (table->rows.count)
            return NULL;
    struct frames *frames = histogram->profile->frames;
    for (u32 id = 0; id < frames->functions.count; id++)
        suggest(&near, frames_function_name(frames, id));
    return error_suggest(error_new("no row's function has '%s' in its name", near.typed), &near,
                         "");
}

static struct error *show_histogram(struct invocation *call, struct report_settings *settings,
                                    struct recording *recording)
{
    bool branches;
    TRY(fit_to_recording(settings, recording, &branches));
    scoped(columns_deinit) struct columns columns = {0};
    TRY(choose_columns(&columns, settings, recording, branches));
    if (settings->latency && !(columns.request.parts & CONTEXT_PARALLELISM))
        return error_new("--latency needs latency among the --fields");
    struct shape *shape = &settings->input.filter.shape;
    const struct column *parent = columns_find(&columns, "parent");
    if (((parent && parent->type->fact) || shape_find(shape, SHAPE_EXCLUDE_OTHER)) &&
        !shape_find(shape, SHAPE_PARENT))
        TRY(shape_add(shape, SHAPE_PARENT, USUAL_PARENTS));
    if (settings->branch_history && shape_needs_stacks(shape))
        return error_new("--branch-history has no stacks to shape");
    if (branches && shape_needs_stacks(shape))
        return error_remedy(error_new("branches have no stacks to shape"),
                            "Add --no-branch-stack.");
    const struct graph_style *graph = &settings->style.graph;
    bool graphs = graph->layout != GRAPH_NONE;
    struct profile_request request = columns.request;
    request.parts |= branches ? CONTEXT_BRANCH : 0;
    request.parts |= settings->parallelisms.count ? CONTEXT_PARALLELISM : 0;
    request.parallelisms = settings->parallelisms.count ? &settings->parallelisms : NULL;
    request.stacks = settings->children || graphs;
    request.max_stack = settings->max_stack;
    request.filter = &settings->input.filter;
    struct frame_detail *detail = &recording->stream.frames.detail;
    detail->inlines &= request.stacks || settings->input.filter.symbols.count;
    scoped(branch_history_deinit) struct branch_history history = {0};
    if (settings->branch_history) {
        branch_history_init(&history, &request);
        detail->inlines = false;
        settings->graph.labels = LABEL_ADDRESS;
    }
    detail->lines = columns.needs_lines || (graphs && settings->graph.labels != LABEL_FUNCTION);

    scoped(profile_deinit) struct profile profile = {0};
    TRY(input_settings_load(&settings->input, call, recording, &profile, &request));
    drop_idle_latency(&columns, settings, &profile);
    settings->style.without_quality = call->as_perf;
    warn_of_quality(call, recording, settings->style.quiet || call->as_perf);
    if (!profile.tallies.count && request.parallelisms && recording->stream.quality.samples &&
        !call->as_perf)
        return error_remedy(error_new("no sample passes --parallelism and the other filters"),
                            "'stethos report --sort parallelism' shows the levels that there are.");
    TRY(profile.tallies.count ? NULL : check_filtered(call, recording));
    bool browses = profile.tallies.count && screen_is_wanted(settings->screen);
    double threshold = graph->layout == GRAPH_FRACTAL ? 0 : graph->threshold;
    scoped(histogram_deinit) struct histogram histogram;
    histogram_build(&histogram, &profile,
                    &(struct histogram_options){
                        .columns = &columns,
                        .children = settings->children,
                        .graphs = graphs,
                        .labels = settings->graph.labels,
                        .least = browses ? 0 : MAX(threshold, settings->style.percent_limit),
                        .relative = settings->relative,
                        .split_events = settings->no_merge,
                        .join_groups = settings->groups != CHOICE_NO && !settings->json,
                        .join_all = settings->groups == CHOICE_YES,
                        .full_paths = settings->full_paths,
                        .symbol_filter = settings->symbol_filter,
                        .branch_history = request.branch_history,
                    });
    TRY(call->as_perf ? NULL : check_symbol_filter(&histogram));
    scoped(ui_close) struct ui ui = {0};
    TRY(browses ? screen_open(&ui, settings->screen, call->notes) : NULL);
    if (ui_is_open(&ui)) {
        browse(&ui, settings, &histogram, recording);
        return NULL;
    }
    struct output out;
    open_output(&out, settings, recording);
    (settings->json ? print_report_json : print_report)(
        &out, &histogram, recording_quality(recording), &settings->style);
    return output_close(&out);
}

static struct error *show_counts(struct invocation *call, const struct report_settings *settings,
                                 struct recording *recording)
{
    autovec u64_vec samples = {0};
    scoped(output_abandon) struct output out = {0};
    open_output(&out, settings, recording);
    if (settings->dumps)
        TRY(print_dump(&out, recording, &settings->input.filter));
    else if (!settings->header_only)
        TRY(stream_run(&recording->stream, NULL, &(struct sink){0}));
    vec_each (event, &recording->stream.header->events)
        vec_push(&samples, shown_event(&recording->stream.shown, (*event)->index)->samples);
    warn_of_quality(call, recording, true);
    if (!settings->header_only)
        print_record_counts(&out, &recording->reader, samples.items);
    return output_close(&out);
}

static struct error *show_tasks(struct invocation *call, const struct report_settings *settings,
                                struct recording *recording)
{
    scoped(task_tree_deinit) struct task_tree task_tree = {.keeps_mappings = settings->mappings};
    TRY(task_tree_read(&task_tree, &recording->stream));
    warn_of_quality(call, recording, true);
    struct output out;
    open_output(&out, settings, recording);
    print_task_tree(&out, &task_tree);
    return output_close(&out);
}

struct error *report_with(struct invocation *call, struct report_settings preset)
{
    scoped(settings_deinit) struct report_settings settings = preset;
    settings.graph = (struct graph_request)GRAPH_REQUEST_DEFAULTS;
    settings.children = !settings.memory.wanted;
    TRY(invocation_parse(call, &settings));
    TRY(input_settings_add(&settings.input, call->words));
    settings.style.quiet = call->notes->verbosity < 0;
    settings.tasks |= settings.mappings;
    settings.stats |= settings.dumps;
    if (settings.splits_modes && (settings.json || settings.style.hierarchy))
        return usage_error(
            call, error_new("--show-cpu-utilization does not go with --json or --hierarchy"));
    bool describes = settings.header || settings.header_only || settings.stats || settings.tasks;
    if (settings.input.more_count && describes)
        return usage_error(call, error_new("--header, --stats and --tasks describe one recording"));
    if (settings.json && (describes || settings.groups == CHOICE_YES))
        return usage_error(
            call, error_new("--json does not go with --header, --stats, --tasks or --group"));
    if (settings.style.hierarchy &&
        (settings.json || settings.fields.count || settings.style.separator))
        return usage_error(call, error_new("--hierarchy does not go with --json, --fields or -t"));
    if (settings.branch_history &&
        (settings.json || settings.branches == CHOICE_YES || settings.input.more_count))
        return usage_error(
            call, error_new("--branch-history does not go with -b, --json or several recordings"));
    if (settings.stats && settings.tasks)
        return usage_error(call, error_new("--stats and --tasks exclude each other"));
    if (settings.style.separator && !*settings.style.separator)
        return usage_error(call, error_new("-t: the separator is empty"));
    TRY(screen_settle(&settings.screen, asks_for_text(&settings), call));
    settings.input.needs = (struct input_needs){
        1, {&settings.sort, &settings.fields}, .records = settings.stats || settings.tasks};
    scoped(recording_close) struct recording recording = {0};
    TRY(input_settings_open(&settings.input, call, false, &recording));
    return settings.stats || settings.header_only ? show_counts(call, &settings, &recording)
           : settings.tasks                       ? show_tasks(call, &settings, &recording)
                                                  : show_histogram(call, &settings, &recording);
}

static struct error *run(struct invocation *call)
{
    return report_with(call, (struct report_settings){0});
}

static const struct command report = {
    .name = "report",
    .group = GROUP_SHOW,
    .summary = "Show where a recording's samples fell, with call graphs",
    .usage = "[OPTION]... [FILE]...",
    .description =
        "Self is the share of samples taken in a function. Children also counts those taken in\n"
        "whatever it calls. On a terminal the report is browsed, and ? lists the keys.",
    .examples = "stethos report                          # callers first, with call graphs\n"
                "stethos report --no-children -g none    # just the hottest functions\n"
                "stethos report --sort srcline -g none --no-children\n"
                "stethos report -i old.data --comms nginx --time 50%-100% --json",
    .options = report_options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(report);
