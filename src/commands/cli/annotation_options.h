// What every command that annotates shares: where sources are, and how instructions read.
#pragma once

#include "analysis/annotation.h"
#include "commands/cli/options.h"
#include "symbols/dwarf/source_files.h"

#define SOURCE_REMEDY "Point to it with --source-dir DIR or --prefix-map OLD=NEW."

// For an OPTION_GROUP on a `struct source_search`.
extern const struct option source_search_options[];
// string_vec: adds a directory that exists.
option_parser option_directory;
// bool: whether -M asks for Intel's syntax.
option_parser option_syntax;
// struct share_basis
option_parser option_basis;
