#include "commands/input/folding.h"
#include "views/text/folded.h"

#include <unistd.h>

struct ids {
    bool *label;
    int_vec *filter;
};

struct collapse_settings {
    struct folding_settings folding;
    struct folded_labels labels;
    struct ids pids, tids;
    bool all;
    const char *output;
};

// Alone it labels threads, as in stackcollapse-perf.pl. With a list it filters, as in report.
static struct error *option_label_or_filter(void *field, const char *text)
{
    struct ids *ids = field;
    *ids->label |= !text;
    return text ? option_ids(ids->filter, text) : NULL;
}

#define SETTINGS struct collapse_settings
static const struct option label_options[] = {
    OPTION_WITH(ATTACHED, 0, "pid", pids, "PIDS",
                "Name threads COMM-PID; with a list, keep only those processes instead",
                option_label_or_filter),
    OPTION_WITH(ATTACHED, 0, "tid", tids, "TIDS",
                "Name threads COMM-PID/TID; with a list, keep only those threads instead",
                option_label_or_filter),
    OPTION_FLAG(0, "kernel", labels.kernel, "Mark kernel functions with _[k]"),
    OPTION_FLAG(0, "jit", labels.jit, "Mark compiled code with _[j]"),
    OPTION_FLAG(0, "all", all, "Both of those"),
    OPTION_FLAG(0, "addrs", labels.addresses, "Give the address of code that has no name"),
    OPTION_FLAG(0, "srcline", labels.lines,
                "Add :FILE:LINE to each name; script text needs -F +srcline or --inline"),
    OPTION_FLAG(0, "context", labels.lines, "The same"),
    {0},
};

static const struct option filters[] = {
    OPTION_GROUP(sample_filter_options, folding.input, NULL),
    OPTION_PARSED(0, "cpu", folding.input.filter.cpus, "CPUS", "Only these CPUs, as in 0,2-3",
                  option_cpus),
    {0},
};

static const struct option options[] = {
    OPTION_GROUP(merging_options, folding.input, NULL),
    OPTION('o', "output", output, "FILE", "Write to FILE instead of standard output"),
    OPTION('e', "event-filter", folding.event, "EVENT", "Fold this event instead of the first"),
    OPTION_GROUP(folding_options, folding, NULL),
    OPTION_VERBOSITY,
    {OPTION_KIND_GROUP, .help = "Labels", .group = label_options},
    OPTION_GROUP(comparison_options, folding, "Comparing"),
    {OPTION_KIND_GROUP, .help = "Filters", .group = filters},
    OPTION_WAKERS(folding.input.filter),
    OPTION_SHAPING(folding.input.filter),
    OPTION_GROUP(naming_options, folding.input, "Names"),
    {0},
};

static void settings_deinit(struct collapse_settings *settings)
{
    folding_settings_deinit(&settings->folding);
}

// Other commands take `--pid 12`. Here the word after it is a file, as the Perl script has it.
static struct error *check_operands(const struct invocation *call,
                                    const struct collapse_settings *settings)
{
    for (char **word = call->words; *word && (settings->labels.pid || settings->labels.tid); word++)
        if (!(*word)[strspn(*word, "0123456789,")] && access(*word, F_OK) != 0)
            return error_remedy(error_new("there is no file %s", *word),
                                "To keep only those ids, write --%s=%s.",
                                settings->labels.tid ? "tid" : "pid", *word);
    return NULL;
}

// The counts stay whole numbers, as difffolded.pl's are.
static void normalise(struct folded *folded, struct notes *notes)
{
    bool had_counts = folded->whole_base;
    folded_normalise_base(folded);
    double lost = percent(folded->whole.period - folded->whole_base, folded->whole.period);
    if (had_counts && lost >= 1)
        note_warning(notes,
                     "rounding the scaled counts down drops %.0f%% of the baseline. For a picture, "
                     "give -n to 'stethos flame' instead, which does not round",
                     lost);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct collapse_settings settings = {
        .pids = {&settings.labels.pid, &settings.folding.input.filter.pids},
        .tids = {&settings.labels.tid, &settings.folding.input.filter.tids},
        .output = "-",
    };
    TRY(invocation_parse(call, &settings));
    TRY(check_operands(call, &settings));
    TRY(input_settings_add(&settings.folding.input, call->words));
    settings.labels.kernel |= settings.all;
    settings.labels.jit |= settings.all;

    scoped(folded_deinit) struct folded folded = {settings.labels};
    TRY(fold_inputs(&settings.folding, call, NULL, &folded));
    if (settings.folding.normalise)
        normalise(&folded, call->notes);
    struct output out;
    TRY(output_open_file(&out, settings.output));
    print_folded(&out, &folded);
    return output_close(&out);
}

static const struct command collapse = {
    .name = "collapse",
    .group = GROUP_SHOW,
    .summary = "Print stacks folded, one to a line",
    .usage = "[OPTION]... [FILE]...",
    .description =
        "Each line is THREAD;ROOT;...;LEAF and the sum of its samples' periods: nanoseconds for\n"
        "cpu-clock. A file is a recording, the text of 'perf script' or folded stacks, gzipped or\n"
        "not. Without one, reads standard input if it has data, and else perf.data.",
    .examples = "stethos collapse > app.folded\n"
                "perf script | stethos collapse --all | grep -v idle | stethos flame > app.svg\n"
                "stethos collapse -n --diff before.folded after.folded\n"
                "stethos record -g -o - ./app | stethos collapse --tid",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(collapse);
