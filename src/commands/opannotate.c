#include "commands/cli/annotation_options.h"
#include "commands/oprofile/input.h"
#include "commands/oprofile/tree.h"

#define LINES_REMEDY "Compile with -g or install the debug package; or use --assembly."

struct opannotate_settings {
    struct op_input input;
    struct opannotate_style style;
    struct source_search search;
    string_vec base_directories;
    const char *output_directory;
    bool intel_syntax;
};

static struct error *option_directories(void *field, const char *text)
{
    scoped(string_vec_free) string_vec paths = {0};
    TRY(option_list(&paths, text));
    vec_each (path, &paths)
        TRY(option_directory(field, *path));
    return NULL;
}

static struct error *option_objdump(void *field, const char *text)
{
    return starts_with(text, "-M")
               ? option_syntax(field, text + 2 + strspn(text + 2, " ,"))
               : error_new("code is disassembled in process, and only -Mintel and -Matt apply");
}

#define SETTINGS struct opannotate_settings
static const struct option options[] = {
    OPTION_FLAG('s', "source", style.source, "Annotate source files"),
    OPTION_FLAG('a', "assembly", style.assembly,
                "Annotate instructions; with -s, among their lines"),
    OPTION('o', "output-dir", output_directory, "DIR",
           "Write each source file under DIR, at its own path"),
    OPTION_PARSED('d', "search-dirs", search.directories, "DIRS", "Look for sources under these",
                  option_directories),
    OPTION('b', "base-dirs", base_directories, "DIRS",
           "Take these off the paths of sources before looking under -d"),
    OPTION_PARSED('t', "threshold", style.threshold, "PERCENT",
                  "Leave out lighter files, or with -a lighter symbols", option_op_threshold),
    OPTION(0, "include-file", style.files, "GLOBS", "Only these source files"),
    OPTION(0, "exclude-file", style.files_out, "GLOBS", "All source files but these"),
    OPTION_PARSED(0, "objdump-params", intel_syntax, "PARAMETER", "-Mintel or -Matt",
                  option_objdump),
    OPTION_GROUP(op_input_options, input, NULL),
    {0},
};

static void settings_deinit(struct opannotate_settings *settings)
{
    op_input_deinit(&settings->input);
    source_search_deinit(&settings->search);
    string_vec_free(&settings->base_directories);
    string_vec_free(&settings->style.files);
    string_vec_free(&settings->style.files_out);
}

static struct error *settle(struct opannotate_settings *settings, char **words,
                            struct op_spec *spec)
{
    if (!settings->style.source && !settings->style.assembly)
        return error_new("choose --source, --assembly or both");
    if (settings->output_directory && settings->style.assembly)
        return error_new("--output-dir does not go with --assembly");
    if (settings->output_directory && !*settings->output_directory)
        return error_new("--output-dir is empty");
    if (settings->base_directories.count && !settings->search.directories.count)
        return error_new("--base-dirs needs --search-dirs");
    vec_each (base, &settings->base_directories)
        vec_each (directory, &settings->search.directories)
            vec_push(&settings->search.prefix_maps, xasprintf("%s=%s", *base, *directory));
    for (; *words; words++)
        TRY(streq(*words, "{") ? error_new("only opreport compares profiles")
                               : op_spec_add(spec, *words));
    settings->input.request.lines = true;
    return NULL;
}

static struct error *no_files(const struct op_sources *sources)
{
    if (vec_last(&sources->files)->place.file)
        return error_new("no source file passes the threshold and the file filters");
    return error_remedy(error_new("none of the sampled code has line numbers"), LINES_REMEDY);
}

// Or the listing of a stripped program would seem to be all about its libraries.
static void warn_of_stripped_programs(const struct op_samples *op_samples, struct notes *notes)
{
    scoped(op_rows_deinit) struct op_rows rows;
    op_rows_build(&rows, op_samples, &op_samples->counts, BY_APPLICATION | BY_IMAGE | BY_FILE);
    const struct op_row *heaviest = NULL;
    vec_each (row, &rows) {
        if (row->place.image != row->place.application || row->place.file)
            continue;
        autovec op_row_list files = op_rows_within(&rows, row->place, BY_APPLICATION | BY_IMAGE);
        if (files.count == 1 && (!heaviest || row->weight > heaviest->weight))
            heaviest = row;
    }
    if (heaviest)
        note_warning(notes, "%s has no line numbers.\n" LINES_REMEDY,
                     op_samples_text(op_samples, heaviest->place.image));
}

static struct error *show(const struct op_sources *sources, const char *output_directory)
{
    if (!sources->style->assembly && !sources->chosen.count)
        return no_files(sources);
    if (sources->style->source)
        warn_of_stripped_programs(sources->op_samples, sources->annotator->files.notes);
    if (output_directory)
        return write_annotated_tree(output_directory, sources);
    struct output out;
    output_open_paged(&out);
    put_op_introduction(&out.text, sources);
    if (sources->style->assembly) {
        size_t shown = print_op_assembly(&out, sources);
        TRY(output_close(&out));
        return shown ? NULL : error_new("no symbol could be annotated");
    }
    vec_each (file, &sources->chosen) {
        put_op_file_total(&out.text, sources, *file);
        put_op_file_lines(&out.text, sources, *file);
        output_drain(&out);
    }
    return output_close(&out);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct opannotate_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    bool done;
    TRY(op_common_apply(call, &settings.input.common, &done));
    if (done)
        return NULL;
    scoped(op_profile_deinit) struct op_profile profile = {.keeps_recordings = true};
    struct error *error = settle(&settings, call->words, &profile.spec);
    if (error)
        return usage_error(call, error);
    TRY(op_profile_load(&profile, &settings.input, call));

    autofree char *command_line = op_command_line(call);
    settings.style.command_line = command_line;
    scoped(annotator_deinit) struct annotator annotator = {
        .files = {&settings.search, call->notes},
        .intel_syntax = settings.intel_syntax,
        .without_text = !settings.style.source,
    };
    scoped(op_sources_deinit) struct op_sources sources;
    op_sources_init(&sources, &profile.op_samples, &settings.style, &annotator);
    error = show(&sources, settings.output_directory);
    source_files_warn_of_missing(&annotator.files, "Point to it with --search-dirs.");
    return error;
}

static const struct command opannotate = {
    .name = "opannotate",
    .group = GROUP_SHOW,
    .summary = "Show operf's profile in source files or instructions",
    .usage = "--source | --assembly  [OPTION]... [SPECIFICATION]...",
    .description =
        "Each line gets its samples, and their percentage of the profile. Specifications\n"
        "are those of opreport.",
    .examples = "stethos opannotate --source\n"
                "stethos opannotate --source --assembly -i parse_row ./app\n"
                "stethos opannotate --source -o annotated -b /build -d ~/src/app",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(opannotate);
