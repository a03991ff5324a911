#pragma once

#include "profile/folded.h"
#include "views/output.h"

// One line for each stack, "root;caller;callee WEIGHT". A semicolon in a name becomes a colon.
void print_folded(struct output *out, const struct folded *folded);
