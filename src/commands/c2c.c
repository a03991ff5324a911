#include "commands/input/table_job.h"
#include "commands/mem.h"
#include "perfdata/features.h"
#include "views/text/cache_lines.h"

#include <unistd.h>

enum {
    LINE_SIZE = 64
};

// ---- record

static struct error *choose_events(struct record_request *request, void *context)
{
    request->sampling.cpu = true;
    request->sampling.physical_addresses |= geteuid() == 0;
    return choose_memory_events(request, context);
}

// In perf, record's options may also come after a "--".
static void drop_dashes_before_options(const struct invocation *call)
{
    char **words = options_skip(call->command->options, call->words);
    if (*words && streq(*words, "--") && words[1] && *words[1] == '-')
        while ((words[0] = words[1]))
            words++;
}

static struct error *run_record(struct invocation *call)
{
    drop_dashes_before_options(call);
    return record_with_preset(call, &(struct memory_record_settings){0}.record, choose_events);
}

#define SETTINGS struct memory_record_settings
static const struct option recording_options[] = {
    OPTION('l', "ldlat", least_latency, "CYCLES", LDLAT_HELP),
    OPTION_PARSED('e', "event", record, "EVENT", MEMORY_EVENT_HELP, option_memory_event),
    OPTION_FLAG('u', "all-user", record.request.sampling.all_user, "Sample only user code"),
    OPTION_FLAG('k', "all-kernel", record.request.sampling.all_kernel, "Sample only the kernel"),
    OPTION_GROUP(record_options, record, "As for record"),
    {0},
};
#undef SETTINGS

static const struct command c2c_record = {
    .name = "c2c record",
    .summary = "Sample loads and stores with their addresses, their CPUs and where they hit",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]",
    .description = "Needs Intel's PEBS or AMD's IBS.",
    .examples = "stethos c2c record ./app\nstethos c2c record --ldlat 50 -a -- sleep 5",
    .options = recording_options,
    .operands = OPERANDS_COMMAND,
    .run = run_record,
};

// ---- report

struct c2c_settings {
    struct table_settings table;
    struct cache_line_style style;
    const char *display;
    bool keeps_all, doubles_lines;
};

#define SETTINGS struct c2c_settings
static const struct option report_options[] = {
    OPTION('d', "display", display, "KIND",
           "Rank lines by all HITMs (tot), local ones (lcl), remote ones (rmt), or Arm's peer hits "
           "(peer)"),
    OPTION('c', "coalesce", style.coalescing, "KEYS",
           "What tells a line's users apart, besides the offset: pid, tid, iaddr, dso (iaddr)"),
    OPTION_FLAG(0, "stats", style.only_totals, "Show only the totals"),
    OPTION_FLAG(0, "show-all", keeps_all, "Also show lines with under 0.1% of the HITMs"),
    OPTION_FLAG(0, "no-source", style.no_source, "Leave out source lines"),
    OPTION_FLAG(0, "double-cl", doubles_lines, "Take pairs of lines as one, as prefetchers do"),
    OPTION_ALWAYS(0, "stdio", NULL),
    OPTION_ALWAYS(0, "full-symbols", NULL),
    OPTION_MOOT(VALUE, 0, "objdump"),
    OPTION_MOOT(VALUE, 'M', "disassembler-style"),
    OPTION_GROUP(table_options, table, NULL),
    OPTION_GROUP(locating_options, table.input, "Names"),
    OPTION_REFUSED('N', "node-info", "Use --coalesce tid to see who uses a line."),
    OPTION_REFUSED('g', "call-graph", "Use 'stethos mem report -g --sort symbol_daddr'."),
    OPTION_REFUSED(0, "stitch-lbr", "Record with -g for whole stacks."),
    {0},
};

static struct error *choose_ranking(struct cache_lines *lines, const char *display)
{
    static const size_t counts[] = {
        offsetof(struct access_counts, hitm), offsetof(struct access_counts, local_hitm),
        offsetof(struct access_counts, remote_hitm), offsetof(struct access_counts, peer)};
    unsigned kind = 0;
    struct error *error = pick_name(&kind, display, NAMES("tot", "lcl", "rmt", "peer"));
    lines->ranked_by = counts[kind];
    return error ? error_context(error, "--display") : NULL;
}

static struct error *choose_coalescing(struct cache_lines *lines, const char *typed)
{
    struct error *error =
        pick_names(&lines->coalescing, typed, NAMES("pid", "tid", "iaddr", "dso"));
    return error ? error_context(error, "--coalesce") : NULL;
}

static struct error *run_report(struct invocation *call)
{
    struct c2c_settings settings = {.style.coalescing = "iaddr", .table.input.no_inline = true};
    TRY(invocation_parse(call, &settings));
    scoped(cache_lines_deinit) struct cache_lines lines = {LINE_SIZE << settings.doubles_lines,
                                                           .keeps_all = settings.keeps_all};
    struct error *error = choose_coalescing(&lines, settings.style.coalescing)
                              ?: choose_ranking(&lines, settings.display ?: "tot");
    TRY(error ? usage_error(call, error) : NULL);
    scoped(table_job_deinit) struct table_job job = {0};
    TRY(table_job_open(&job, call, &settings.table, NULL, "c2c record"));
    const struct header *header = job.stream->header;
    if (!header->piped && !(header_sample_types(header) & PERF_SAMPLE_DATA_SRC))
        return error_remedy(error_new("%s does not say where accesses hit", job.stream->name),
                            "Make a recording that does with 'stethos c2c record COMMAND'.");
    if (!settings.display && streq(feature_string(header, FEATURE_ARCH), "aarch64"))
        TRY(choose_ranking(&lines, "peer"));
    job.stream->frames.detail.lines = !settings.style.no_source;
    TRY(cache_lines_read(&lines, job.stream, NULL));
    TRY(table_job_begin(&job, &settings.table));
    sheet_open(&job.sheet, &job.out, settings.table.json);
    print_cache_lines(&job.sheet, &lines, job.stream, &settings.style);
    return table_job_end(&job, call);
}

static const struct command c2c_report = {
    .name = "c2c report",
    .summary = "Show the cache lines that CPUs fight over, and the code that uses each offset",
    .usage = "[OPTION]...",
    .description = "A HITM is a load that found its line modified in another CPU's cache. A line\n"
                   "that has many, at different offsets, is falsely shared.",
    .examples = "stethos c2c report\nstethos c2c report --coalesce tid,iaddr --json",
    .options = report_options,
    .run = run_report,
};

static const struct command c2c = {
    .name = "c2c",
    .group = GROUP_MEASURE,
    .summary = "Find cache lines that CPUs fight over, as in false sharing",
    .usage = "record [OPTION]... COMMAND\nreport [OPTION]...",
    .examples = "stethos c2c record ./app && stethos c2c report",
    .options = (const struct option[]){{0}},
    .subcommands = (const struct command *const[]){&c2c_record, &c2c_report, NULL},
};
COMMAND(c2c);
