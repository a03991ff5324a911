// What a command is. Each file in commands/ defines one and enters it with COMMAND().
#pragma once

#include "commands/cli/options.h"
#include "views/console.h"

enum command_group {
    GROUP_START,
    GROUP_MEASURE,
    GROUP_SHOW,
    GROUP_INSPECT,
    GROUP_UNLISTED, // for shells and packagers
};

enum operands {
    OPERANDS_NONE,
    OPERANDS_WORDS,   // options may come between and after them
    OPERANDS_COMMAND, // a command to run, whose own options are left alone
};

enum {
    PERF_FAILURE = 255 // the status that perf gives for input that it cannot read
};

// One run of a command.
struct invocation {
    const struct command *command;
    char **words;      // after its name; the operands once parsed. NULL-terminated.
    bool after_dashes; // the operands followed a "--"
    char **whole_line; // as typed, from the program's name on
    bool as_perf;      // that name is perf's, so its defaults and messages apply
    bool as_filter;    // it is a Perl script's, which would never read perf.data unasked
    struct console *console;
    struct notes *notes;
    int status; // the exit status if run() succeeds
};

struct command {
    const char *name;
    enum command_group group;
    const char *summary;     // one line, for the list of commands
    const char *usage;       // what follows the name; one form a line
    const char *description; // already wrapped
    const char *examples;    // whole lines
    const struct option *options;
    enum operands operands;
    struct error *(*run)(struct invocation *call); // NULL if it only has subcommands

    // Each is named as in "sched latency", and is not entered with COMMAND(). NULL-terminated.
    // Options before a subcommand's name are passed on to it; list those that take a value in
    // `options`, so that no value is taken for that name.
    const struct command *const *subcommands;
    const char *alias;   // another word for a subcommand
    const char *same_as; // for a subcommand that is only a name for this command
};

#define COMMAND(definition)                               \
    static const struct command *const definition##_entry \
        __attribute__((used, section("commands"))) = &(definition)

static inline const char *subcommand_word(const struct command *subcommand)
{
    return strrchr(subcommand->name, ' ') + 1;
}

typedef VEC(const struct command *) command_vec;

// Those that users are told of, by name.
command_vec commands_listed(void);
// These give NULL if there is none.
const struct command *command_named(const char *name);
const struct command *subcommand_named(const struct command *command, const char *word);

// Parses `call->words` by the command's table into `settings`. For --help, prints it and exits.
// It may be called again for the words after a subcommand.
MUST_CHECK struct error *invocation_parse(struct invocation *call, void *settings);

// Marks an error as a mistake on the command line, and points to the help.
MAKES_ERROR struct error *usage_error(const struct invocation *call, struct error *error);

// Gives an error that the command can go on after as a warning, and frees it. It may be NULL.
void warn_of(struct notes *notes, struct error *error);

// -q and -v, which set `call->notes->verbosity`.
extern const struct option verbosity_options[];
#define OPTION_VERBOSITY OPTION_COMMON(verbosity_options)

// Runs the command that `argv` names.
MUST_CHECK struct error *command_dispatch(char **argv, struct console *console, int *status);
