#include "commands/mem.h"

#include "commands/report.h"
#include "events/memory.h"

enum {
    USUAL_LDLAT = 30,
    LDLAT_MAX = 0xffff
};

static struct error *option_operations(void *field, const char *text)
{
    unsigned *operations = field;
    scoped(string_vec_free) string_vec words = {0};
    TRY(option_list(&words, text));
    *operations = 0;
    vec_each (word, &words) {
        bool is_load = strcasecmp(*word, "load") == 0;
        if (!is_load && strcasecmp(*word, "store") != 0)
            return error_new("'%s' is not load or store", *word);
        *operations |= is_load ? MEMORY_LOADS : MEMORY_STORES;
    }
    return NULL;
}

// ---- record

struct error *option_memory_event(void *field, const char *text)
{
    struct memory_record_settings *settings = field;
    unsigned operations = streq(text, "ldlat-loads")    ? MEMORY_LOADS
                          : streq(text, "ldlat-stores") ? MEMORY_STORES
                          : streq(text, "mem-ldst")     ? MEMORY_LOADS | MEMORY_STORES
                                                        : 0;
    settings->operations |= operations;
    if (streq(text, "list"))
        return error_remedy(
            error_new("name an event"),
            "Choose ldlat-loads, ldlat-stores, mem-ldst or one from 'stethos list'.");
    return operations ? NULL : event_list_parse(&settings->record.request.events, text);
}

#define SETTINGS struct memory_record_settings
static const struct option memory_record_options[] = {
    OPTION_PARSED('t', "type", operations, "KIND", "load, store or load,store (the default)",
                  option_operations),
    OPTION_FLAG(0, "faults", faults, "Record page faults instead; this needs no hardware"),
    OPTION(0, "ldlat", least_latency, "CYCLES", LDLAT_HELP),
    OPTION_PARSED('e', "event", record, "EVENT", MEMORY_EVENT_HELP, option_memory_event),
    OPTION_FLAG('p', "phys-data", record.request.sampling.physical_addresses,
                "Keep physical addresses too"),
    OPTION_FLAG('U', "all-user", record.request.sampling.all_user, "Sample only user code"),
    OPTION_FLAG('K', "all-kernel", record.request.sampling.all_kernel, "Sample only the kernel"),
    OPTION_GROUP(record_options, record, "As for record"),
    {0},
};
#undef SETTINGS

static struct error *choose_faults(struct record_request *request,
                                   const struct memory_record_settings *settings)
{
    if (settings->operations || settings->least_latency)
        return error_status(
            error_new("page faults have no type or latency: leave out -t and --ldlat"),
            STATUS_USAGE);
    if (!request->sampling.frequency && !request->sampling.period)
        request->sampling.period = 1;
    return event_list_parse(&request->events, "page-faults");
}

struct error *choose_memory_events(struct record_request *request, void *context)
{
    const struct memory_record_settings *settings = context;
    request->sampling.addresses = true;
    if (settings->faults)
        return choose_faults(request, settings);
    request->sampling.weights = true;
    if (request->events.count && !settings->operations && !settings->least_latency)
        return NULL;
    if (settings->least_latency > LDLAT_MAX)
        return error_status(error_new("--ldlat: the most is %d", LDLAT_MAX), STATUS_USAGE);

    scoped(string_vec_free) string_vec events = {0};
    memory_events(&events, settings->operations ?: MEMORY_LOADS | MEMORY_STORES,
                  settings->least_latency ?: USUAL_LDLAT);
    if (events.count == 0)
        return error_remedy(
            error_new("this machine cannot sample %s: that takes Intel's PEBS or AMD's IBS, which "
                      "most virtual machines hide",
                      settings->operations == MEMORY_STORES ? "stores" : "loads"),
            "'stethos mem record --faults COMMAND' works anywhere: it shows which data causes page "
            "faults.");
    if (settings->least_latency && string_vec_has(&events, AMD_MEMORY_EVENT))
        return error_status(
            error_new("--ldlat is for Intel's CPUs: AMD's sample every kind of load"),
            STATUS_USAGE);
    vec_each (event, &events)
        TRY(event_list_parse(&request->events, *event));
    return NULL;
}

static struct error *run_record(struct invocation *call)
{
    return record_with_preset(call, &(struct memory_record_settings){0}.record,
                              choose_memory_events);
}

static const struct command mem_record = {
    .name = "mem record",
    .summary = "Sample loads and stores, or page faults, with their data addresses",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... --pid PID | -a  [-- sleep SECONDS]",
    .description = "Uses Intel's mem-loads and mem-stores, or AMD's IBS.",
    .examples = "stethos mem record ./app\n"
                "stethos mem -t load record --ldlat 100 -a -- sleep 5\n"
                "stethos mem record --faults -g ./app",
    .options = memory_record_options,
    .operands = OPERANDS_COMMAND,
    .run = run_record,
};

// ---- report

#define SETTINGS struct report_settings
static const struct option reporting_options[] = {
    OPTION_PARSED('t', "type", memory.operations, "KIND", "Only loads or only stores: load, store",
                  option_operations),
    OPTION_PARSED(
        's', "sort", sort, "KEYS",
        "What tells rows apart: mem, snoop, tlb, locked, blocked, op, symbol_daddr, dso_daddr, "
        "region, dcacheline, phys_daddr, data_page_size, local_weight, local_ins_lat, "
        "local_p_stage_cyc, and report's keys",
        option_keys),
    OPTION_FLAG('p', "phys-data", memory.physical, "Add a column of physical addresses"),
    OPTION_FLAG(0, "data-page-size", memory.page_sizes, "Add a column of page sizes"),
    OPTION('x', "field-separator", style.separator, "TEXT", "Put TEXT between columns"),
    OPTION_REFUSED('D', "dump-raw-samples",
                   "Use 'stethos script -F pid,tid,ip,addr,weight,data_src,sym,dso'."),
    OPTION_REFUSED('T', "type-profile", "Use --sort region to see variables."),
    {OPTION_KIND_GROUP, .help = "As for report", .group = report_options},
    {0},
};

static struct error *run_report(struct invocation *call)
{
    return report_with(call, (struct report_settings){.memory.wanted = true, .show_samples = true});
}

static const struct command mem_report = {
    .name = "mem report",
    .summary = "Show which code touched which data, and what that cost",
    .usage = "[OPTION]... [FILE]...",
    .description = "Overhead is the share of all latency, or of the samples if they have none.",
    .examples = "stethos mem report --sort mem\n"
                "stethos mem -t load report --sort symbol,region --stdio\n"
                "stethos mem report --sort symbol_daddr --json",
    .options = reporting_options,
    .operands = OPERANDS_WORDS,
    .run = run_report,
};

static const struct command mem = {
    .name = "mem",
    .group = GROUP_MEASURE,
    .summary = "Record and analyse memory accesses and page faults",
    .usage = "[-t load|store] SUBCOMMAND [OPTION]...",
    .examples = "stethos mem -t load record ./app\n"
                "stethos mem record --faults ./app    # without the hardware\n"
                "stethos mem report --sort mem,region",
    .options =
        (const struct option[]){
            OPTION_PARSED('t', "type", memory.operations, "KIND", "load, store or load,store",
                          option_operations),
            OPTION('i', "input", input.path, "FILE", NULL),
            OPTION('x', "field-separator", style.separator, "TEXT", NULL),
            OPTION_PARSED('C', "cpu", input.filter.cpus, "CPUS", NULL, option_cpus),
            {0},
        },
    .subcommands = (const struct command *const[]){&mem_record, &mem_report, NULL},
};
COMMAND(mem);
