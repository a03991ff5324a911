// Go's frames, by the table that its runtime keeps: their sizes, where its stacks start, and where
// the runtime moves to another.
#pragma once

#include "unwind/rules.h"

// Corrects the rule that was found for a frame of a Go program, which may be RULE_NONE. False for
// code that is not Go's.
MUST_CHECK bool go_rule(const struct frame *frame, link_addr link_address, struct rule *rule);
