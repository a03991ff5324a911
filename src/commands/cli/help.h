// The help pages, made from the commands' own tables.
#pragma once

#include "base/buffer.h"
#include "commands/cli/command.h"

#define OVERVIEW_USAGE "COMMAND [OPTION]...\nCOMMAND --help"
#define OVERVIEW_EXAMPLES                                              \
    "stethos explain -- ./app                    # why it is slow\n"   \
    "stethos flame -- ./app                      # writes flame.svg\n" \
    "stethos record -g ./app && stethos report"

MUST_CHECK struct error *help_overview(void);
MUST_CHECK struct error *help_command(const struct command *command);
MUST_CHECK struct error *help_version(bool as_perf);

// Whether the words are just --list-cmds or --list-opts, as perf's shell completion gives them.
bool help_is_for_shell(char **words);
// Answers that question about a command, or with NULL about the program.
MUST_CHECK struct error *help_shell(const struct command *command, char **words);

// "-o, --output FILE"
void put_option_form(struct buffer *text, const struct option *option);
// Visits the options that the help shows, in its order. A heading comes with no option.
typedef void option_visitor(void *context, const char *heading, const struct option *option);
void options_each_shown(const struct option *table, option_visitor *visit, void *context);
