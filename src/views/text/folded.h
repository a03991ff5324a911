#pragma once

#include "profile/folded.h"
#include "views/output.h"

// One line for each stack, "root;caller;callee COUNT", with the baseline's count first if there is
// one. They are sorted by their bytes. A semicolon in a name becomes a colon.
void print_folded(struct output *out, const struct folded *folded);
