#include "views/text/kernel/kmem.h"
#include "commands/input/joining.h"
#include "commands/input/table_job.h"
#include "stream/handlers.h"
#include "views/svg/flame.h"

#define KMEM_RECORDER "kmem record"

// ---- record

struct kmem_record_choice {
    struct record_settings record;
    bool slab, page;
};

#define SETTINGS struct kmem_record_choice
static const struct option recording_options[] = {
    OPTION_FLAG(0, "slab", slab, "Only the slab allocator: kmalloc() and caches"),
    OPTION_FLAG(0, "page", page, "Only the page allocator"),
    OPTION_GROUP(record_options, record, NULL),
    {0},
};
#undef SETTINGS

static struct error *choose_events(struct record_request *request, void *settings)
{
    static const struct {
        const char *name;
        bool of_pages;
        unsigned wishes;
    } events[] = {
        {SLAB_EVENT, false, PRESET_KERNEL_STACKS | PRESET_NEEDED},
        {"kmem:kmem_cache_alloc", false, PRESET_KERNEL_STACKS},
        {"kmem:kmalloc_node", false, PRESET_KERNEL_STACKS},
        {"kmem:kmem_cache_alloc_node", false, PRESET_KERNEL_STACKS},
        {"kmem:kfree", false, PRESET_NO_STACKS},
        {"kmem:kmem_cache_free", false, PRESET_NO_STACKS},
        {PAGE_EVENT, true, PRESET_KERNEL_STACKS | PRESET_NEEDED},
        {"kmem:mm_page_free", true, PRESET_NO_STACKS},
    };
    const struct kmem_record_choice *choice = settings;
    preset_narrow_target(&request->target);
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        if (choice->slab == choice->page || events[i].of_pages == choice->page)
            TRY(preset_add(request, events[i].name, events[i].wishes));
    return NULL;
}

static struct error *run_record(struct invocation *call)
{
    struct kmem_record_choice choice = {.record.request.target.all_cpus = true};
    return record_with_preset(call, &choice.record, choose_events);
}

static const struct command kmem_record = {
    .name = KMEM_RECORDER,
    .summary = "Record every allocation and free, with the kernel's stack",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... [-p PID] [-- sleep SECONDS]",
    .description = "Records the whole machine, unless -p, -t, --tree or -u names tasks or "
                   "--no-all-cpus keeps it to\n"
                   "the command. With -g, stacks go on into the program.",
    .examples = "stethos kmem record -- sleep 1\n"
                "stethos kmem record --page -g ./app",
    .options = recording_options,
    .operands = OPERANDS_COMMAND,
    .run = run_record,
};

// ---- stat and flame

struct kmem_settings {
    struct table_settings table;
    struct kmem_request request;
    struct kmem_style style;
    const char *title;
};

#define SETTINGS struct kmem_settings
static const struct option reading_options[] = {
    OPTION_FLAG(0, "slab", request.slab, "The slab allocator: the default, if it was recorded"),
    OPTION_FLAG(0, "page", request.page, "The page allocator"),
    OPTION_FLAG(0, "live", request.live, "Only what is still held at the end"),
    OPTION_PARSED(0, "time", table.input.filter, "START,END", "Only this span, in seconds",
                  option_time),
    OPTION_GROUP(locating_options, table.input, "Names"),
    {0},
};

static const struct option stat_options[] = {
    OPTION_FLAG(0, "caller", request.by_caller, "A row for each caller"),
    OPTION_FLAG(0, "alloc", request.by_block, "A row for each address"),
    OPTION('s', "sort", style.order, "KEY,...",
           "By bytes, hit or callsite; for slab also frag, pingpong or ptr; for pages also page, "
           "order, migtype or gfp"),
    OPTION('l', "line", style.lines, "N", "Only the first N rows of each table"),
    OPTION_FLAG(0, "raw-ip", request.raw_addresses, "Show the slab's callers as addresses"),
    {OPTION_KIND_GROUP, .group = reading_options},
    OPTION_GROUP(table_options, table, NULL),
    {0},
};

static const struct option flame_options[] = {
    OPTION('o', "output", table.output, "FILE",
           "Write to FILE instead of kmem.svg; - is standard output"),
    OPTION(0, "title", title, "TEXT", "The heading"),
    {OPTION_KIND_GROUP, .group = reading_options},
    OPTION_GROUP(joining_options, table.input, NULL),
    OPTION_VERBOSITY,
    {0},
};

static void settings_deinit(struct kmem_settings *settings)
{
    input_settings_deinit(&settings->table.input);
    string_vec_free(&settings->style.order);
}

static struct error *need_allocators(const struct recording *recording,
                                     const struct kmem_request *request)
{
    TRY(request->slab ? need_tracepoint(&recording->stream, SLAB_EVENT, KMEM_RECORDER) : NULL);
    return request->page ? need_tracepoint(&recording->stream, PAGE_EVENT, KMEM_RECORDER) : NULL;
}

static struct error *read_kmem(struct invocation *call, struct kmem_settings *settings,
                               struct table_job *table_job, struct kmem *kmem)
{
    struct recording *recording = &table_job->recording;
    struct kmem_request *request = &settings->request;
    TRY(table_job_open(table_job, call, &settings->table, NULL, KMEM_RECORDER));
    if (!request->slab && !request->page) {
        request->page = stream_find_tracepoint(&recording->stream, PAGE_EVENT) &&
                        !stream_find_tracepoint(&recording->stream, SLAB_EVENT);
        request->slab = !request->page;
    }
    TRY(need_allocators(recording, request));
    struct error *error = kmem_check_keys(request, &settings->style.order);
    if (error)
        return usage_error(call, error_context(error, "--sort"));
    request->filter = &settings->table.input.filter;
    kmem->request = *request;
    TRY(kmem_read(kmem, &recording->stream));
    TRY(need_allocators(recording, request));
    if ((request->stacks || (request->page && request->by_caller)) &&
        !(header_sample_types(recording->stream.header) & PERF_SAMPLE_CALLCHAIN))
        note_warning(call->notes,
                     "the recording has no stacks: 'stethos " KMEM_RECORDER "' records them");
    return table_job_begin(table_job, &settings->table);
}

static struct error *run_stat(struct invocation *call)
{
    scoped(settings_deinit) struct kmem_settings settings = {.style.lines = UINT64_MAX};
    TRY(invocation_parse(call, &settings));
    scoped(table_job_deinit) struct table_job table_job = {0};
    scoped(kmem_deinit) struct kmem kmem = {0};
    TRY(read_kmem(call, &settings, &table_job, &kmem));
    sheet_open(&table_job.sheet, &table_job.out, settings.table.json);
    print_kmem(&table_job.sheet, &kmem, &settings.style);
    return table_job_end(&table_job, call);
}

static struct error *run_flame(struct invocation *call)
{
    scoped(settings_deinit) struct kmem_settings settings = {.request.stacks = true,
                                                             .table.output = "kmem.svg"};
    TRY(invocation_parse(call, &settings));
    const struct kmem_request *request = &settings.request;
    if (request->slab && request->page)
        return usage_error(call,
                           error_new("slabs are made of pages, so a graph shows --slab or --page"));
    scoped(table_job_deinit) struct table_job table_job = {0};
    scoped(kmem_deinit) struct kmem kmem = {0};
    TRY(read_kmem(call, &settings, &table_job, &kmem));
    if (!kmem.profile.tallies.count)
        return error_new("nothing %s in %s", request->live ? "is still held" : "was allocated",
                         table_job.recording.reader.input.name);
    scoped(folded_deinit) struct folded folded = {0};
    TRY(folded_from_profile(&folded, &kmem.profile, NULL));
    struct flame_style style = {.title = settings.title
                                             ?: request->live ? "Kernel memory still held"
                                                              : "Kernel memory allocated",
                                .subtitle = request->slab ? "slab allocator" : "page allocator",
                                .count_name = "bytes"};
    draw_flame_graph(&table_job.out, &folded, &style);
    TRY(table_job_end(&table_job, call));
    if (!streq(settings.table.output, "-"))
        console_say(call->console, "[ stethos kmem flame: wrote %s ]", settings.table.output);
    return NULL;
}

static const struct command kmem_stat = {
    .name = "kmem stat",
    .summary = "Bytes, fragmentation and frees on other CPUs, by caller or address",
    .usage = "[OPTION]...",
    .examples = "stethos kmem stat --caller -s bytes -l 20\n"
                "stethos kmem stat --page --caller --live",
    .options = stat_options,
    .run = run_stat,
};

static const struct command kmem_flame = {
    .name = "kmem flame",
    .summary = "Draw a flame graph of the bytes allocated, or still held",
    .usage = "[OPTION]...",
    .examples = "stethos kmem flame\n"
                "stethos kmem flame --page --live -o held.svg",
    .options = flame_options,
    .run = run_flame,
};

static const struct command kmem_command = {
    .name = "kmem",
    .group = GROUP_MEASURE,
    .summary = "Record and analyse the kernel's memory allocations",
    .usage = "[OPTION]... SUBCOMMAND [OPTION]...",
    .examples = "stethos kmem record -- sleep 1\n"
                "stethos kmem stat --caller\n"
                "stethos kmem flame --live",
    .options = stat_options,
    .subcommands = (const struct command *const[]){&kmem_record, &kmem_stat, &kmem_flame, NULL},
};
COMMAND(kmem_command);
