// Standing in for another tool, when stethos is called by its name. See docs/perf.md.
#pragma once

#include "commands/cli/options.h"

typedef VEC(char *) word_vec;

struct invoked_as {
    bool perf;
    bool filter; // one of the Perl scripts
};

// Turns a command line, from the program's name on, into the words that would follow "stethos",
// and a NULL.
MUST_CHECK struct error *alias_translate(char **argv, word_vec *words, struct invoked_as *as);

// If perf has this command, or this "COMMAND SUBCOMMAND", and we do not, the error that says so.
MUST_CHECK struct error *alias_refuse_command(const char *name);

// What report and top both do with some of perf's flags: they refuse them, or have no need of them.
extern const struct option absent_table_options[];
