// What stat --compare and diff share as gates.
#pragma once

#include "analysis/gate.h"
#include "base/notes.h"
#include "commands/cli/options.h"

option_parser option_limit; // a percentage, into a double

// The words to run for a command that was given as one. They end with NULL.
void split_command(const char *line, string_vec *argv);

// Adds a line to `*failure` if the gate fails on `what`, and warns if it cannot tell.
void judge_growth(struct error **failure, struct notes *notes, const char *what, struct ratio ratio,
                  double limit);
