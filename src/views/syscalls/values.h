// Decodes a call's arguments by their types (arch/syscalls/types.h). It knows no call by name.
#pragma once

#include "views/syscalls/pen.h"

// With `news_only`, just those that could not be shown before it returned.
void write_arguments(struct value_writer *pen, const struct call *call, bool news_only);
// The result of a call that has not failed.
void write_result(struct value_writer *pen, const struct call *call);
