#include "commands/cli/command.h"

#include "base/buffer.h"
#include "base/suggest.h"
#include "commands/cli/aliases.h"
#include "commands/cli/help.h"
#include "commands/cli/perf_features.h"
#include "commands/cli/perfconfig.h"

// The linker marks both ends of the section that COMMAND() fills.
extern const struct command *const first_command[] __asm__("__start_commands")
    __attribute__((weak));
extern const struct command *const commands_end[] __asm__("__stop_commands") __attribute__((weak));

static size_t command_count(void)
{
    return ((uintptr_t)commands_end - (uintptr_t)first_command) / sizeof(void *);
}

static struct error *be_quiet(void *field, const char *text)
{
    *(int *)field = text ? 0 : -1;
    return NULL;
}

const struct option verbosity_options[] = {
    {OPTION_KIND_ACTION, 'q', "quiet", .help = "Print no warnings or summaries", be_quiet,
     .negation = "no"},
    {OPTION_KIND_ACTION, 'v', "verbose", .help = "Say what is being done and where",
     option_increment},
    {0},
};

void warn_of(struct notes *notes, struct error *error)
{
    if (error)
        note_warning(notes, "%s%s%s", error->cause, error->remedy ? "\n" : "", error->remedy ?: "");
    error_free(error);
}

struct error *usage_error(const struct invocation *call, struct error *error)
{
    error = error_remedy(error, "See 'stethos %s --help'.", call->command->name);
    return error_status(error, STATUS_USAGE);
}

struct error *invocation_parse(struct invocation *call, void *settings)
{
    static string_vec defaults; // options may point into these, as they do into argv
    const struct command *command = call->command;
    if (call->as_perf && !defaults.count)
        TRY(perfconfig_flags(command->name, &defaults, call->notes));
    struct arguments arguments = {
        .words = call->words,
        .defaults = &defaults,
        .common = &call->notes->verbosity,
        .operands_are_a_command = command->operands == OPERANDS_COMMAND,
    };
    struct error *error = options_parse(command->options, settings, &arguments);
    if (error)
        return usage_error(call, error);
    if (arguments.wants_help)
        exit(succeeded(help_command(command)) ? 0 : STATUS_FAILED);
    if (command->operands == OPERANDS_NONE && *call->words)
        return usage_error(call, error_new("unexpected argument '%s'", *call->words));
    call->after_dashes = arguments.after_dashes;
    return NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const struct command *const *)a)->name,
                  (*(const struct command *const *)b)->name);
}

command_vec commands_listed(void)
{
    command_vec listed = {0};
    for (size_t i = 0; i < command_count(); i++)
        if (first_command[i]->group != GROUP_UNLISTED)
            vec_push(&listed, first_command[i]);
    vec_sort(&listed, by_name);
    return listed;
}

const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < command_count(); i++)
        if (streq(first_command[i]->name, name))
            return first_command[i];
    return NULL;
}

static struct error *no_such_command(const char *name)
{
    struct error *error = alias_refuse_command(name);
    if (!error) {
        struct suggestions near = {.typed = name};
        for (size_t i = 0; i < command_count(); i++)
            suggest(&near, first_command[i]->name);
        error = error_suggest(error_new("there is no command '%s'", name), &near, "");
    }
    return error_status(error_remedy(error, "'stethos --help' lists the commands."), STATUS_USAGE);
}

// As in perf, three letters of a subcommand are enough.
const struct command *subcommand_named(const struct command *command, const char *word)
{
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        if (streq(subcommand_word(*each), word) || streq((*each)->alias ?: "-", word))
            return *each;
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        if (strlen(word) >= 3 && starts_with(subcommand_word(*each), word))
            return *each;
    return NULL;
}

// NULL unless `word` is a subcommand that only perf has.
static struct error *refuse_subcommand(const struct invocation *call, const char *word)
{
    autofree char *name = xasprintf("%s %s", call->command->name, word);
    struct error *error = alias_refuse_command(name);
    return error ? usage_error(call, error) : NULL;
}

// Takes the subcommand's name out of the words, and makes the call one of that subcommand.
static struct error *enter_subcommand(struct invocation *call)
{
    const struct command *command = call->command;
    char **word = options_skip(command->options, call->words);
    const struct command *chosen = *word ? subcommand_named(command, *word) : NULL;
    if (chosen) {
        memmove(call->words + 1, call->words, (word - call->words) * sizeof *word);
        call->words++;
        call->command = chosen->same_as ? command_named(chosen->same_as) : chosen;
        return NULL;
    }
    TRY(*word ? refuse_subcommand(call, *word) : NULL);
    if (command->run || help_is_for_shell(call->words))
        return NULL;
    for (char **each = call->words; *each; each++)
        if (streq(*each, "--help") || streq(*each, "-h"))
            exit(succeeded(help_command(command)) ? 0 : STATUS_FAILED);
    autobuffer struct buffer known = {0};
    for (const struct command *const *each = command->subcommands; *each; each++)
        put_format(&known, "%s%s", known.size ? ", " : "", subcommand_word(*each));
    struct error *error = *word ? error_new("%s has no subcommand '%s'", command->name, *word)
                          : *call->words
                              ? error_new("%s %s needs a subcommand", command->name, *call->words)
                              : error_new("%s needs a subcommand", command->name);
    return usage_error(call, error_remedy(error, "Choose from: %s.", buffer_string(&known)));
}

struct error *command_dispatch(char **argv, struct console *console, int *status)
{
    autovec word_vec line = {0}; // a copy, because parsing rearranges it
    struct invoked_as as;
    TRY(alias_translate(argv, &line, &as));
    char **words = line.items;
    if (help_is_for_shell(words))
        return help_shell(NULL, words);
    const char *name = *words ? *words++ : "help";
    bool wants_help = streq(name, "help") || streq(name, "--help") || streq(name, "-h");
    if (wants_help && !*words)
        return help_overview();
    if (streq(name, "version") || streq(name, "--version") || streq(name, "-v") ||
        streq(name, "-vv"))
        return help_version(as.perf)
                   ?: as.perf && (streq(name, "-vv") || *words) ? print_perf_features()
                                                                : NULL;
    if (wants_help && help_is_for_shell(words))
        return help_shell(NULL, words);
    name = wants_help ? *words++ : name;
    const struct command *command = command_named(name);
    if (!command)
        return no_such_command(name);

    struct invocation call = {
        .command = command,
        .words = words,
        .whole_line = argv,
        .as_perf = as.perf,
        .as_filter = as.filter,
        .console = console,
        .notes = &console->notes,
    };
    TRY(command->subcommands && (*call.words || !wants_help) ? enter_subcommand(&call) : NULL);
    TRY(!command->subcommands && *words ? refuse_subcommand(&call, *words) : NULL);
    if (help_is_for_shell(call.words))
        return help_shell(call.command, call.words);
    struct error *error = wants_help ? help_command(call.command) : call.command->run(&call);
    *status = call.status;
    return error;
}
