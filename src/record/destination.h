// Where a new recording goes: a private file, or whatever else is not a terminal.
#pragma once

#include "base/new_file.h"
#include "perfdata/writer.h"

// "-" is standard output, which leaves `file` alone. Sets all the options but the compression.
MUST_CHECK struct error *destination_open(const char *path, struct new_file *file,
                                          struct writer_options *options);
