// The help pages, made from the commands' own tables.
#pragma once

#include "commands/cli/command.h"

MUST_CHECK struct error *help_overview(const struct command *const *commands, size_t count);
MUST_CHECK struct error *help_command(const struct command *command);
MUST_CHECK struct error *help_version(void);
