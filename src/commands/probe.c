#include "commands/cli/command.h"
#include "probes/define.h"
#include "probes/registry.h"
#include "views/escape.h"
#include "views/text/probes.h"

#include <errno.h>
#include <unistd.h>

#define USUAL_FUNCTIONS "!_*"
#define USUAL_VARIABLES "!__k???tab_* & !__crc_*"

struct probe_settings {
    struct program_request program;
    struct probe_options probing;
    struct variable_query variables;
    string_vec additions, definitions, deletions, points;
    const char *list, *functions, *lines, *filter;
    bool dry_run, demangle;
};

static struct error *option_whole(void *field, const char *text)
{
    vec_push((string_vec *)field, xstrdup(text));
    return NULL;
}

static struct error *option_filter(void *field, const char *text)
{
    *(const char **)field = text ?: "";
    return text ? name_filter_check(text) : NULL;
}

#define SETTINGS struct probe_settings
static const struct option options[] = {
    OPTION_PARSED('a', "add", additions, "PROBE", "Add a probe", option_whole),
    OPTION_PARSED('d', "del", deletions, "[GROUP:]EVENT", "Remove the probes that match",
                  option_whole),
    OPTION_WITH(OPTIONAL, 'l', "list", list, "[GROUP:]EVENT", "List the probes", option_filter),
    OPTION_WITH(OPTIONAL, 'F', "funcs", functions, "FILTER",
                "List the functions, or with '%*' the markers", option_filter),
    OPTION('L', "line", lines, "PLACE[:FIRST[-LAST]]",
           "Show a function or a file, numbering the lines that take a probe"),
    OPTION_PARSED('V', "vars", points, "POINT", "List the variables that can be read there",
                  option_whole),
    OPTION_PARSED('D', "definition", definitions, "PROBE",
                  "Only print what the kernel would be told", option_whole),
    OPTION('x', "exec", program.executable, "PATH", "Probe this program or library"),
    OPTION('m', "module", program.module, "NAME|PATH", "Probe this kernel module"),
    OPTION('k', "vmlinux", program.vmlinux, "PATH", "The kernel's file with debug data"),
    OPTION('s', "source", program.sources, "DIRECTORY", "Where the source files are"),
    OPTION(0, "symfs", program.symfs, "DIRECTORY", "Look for debug files under this directory"),
    OPTION(0, "target-ns", program.namespace_of, "PID", "Find -x's path as this process would"),
    OPTION_FLAG('f', "force", probing.force, "Add a probe even if its name is taken"),
    OPTION_FLAG('n', "dry-run", dry_run, "Say what would be added or removed"),
    OPTION_FLAG(0, "no-inlines", probing.no_inlines, "Leave out inlined copies of a function"),
    OPTION(0, "max-probes", probing.most, "N", "The most places for one probe (128)"),
    OPTION_FLAG(0, "externs", variables.with_globals, "With -V, also list global variables"),
    OPTION_FLAG(0, "range", variables.with_ranges, "With -V, show where each can be read"),
    OPTION_PARSED(0, "filter", filter, "FILTER", "For -F and -V: globs with &, | and !",
                  option_filter),
    OPTION_FLAG(0, "demangle", demangle, "With -F, show C++ and Rust names as written (default)"),
    OPTION_ALWAYS(0, "demangle-kernel", NULL),
    OPTION_VERBOSITY,
    OPTION_REFUSED(0, "cache", "Nothing needs caching: markers are read from the program."),
    OPTION_REFUSED(0, "bootconfig", "-D prints the definitions."),
    {0},
};

static void settings_deinit(struct probe_settings *settings)
{
    string_vec_free(&settings->additions);
    string_vec_free(&settings->definitions);
    string_vec_free(&settings->deletions);
    string_vec_free(&settings->points);
}

// Operands are one probe, which may come after the path of its program or module.
static void take_operands(struct probe_settings *settings, char **words)
{
    struct program_request *program = &settings->program;
    if (*words && (**words == '/' || starts_with(*words, "./")) && !program->executable &&
        !program->module && access(*words, F_OK) == 0) {
        *(strstr(*words, ".ko") ? &program->module : &program->executable) = *words;
        words++;
    }
    struct buffer probe = {0};
    for (; *words; words++)
        put_format(&probe, "%s%s", probe.size ? " " : "", *words);
    if (probe.size)
        vec_push(&settings->additions, buffer_take(&probe));
}

static struct error *check_settings(const struct probe_settings *settings)
{
    const struct program_request *program = &settings->program;
    int jobs = (settings->additions.count || settings->deletions.count) + !!settings->list +
               !!settings->functions + !!settings->lines + !!settings->points.count +
               !!settings->definitions.count;
    if (jobs != 1)
        return error_new("give %sone of a probe to add, -d, -l, -F, -L, -V and -D",
                         jobs ? "only " : "");
    if (program->executable && (program->module || program->vmlinux))
        return error_new("-x excludes -m and -k");
    if (program->namespace_of && !program->executable)
        return error_new("--target-ns needs -x");
    if ((settings->variables.with_globals || settings->variables.with_ranges) &&
        !settings->points.count)
        return error_new("--externs and --range need -V");
    if (settings->filter && !settings->functions && !settings->points.count)
        return error_new("--filter needs -F or -V");
    return settings->probing.most < 1 ? error_new("--max-probes must be at least 1") : NULL;
}

// ---- Probes that exist

static bool is_named(const struct probe *probe, const char *filter)
{
    autofree char *full = xasprintf("%s:%s", probe->group, probe->event);
    return name_filter_selects(filter, strchr(filter, ':') ? full : probe->event);
}

static struct error *list_probes(const struct probe_settings *settings, struct output *out)
{
    scoped(probes_deinit) struct probes probes = {0};
    TRY(registry_read(&probes));
    vec_keep(probe, &probes.list, is_named(probe, *settings->list ? settings->list : "*"));
    survey_probes(&probes, &settings->program);
    vec_each (probe, &probes.list)
        print_probe(out, probe);
    return NULL;
}

// The probes of a run that is under way are its own business.
static struct error *delete_probes(const char *filter, bool dry_run, struct output *out)
{
    TRY(name_filter_check(filter));
    scoped(probes_deinit) struct probes probes = {0};
    TRY(registry_read(&probes));
    struct error *failure = NULL;
    bool found = false;
    vec_each (probe, &probes.list) {
        if (!is_named(probe, filter) || temporary_owner(probe->group) ||
            !probe_leads_event(&probes, probe))
            continue;
        found = true;
        struct error *error = dry_run ? NULL : registry_remove(probe);
        if (!error)
            put_format(&out->text, "%s event: %s:%s\n", dry_run ? "Would remove" : "Removed",
                       probe->group, probe->event);
        failure = error_first(failure, error);
    }
    if (found || streq(filter, "*") || streq(filter, "*:*"))
        return failure;
    struct error *error = error_new("no probe is called '%s'", filter);
    error->number = ENOENT;
    return error_remedy(error, "'stethos probe -l' lists them.");
}

// ---- New probes

static struct error *define_all(struct probes *probes, struct program *program,
                                const string_vec *texts, const struct probe_options *probing)
{
    vec_each (text, texts) {
        scoped(probe_request_deinit) struct probe_request request = {0};
        TRY(probe_request_parse(&request, *text));
        if (request.group && temporary_owner(request.group))
            return error_new("groups like %s are kept for the probes of one run", request.group);
        TRY(probes_define(probes, program, &request, probing));
    }
    return NULL;
}

static struct error *show_definitions(const struct probe_settings *settings,
                                      struct program *program, struct output *out)
{
    struct probe_options probing = settings->probing;
    probing.is_only_shown = true;
    scoped(probes_deinit) struct probes probes = {0};
    TRY(define_all(&probes, program, &settings->definitions, &probing));
    vec_each (probe, &probes.list) {
        size_t start = out->text.size;
        put_probe(&out->text, probe);
        make_printable(&out->text, start);
        put_char(&out->text, '\n');
    }
    return NULL;
}

static struct error *add_probes(const struct probe_settings *settings, struct program *program,
                                struct output *out)
{
    scoped(probes_deinit) struct probes existing = {0}, probes = {0};
    struct probe_options probing = settings->probing;
    probing.existing = &existing;
    probing.is_only_shown = settings->dry_run;
    if (settings->dry_run) {
        error_free(registry_read(&existing));
    } else {
        TRY(registry_check(program->kind != PROGRAM_USER));
        TRY(registry_read(&existing));
    }
    TRY(define_all(&probes, program, &settings->additions, &probing));
    TRY(settings->dry_run ? NULL : registry_add(&probes, program->notes));
    if (program->notes->verbosity >= 0)
        print_added_probes(out, &probes, settings->dry_run);
    return NULL;
}

// ---- Looking

static struct error *list_functions(const struct probe_settings *settings, struct program *program,
                                    struct output *out)
{
    const char *filter = *settings->functions ? settings->functions : settings->filter;
    scoped(string_vec_free) string_vec names = {0};
    survey_functions(program,
                     filter
                         ?: settings->demangle ? USUAL_FUNCTIONS
                                               : "*",
                     !settings->demangle, &names);
    vec_each (name, &names) {
        put_printable(&out->text, *name);
        put_char(&out->text, '\n');
        output_drain(out);
    }
    if (!names.count)
        note_warning(program->notes, "%s has no %s", program->name,
                     filter ? "names that match" : "names of functions: it is stripped");
    return NULL;
}

static struct error *show_lines(const char *text, struct program *program, struct output *out)
{
    scoped(probe_request_deinit) struct probe_request request = {0};
    TRY(probe_request_parse_range(&request, text));
    scoped(line_survey_deinit) struct line_survey survey = {0};
    TRY(survey_lines(program, &request, &survey));
    print_line_survey(out, &survey);
    return NULL;
}

static struct error *show_variables(const struct probe_settings *settings, struct program *program,
                                    struct output *out)
{
    struct variable_query query = settings->variables;
    query.filter = settings->filter ?: USUAL_VARIABLES;
    query.no_inlines = settings->probing.no_inlines;
    vec_each (text, &settings->points) {
        scoped(probe_request_deinit) struct probe_request request = {0};
        autovec listing_entry_vec listing_entries = {0};
        TRY(probe_request_parse(&request, *text));
        TRY(survey_variables(program, &request, &query, &listing_entries));
        print_listing_entries(out, *text, &listing_entries);
    }
    return NULL;
}

static struct error *do_job(const struct probe_settings *settings, struct notes *notes,
                            struct output *out)
{
    if (settings->list)
        return list_probes(settings, out);
    vec_each (filter, &settings->deletions) {
        size_t before = out->text.size;
        struct error *error = delete_probes(*filter, settings->dry_run, out);
        out->text.size = notes->verbosity < 0 ? before : out->text.size;
        // To replace a probe, it need not have been there.
        if (error && error->number == ENOENT && settings->additions.count)
            error_free(take(error));
        TRY(error);
    }
    if (settings->deletions.count && !settings->additions.count)
        return NULL;
    scoped(program_close) struct program program = {0};
    TRY(program_open(&program, &settings->program, notes));
    return settings->functions         ? list_functions(settings, &program, out)
           : settings->lines           ? show_lines(settings->lines, &program, out)
           : settings->points.count    ? show_variables(settings, &program, out)
           : settings->additions.count ? add_probes(settings, &program, out)
                                       : show_definitions(settings, &program, out);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct probe_settings settings = {.probing.most = PROBES_USUAL_MAX,
                                                              .demangle = true};
    TRY(invocation_parse(call, &settings));
    take_operands(&settings, call->words);
    struct error *error = check_settings(&settings);
    if (error)
        return usage_error(call, error);
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    error = do_job(&settings, call->notes, &out);
    return error_first(error, output_close(&out));
}

static const struct command probe_command = {
    .name = "probe",
    .group = GROUP_MEASURE,
    .summary = "Make an event of any function or line, in the kernel or a program",
    .usage = "[-x PROGRAM | -m MODULE] [--add] 'PROBE'\n"
             "[-x PROGRAM | -m MODULE] -F [FILTER] | -L FUNCTION | -V POINT\n"
             "-l | --del [GROUP:]EVENT",
    .description =
        "A probe is [[GROUP:]NAME=]POINT [[NAME=]VARIABLE[:TYPE]]..., and its point is one of\n"
        "  FUNCTION[@FILE], which may be a glob    FUNCTION%return    FUNCTION+OFFSET\n"
        "  FUNCTION:LINE    FILE:LINE    FUNCTION;PATTERN    %MARKER\n"
        "A variable may be a->b.c[2], $params, $vars, $retval or a %register. Probes stay until\n"
        "they are removed. For one run, give record, stat or trace -e 'uprobe:PROGRAM:PROBE' or\n"
        "-e 'kprobe:PROBE'.",
    .examples = "stethos probe --add tcp_sendmsg\n"
                "stethos probe 'vfs_read count file->f_flags'\n"
                "stethos probe -x ./app -L parse           # which lines?\n"
                "stethos probe -x ./app -V parse:12        # which variables there?\n"
                "stethos probe -x ./app 'parse:12 request->path:string'\n"
                "stethos probe -x libc 'malloc%return $retval'\n"
                "stethos probe --del 'probe_app:*'",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(probe_command);
