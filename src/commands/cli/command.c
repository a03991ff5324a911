#include "commands/cli/command.h"

#include "base/suggest.h"
#include "commands/cli/help.h"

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
    *(int *)field = -1;
    return NULL;
}

struct verbosity {
    int level;
};

#define SETTINGS struct verbosity
const struct option verbosity_options[] = {
    OPTION_ACTION('q', "quiet", level, "Print no warnings or summaries", be_quiet),
    OPTION_ACTION('v', "verbose", level, "Say what is being done and where", option_increment),
    {0},
};

struct error *usage_error(const struct invocation *call, struct error *error)
{
    error = error_remedy(error, "See 'stethos %s --help'.", call->command->name);
    return error_status(error, STATUS_USAGE);
}

struct error *invocation_parse(struct invocation *call, void *settings)
{
    const struct command *command = call->command;
    struct arguments arguments = {
        .words = call->words,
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

static struct error *find_command(const char *name, const struct command **found)
{
    for (size_t i = 0; i < command_count(); i++) {
        *found = first_command[i];
        if (streq((*found)->name, name))
            return NULL;
    }
    struct suggestions near = {.typed = name};
    for (size_t i = 0; i < command_count(); i++)
        suggest(&near, first_command[i]->name);
    struct error *error = error_suggest(error_new("there is no command '%s'", name), &near, "");
    return error_status(error_remedy(error, "'stethos --help' lists them."), STATUS_USAGE);
}

struct error *command_dispatch(char **argv, struct console *console, int *status)
{
    const char *name = argv[0] && argv[1] ? argv[1] : NULL;
    bool wants_help = !name || streq(name, "help") || streq(name, "--help") || streq(name, "-h");
    if (wants_help && !(name && argv[2]))
        return help_overview(first_command, command_count());
    if (streq(name, "version") || streq(name, "--version") || streq(name, "-v"))
        return help_version();

    const struct command *command = NULL;
    TRY(find_command(wants_help ? argv[2] : name, &command));
    if (wants_help)
        return help_command(command);

    autovec VEC(char *) words = {0}; // parsing rearranges them
    for (char **word = argv + 2; *vec_push(&words, *word); word++)
        continue;
    struct invocation call = {
        .command = command,
        .words = words.items,
        .whole_line = argv,
        .console = console,
        .notes = &console->notes,
    };
    struct error *error = command->run(&call);
    *status = call.status;
    return error;
}
