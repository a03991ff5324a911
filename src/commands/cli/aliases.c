#include "commands/cli/aliases.h"

#include "base/file.h"

// packaging/meson.build makes a link of each name.
static const struct alias {
    const char *name;
    char *const words[4];
} aliases[] = {
    {"operf", {"operf"}},
    {"opreport", {"opreport"}},
    {"opannotate", {"opannotate"}},
    {"ocount", {"ocount"}},
    {"stackcollapse-perf.pl", {"collapse"}},
    {"difffolded.pl", {"collapse"}},
    {"flamegraph.pl", {"flame", "-o", "-"}},
    {"trace2heatmap.pl", {"heatmap", "-o", "-"}},
};

static const struct {
    const char *name, *instead;
} absent_commands[] = {
    {"daemon", "Run 'stethos record --switch-output' from a service."},
    {"iostat", "Count the uncore's events with 'stethos stat'."},
    {"kvm", "Record inside the guest, or trace the host with -e 'kvm:*'."},
    {"test", "'stethos doctor' checks this machine."},
    {"ftrace profile", "Time functions with 'stethos latency'."},
    {"ftrace trace", "Record calls with 'stethos probe' and 'stethos trace -e'."},
    {"sched stats", "Use 'stethos sched record' and then 'stethos sched latency'."},
    {"script record", "Use 'stethos record', and give 'stethos script --json' to the script."},
    {"script report", "Give 'stethos script --json' to the script."},
    // Options that come before the command.
    {"--buildid-dir", "Set XDG_CACHE_HOME to move the cache of binaries."},
    {"--debug", "Give -v to the command."},
    {"--debug-file", "Give -v to the command."},
    {"--debugfs-dir", "The mount table says where tracefs is."},
    {"--exec-path", "There are no helper programs."},
    {"--html-path", "See 'man stethos'."},
};

const struct option absent_table_options[] = {
    OPTION_ALWAYS(0, "ignore-vmlinux", NULL),
    OPTION_REFUSED(0, "asm-raw", "Give it to 'stethos annotate'."),
    OPTION_MOOT(VALUE, 0, "objdump"),
    OPTION_REFUSED(0, "group-sort-idx", "Rows are in the order of the group's first event."),
    OPTION_REFUSED(0, "raw-trace", "Give a tracepoint's fields to 'stethos report --sort'."),
    {0},
};

struct error *alias_refuse_command(const char *word)
{
    autofree char *name = xstrndup(word, strcspn(word, "="));
    for (size_t i = 0; i < ARRAY_SIZE(absent_commands); i++)
        if (streq(name, absent_commands[i].name))
            return error_remedy(error_new("perf's %s is not supported", name), "%s",
                                absent_commands[i].instead);
    return NULL;
}

static bool is_file(const char *word)
{
    return word[0] != '-' || !word[1];
}

// difffolded.pl takes its baseline as the first of two files.
static struct error *name_the_baseline(char **argv, word_vec *words)
{
    size_t files = 0;
    bool wants_help = !*argv;
    for (; *argv; argv++) {
        wants_help |= streq(*argv, "-h") || streq(*argv, "--help");
        if (is_file(*argv) && !files++)
            vec_push(words, "--diff");
        if (files || !streq(*argv, "--"))
            vec_push(words, *argv);
    }
    if (wants_help)
        vec_push(words, "--help");
    vec_push(words, NULL);
    if (wants_help || files >= 2)
        return NULL;
    struct error *error = error_new("difffolded.pl compares two files");
    return error_status(error_remedy(error, "Run 'difffolded.pl OLD NEW'."), STATUS_USAGE);
}

struct error *alias_translate(char **argv, word_vec *words, struct invoked_as *as)
{
    const char *name = *argv ? path_base(*argv++) : "";
    *as = (struct invoked_as){.perf = streq(name, "perf"), .filter = ends_with(name, ".pl")};
    for (const struct alias *alias = aliases; alias < aliases + ARRAY_SIZE(aliases); alias++)
        for (size_t i = 0; streq(name, alias->name) && alias->words[i]; i++)
            vec_push(words, alias->words[i]);
    if (streq(name, "difffolded.pl"))
        return name_the_baseline(argv, words);

    // perf's own options come before the command.
    for (; !words->count && *argv; argv++) {
        if (streq(*argv, "--no-pager"))
            setenv("PERF_PAGER", "cat", true);
        else if (!streq(*argv, "--paginate") && !streq(*argv, "-p")) // which a terminal gets anyway
            break;
    }
    while (*argv)
        vec_push(words, *argv++);
    vec_push(words, NULL);
    return NULL;
}
